"""A long plan delays neither the lease nor the health check."""

import signal
from datetime import datetime

from tests.cluster.operated import LEASE, STATUS, page, says
from tests.cluster.running import autoscaler
from tests.cluster.workloads import exists, until

LEASE_SECONDS = 5
ELECTION = (
    "--leader-elect=true",
    f"--leader-elect-lease-duration={LEASE_SECONDS}s",
    f"--leader-elect-renew-deadline={LEASE_SECONDS - 1}s",
    "--leader-elect-retry-period=300ms",
)
# It spins until a signal comes, since to sleep or to look for a file would hand over the interpreter's lock.
BUSY_PLANNER = """
import signal
from autoscaler.control import loop

signals = []
signal.signal(signal.SIGUSR1, lambda number, _: signals.append(number))

def busy(situation, make_plan=loop.make_plan):
    print("the plan has begun", flush=True)
    while not signals:
        pass
    return make_plan(situation)

loop.make_plan = busy
"""


def renewed_at(api):
    return datetime.fromisoformat(api.get(LEASE)["spec"]["renewTime"]).timestamp()


def test_a_plan_that_outlasts_the_lease_costs_neither_the_lease_nor_health(api, control_plane, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BUSY_PLANNER)
    flags, env = ("--cloud-provider=clusterapi", *ELECTION), {"PYTHONPATH": str(tmp_path)}
    with autoscaler(control_plane.kubeconfig, *flags, env=env) as leader:
        says(leader, "the plan has begun")
        began = renewed_at(api)

        def is_renewed_past_its_duration():
            assert (leader.process.poll(), page(leader, "/health-check")) == (None, (200, "OK"))
            return renewed_at(api) > began + LEASE_SECONDS

        until(is_renewed_past_its_duration)
        assert leader.log.count("the plan has begun") == 1

        leader.process.send_signal(signal.SIGUSR1)

        until(lambda: exists(api, STATUS))
        assert leader.stop() == 0
