"""The command line that the benchmarks of price share: which runs, how many at once, and their table."""

import argparse
import json
import multiprocessing
import os
import signal
import statistics
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from typing import NamedTuple

from contrib.benchmarks.contestants import CLUSTER_AUTOSCALER, CONTESTANTS, Contestant, add_who
from contrib.benchmarks.table import markdown_table


class Run(NamedTuple):
    """One contestant on one workload."""

    who: Contestant
    workload: str
    seed: int
    types: int = 0
    """How many machine types it may buy. With 0 it has the 18 groups."""
    flags: tuple = ()
    log: Path | None = None

    def key(self):
        """The start of its line."""
        known = {"workload": self.workload, "seed": self.seed, "types": self.types}
        return {"who": self.who.name, **known, "flags": list(self.flags)}


def parser_for(description, who):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add_who(parser, who)
    add = parser.add_argument
    add("--types", type=count, default=0, metavar="N", help="buy among so many types, not 18 groups")
    add("--jobs", type=count, default=1, metavar="N", help="how many runs go on at once")
    add("--results", type=Path, metavar="FILE", help="add lines to it, and repeat no run that it has")
    add("--logs", type=Path, metavar="FOLDER", help="keep each contestant's log there")
    return parser


def count(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parse(parser):
    """The arguments. Their `flags` are the words after `--`."""
    words = sys.argv[1:]
    own = words.index("--") if "--" in words else len(words)
    return parser.parse_args(words[:own], argparse.Namespace(flags=tuple(words[own + 1 :])))


def compare(arguments, workloads, measure, columns):
    """Prints a line for each run, and then their means. Exits with 1 if any failed.

    `workloads` are names with seeds. `measure` gives a `Run`'s figures. `columns` are those of
    `markdown_table`.
    """
    runs, lines = list(_runs(arguments, workloads)), _read(arguments.results)
    found = [next((line for line in lines if run.key().items() <= line.items()), None) for run in runs]
    done = list(filter(None, found))
    if done:
        print(f"Runs taken from {arguments.results}: {len(done)}.", file=sys.stderr)
    left = [run for run, line in zip(runs, found, strict=True) if not line]
    os.environ["GOGC"] = "400"  # saves the control plane processor time; no contestant inherits it
    signal.signal(signal.SIGTERM, _leave)
    # Only this process hears Ctrl-C. It terminates the others, which then leave no server behind.
    with multiprocessing.Pool(arguments.jobs, _leave_only_if_terminated) as pool:
        for line in filter(None, pool.imap_unordered(partial(_line, measure), left)):
            done.append(line)
            print(json.dumps(line), flush=True)
            if arguments.results:
                with arguments.results.open("a") as file:
                    print(json.dumps(line), file=file)
        # An idle worker can miss the signal that would otherwise end it.
        pool.close()
        pool.join()
    print(f"\n{markdown_table(['Workload', 'Who', 'Seeds'], columns, _means(done, columns))}")
    if len(done) < len(runs):
        sys.exit(f"{len(runs) - len(done)} of {len(runs)} runs failed, and are not in the table.")


def _means(lines, columns):
    """The rows of the table: one for each workload and contestant, over its seeds."""
    alike = {}
    for line in sorted(lines, key=lambda each: (each["workload"], list(CONTESTANTS).index(each["who"]))):
        alike.setdefault((line["workload"], CONTESTANTS[line["who"]].title), []).append(line)
    for names, own in alike.items():
        seeds = ", ".join(map(str, sorted(line["seed"] for line in own)))
        yield [*names, seeds], {key: statistics.mean(line[key] for line in own) for key in columns}


def _runs(arguments, workloads):
    contestants = arguments.who
    if arguments.types and any(CLUSTER_AUTOSCALER in who.needs for who in contestants):
        print("Skipped the Cluster Autoscaler: it buys only from groups that exist.", file=sys.stderr)
        contestants = [who for who in contestants if CLUSTER_AUTOSCALER not in who.needs]
    if arguments.logs:
        arguments.logs.mkdir(parents=True, exist_ok=True)
    for name, seed in dict.fromkeys(workloads):
        for who in contestants:
            log = arguments.logs and arguments.logs / f"{name}-{seed}-{arguments.types}-{who.name}.log"
            yield Run(who, name, seed, arguments.types, () if who.needs else arguments.flags, log)


def _read(results):
    if not results:
        return []
    try:
        results.touch()
        return [dict(json.loads(line)) for line in results.read_bytes().splitlines() if line.strip()]
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"{results} cannot hold results ({error}). Name a new file, or one that --results wrote.")


def _line(measure, run):
    """None if it failed. `cpu_s` is of all its processes, the control plane's too."""
    began, cpu = time.monotonic(), sum(os.times()[:4])
    try:
        figures = measure(run)
    except Exception:
        print(f"{json.dumps(run.key())} failed:\n{traceback.format_exc()}", file=sys.stderr)
        return None
    taken = {"wall_s": round(time.monotonic() - began), "cpu_s": round(sum(os.times()[:4]) - cpu)}
    return run.key() | figures | taken | {"load": round(os.getloadavg()[1], 1)}


def _leave(*_):
    sys.exit(128 + signal.SIGTERM)


def _leave_only_if_terminated():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _leave)
