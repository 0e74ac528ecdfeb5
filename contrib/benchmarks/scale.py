"""Time, processor and memory of an autoscaler beside a real API server that holds a large cluster.

Usage, from the repository's root, on Linux:
    python -m contrib.benchmarks.scale [--nodes=1000] [--who=NAME,...]

They run in turn on the same cluster. The line of each but the first also gives the first one's figures as
shares of its own. docs/performance.md defines them.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import psutil
import urllib3

from contrib.benchmarks.contestants import add_who
from contrib.benchmarks.large_cluster import (
    MACHINE_SETS,
    PROBE,
    SHAPES,
    LargeCluster,
    cores,
    in_parallel,
    pod_of,
)
from contrib.benchmarks.table import markdown_table
from tests.cluster.control_plane import ControlPlane, free_port
from tests.cluster.workloads import PODS

PATIENCE_SECONDS, IDLE_SECONDS, CHANGES_PER_SECOND, CHANGERS = 600, 30, 200, 8
FLAGS = "--cloud-provider=clusterapi --leader-elect=false --scan-interval=10s --balance-similar-node-groups"
WHO = "plain", "ca", "ca-fastest"
COLUMNS = {
    "first_scale_up_s": ("First scale-up", "{:.1f} s"),
    "idle_cpu_s_per_min": ("Idle", "{:.2f} s"),
    "reaction_s": ("Reaction", "{:.2f} s"),
    "burst_s": ("Burst", "{:.1f} s"),
    "cores_bought_per_core_asked": ("Cores bought", "{:.2f}"),
    "peak_mib": ("Peak MiB", "{:,.0f}"),
}


class Run:
    """One autoscaler, from its start."""

    def __init__(self, cluster, process, port):
        self.cluster, self.process, self.port = cluster, process, port
        self.posted = []

    def figures(self):
        figures = {"first_scale_up_s": self._probe()}
        time.sleep(10)
        before = self._cpu_seconds()
        time.sleep(IDLE_SECONDS)
        figures["idle_cpu_s_per_min"] = (self._cpu_seconds() - before) * 60 / IDLE_SECONDS
        figures["reaction_s"] = self._reaction()
        with self._churn(figures):
            figures["reaction_in_churn_s"] = self._reaction()
        return figures | self._burst() | {"peak_mib": self._peak_mib()}

    def _reaction(self):
        reactions = []
        for _ in range(5):
            time.sleep(3.3)  # so that the pods come at different times in a beat
            reactions.append(self._probe())
        return statistics.median(reactions)

    def _probe(self):
        began = time.monotonic()
        self.posted.append(pod_of(self.cluster.probe, f"probe-{len(self.posted)}"))
        self.cluster.add_pending(self.posted[-1])
        path = f"{MACHINE_SETS}/{PROBE}"
        if not self._wait(lambda: self.cluster.api.get(path)["spec"]["replicas"] >= len(self.posted), 0.03):
            sys.exit("One pending pod brought no scale-up.")
        return time.monotonic() - began

    @contextmanager
    def _churn(self, figures):
        """Running pods change at a steady rate, or as fast as the server takes it."""
        stopped, began = Event(), time.monotonic()

        def change(first):
            names, number = self.cluster.running, first
            while not stopped.wait(began + number / CHANGES_PER_SECOND - time.monotonic()):
                note = {"metadata": {"annotations": {"changed": str(time.monotonic())}}}
                self.cluster.api.patch(f"{PODS}/{names[number % len(names)]}", note)
                number += CHANGERS
            return number // CHANGERS

        with ThreadPoolExecutor(CHANGERS) as pool:
            counts = pool.map(change, range(CHANGERS))
            try:
                yield
            finally:
                stopped.set()
            figures["changes_per_s"] = sum(counts) / (time.monotonic() - began)

    def _burst(self):
        burst = self.cluster.burst
        self.process.suspend()  # so that the time to post the burst is not counted
        self.posted += burst
        in_parallel(self.cluster.add_pending, burst)
        time.sleep(3)
        start, asked, answers = self.cluster.sizes(), sum(map(cores, burst)), []

        def bought():
            return sum((size - start[name]) * SHAPES[name].cpu for name, size in self.cluster.sizes().items())

        def covered():
            asked_at = time.monotonic()
            urllib3.request("GET", f"http://127.0.0.1:{self.port}/health-check", timeout=PATIENCE_SECONDS)
            answers.append(time.monotonic() - asked_at)
            return bought() >= asked

        began = time.monotonic()
        self.process.resume()
        if not self._wait(covered, 0.1):
            print(f"The burst was not covered in {PATIENCE_SECONDS} s: burst_s is too low.", file=sys.stderr)
        seconds = time.monotonic() - began
        time.sleep(15)
        return {
            "burst_s": seconds,
            "slowest_health_check_s": max(answers),
            "cores_bought_per_core_asked": bought() / asked,
        }

    def _wait(self, done, pause):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (finished := done()) and time.monotonic() < deadline:
            if self.process.poll() is not None:
                sys.exit(f"It exited with status {self.process.returncode}.")
            time.sleep(pause)
        return finished

    def _cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    def _peak_mib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()  # psutil has no peak for Linux
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(plane, cluster, who):
    port, sizes, log = free_port(), cluster.sizes(), plane.folder / "autoscaler.log"
    words = [*who.command(), *FLAGS.split(), f"--kubeconfig={plane.kubeconfig}"]
    words.append(f"--address=127.0.0.1:{port}")
    if not who.needs:  # as by default, and so part of its memory
        words.append(f"--explain-port={free_port()}")
    with log.open("w") as out, psutil.Popen(words, stdout=out, stderr=subprocess.STDOUT) as process:
        run = Run(cluster, process, port)
        try:
            figures = run.figures()
        except SystemExit:
            print(log.read_text()[-4000:], file=sys.stderr)
            raise
        finally:
            if process.poll() is None:
                process.kill()
    cluster.restore(sizes, run.posted)
    return figures


def rounded(figures):
    return {name: round(value, 3) for name, value in figures.items()}


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no server is left behind
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=1000)
    add_who(parser, ",".join(WHO), among=WHO)
    arguments = parser.parse_args()
    if arguments.nodes < 20:
        parser.error("--nodes must be at least 20, for each group to have a node and each workload a pod")
    with ControlPlane(controllers=()) as plane:
        cluster = LargeCluster(plane.client, arguments.nodes)
        rows, first = [], None
        for who in arguments.who:
            figures = measure(plane, cluster, who)
            line = {"who": who.name, "nodes": arguments.nodes} | rounded(figures)
            if first:
                line["our_share"] = rounded({k: first[k] / value for k, value in figures.items() if value})
            first = first or figures
            print(json.dumps(line), flush=True)
            rows.append(([f"{arguments.nodes:,}", who.title], figures))
    print(f"\n{markdown_table(['Nodes', 'Who'], COLUMNS, rows)}")


if __name__ == "__main__":
    main()
