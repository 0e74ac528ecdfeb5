"""What the commands print for programs to read."""

import importlib
import json
import pkgutil
import re
import tempfile
from pathlib import Path

import autoscaler
from autoscaler.planning.reasons import Reason
from tests.ask.objects import budget, busy_cluster, cluster_autoscaler, node, pod, workload
from tests.cluster.control_plane import free_port
from tests.released.commands import output_of, process
from tests.released.running import get
from tests.released.shapes import shape

_SCENARIO = """
version: 1
duration: 2m
groups: [{name: web, cpu: 4, memoryGiB: 16, bootTime: 30s}]
workloads: [{name: shop, cpu: 1, replicas: 2}]
"""
_GROUPS = """
version: 1
groups: [{name: web, size: 1, taints: ["team=shop:NoSchedule"], price: 0.5}]
"""
_PRICES = "{version: 1, prices: {groups: {big: 8.5, small: 1.5}}}"


def reason_codes():
    for module in pkgutil.walk_packages(autoscaler.__path__, "autoscaler."):
        importlib.import_module(module.name)
    kinds = [Reason]
    for kind in kinds:
        kinds += kind.__subclasses__()
    for kind in kinds:
        if (
            hasattr(kind, "text") or kind.__str__ is not Reason.__str__
        ):  # one without wording is only a base class
            yield "codes", kind.code


def command_json():
    with tempfile.TemporaryDirectory() as folder:

        def file(name, content):
            text = content if isinstance(content, str) else json.dumps({"kind": "List", "items": content})
            (path := Path(folder, name)).write_text(text)
            return path

        for subject, words in _questions(file):
            yield from shape(subject, json.loads(output_of(*words, "-o", "json")))


def _questions(file):
    theirs = cluster_autoscaler("./cluster-autoscaler", "--estimator=other")
    busy = "-f", file("busy.json", [*busy_cluster(), theirs])
    shrinking = [
        node("full"),
        pod("shop-1", "full", cpu=3),
        node("light"),
        pod("cart-1", "light"),
        node("idle"),
    ]
    quiet = "-f", file("quiet.json", shrinking)
    held = "-f", file("held.json", [*shrinking, budget("cart"), node("metal", None)])
    oversized = [node("old", "big", cpu=16), pod("a-1", "old"), node("n", "small"), pod("b-1", "n", cpu=4)]
    dear = "-f", file("dear.json", oversized), "--consolidation-enabled", "--config", file("c.yaml", _PRICES)
    crowded = [node("n"), pod("low-1", "n", cpu=4), pod("high-1", cpu=4, priority=100)]
    added = "--add", file("add.json", [workload("Deployment", "new", replicas=9)])

    for words in (busy, (*busy, *added), quiet, dear):
        yield "plan", ("plan", *words)
    for name, words in (("light", quiet), ("light", held), ("metal", held), ("old", dear)):
        yield "explain node", ("explain", f"node/{name}", *words)
    for name, words in (("train-2", busy), ("giant-1", busy), ("cart-1", quiet), ("cart-1", held)):
        yield "explain pod", ("explain", f"pod/default/{name}", *words)
    yield "explain pod", ("explain", "pod/default/high-1", "-f", file("crowded.json", crowded))
    yield "simulate", ("simulate", file("scenario.yaml", _SCENARIO))


def processes():
    """`mock`, and against it `groups` and a `run` that stands by, since the mock serves no Lease."""
    with tempfile.TemporaryDirectory() as folder:
        (groups := Path(folder, "groups.yaml")).write_text(_GROUPS)
        with process("mock", "clusterapi", f"--groups={groups}", "-o", "json") as mock:
            directions = json.loads(mock.stdout.readline() or mock.stderr.read())
            flags, env = directions["flags"], directions["env"]
            yield from shape("mock", directions)
            yield from shape("groups", json.loads(output_of("groups", *flags, "-o", "json", env=env)))
            yield from _standby(flags, env)
        with process("mock", "aws", f"--groups={groups}", "-o", "json") as mock:  # this one sets variables
            yield from shape("mock", json.loads(mock.stdout.readline() or mock.stderr.read()))


def _standby(flags, env):
    kubeconfig = next(flag for flag in flags if flag.startswith("--cloud-config=")).partition("=")[2]
    explain_port = free_port()
    own = "--address=127.0.0.1:0", f"--explain-port={explain_port}", "--logging-format=json", "--logtostderr"
    with process("run", *flags, f"--kubeconfig={kubeconfig}", *own, env=env) as run:
        lines = []
        while not lines or lines[-1]["event"] != "lease":
            lines.append(json.loads(run.stderr.readline()))
        port = int(re.search(r"/metrics.* on 127.0.0.1:(\d+)", str(lines))[1])
        for flag, number, paths in (
            ("--address", port, ("/metrics", "/health-check")),
            ("--explain-port", explain_port, ("/plan", "/explain", "/explain?about=node/n")),
        ):
            for path in paths:
                status, content_type, _ = get(number, path)
                yield f"a standby's {flag} {path}", f"{status} {content_type}"
        run.terminate()
        lines += map(json.loads, run.stderr)
    yield from (("run's log events", line["event"]) for line in lines)
