"""The checks that every provider must pass. This module needs pytest."""

from nodegroups.testing.conformance._atomic import AtomicChecks
from nodegroups.testing.conformance._faults import FaultChecks
from nodegroups.testing.conformance._honesty import HonestyChecks
from nodegroups.testing.conformance._lifecycle import LifecycleChecks
from nodegroups.testing.conformance._machines import MachineChecks
from nodegroups.testing.conformance._offerings import OfferingChecks
from nodegroups.testing.conformance._reads import ReadChecks
from nodegroups.testing.conformance._writes import WriteChecks

__all__ = ["MachineConformance", "ProviderConformance"]


class ProviderConformance(
    ReadChecks, WriteChecks, FaultChecks, HonestyChecks, LifecycleChecks, AtomicChecks, OfferingChecks
):
    """Inherit it in a class named `Test...`, and give it one fixture, `cloud`.

    `cloud` is an empty `MockCloud` on the `clock` fixture. That is a `VirtualClock`; override it with a
    real clock if the cloud runs in real time. With no mock of your own, give a `ScratchCloud`. The suite
    closes the cloud after each check.

    A check is skipped, with the reason, if it needs a fault that is not in `cloud.faults`, if a method
    of the cloud raises `NotImplementedError`, or if `not_run` names it. `pytest -rs` lists them. So
    is a check of drift or notices unless the cloud sets `shows_drift` or `shows_notices`, and one of
    replacement or of an atomic increase unless the group says that it can make one. Those of
    offerings need `creates_groups`, and a method `created_parts()`, as `SimulatedCloud` has them.
    """


class MachineConformance(MachineChecks, ProviderConformance):
    """The suite for a provider made of three functions. Its one fixture, `machines`, is a `MachineApi`.

    It creates and deletes machines through them, a hundred at once unless `machines_per_page` is lowered.
    """
