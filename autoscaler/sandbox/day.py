"""The demo's day: load rises from nothing and falls again, with a stock-out at its peak."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from autoscaler.sandbox import manifests
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups.testing import Fault, GroupSpec

GROUPS = (
    GroupSpec("small", cpu=4, memory_gib=16, boot_time=90),
    GroupSpec("large", cpu=16, memory_gib=64, boot_time=90),
)
OPENING_HOUR = 8


@dataclass(frozen=True)
class Scene:
    story: str
    play: Callable[[], object]
    minutes: int = 30


def scenes(sandbox: Sandbox) -> Iterator[Scene]:
    api, cloud = sandbox.api, sandbox.cloud
    large = [sandbox.add_group(spec) for spec in GROUPS][-1]
    api.put(manifests.daemon_set("agent", manifests.pod_template("agent", "100m", "128Mi")))
    api.put(manifests.budget("web", maxUnavailable=1))
    templates = {
        "api": manifests.pod_template("api", "1", "2Gi"),
        "web": manifests.pod_template("web", "1", "2Gi"),
        "report": manifests.pod_template("report", "3", "12Gi"),
    }

    def scale(**replicas: int) -> None:
        for name, count in replicas.items():
            api.put(manifests.replica_set(name, count, templates[name]))

    def stock_out() -> None:
        if Fault.OUT_OF_CAPACITY in cloud.faults:
            cloud.inject(Fault.OUT_OF_CAPACITY, large)
        scale(report=5)

    yield Scene("a service starts, with 3 pods", partial(scale, api=3), 10)
    yield Scene("the morning rush adds 15 web pods", partial(scale, web=15), 10)
    yield Scene("5 reports start; large machines run out", stock_out, 20)
    yield Scene("the reports are done", partial(scale, report=0), 20)
    yield Scene("the rush is over: 3 pods are enough", partial(scale, api=1, web=2), 20)
    yield Scene("everything stops", partial(scale, api=0, web=0), 20)
