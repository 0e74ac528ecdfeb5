"""What the three functions of a `MachineApi` promise, and the optional fourth."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import pytest

from nodegroups import Clock, Conflict
from nodegroups.machines import MachineApi, TypeListingApi
from nodegroups.testing import MachineCloud
from nodegroups.testing.conformance._scene import Scene, require
from nodegroups.testing.conformance._suite import Suite, promise

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?")


class MachineChecks(Suite):
    machine_settings: ClassVar[Mapping[str, Any]] = {}
    """The `machine` block of each group that the suite declares."""

    @pytest.fixture
    def cloud(self, machines: MachineApi, clock: Clock) -> MachineCloud:
        return MachineCloud(machines, clock, settings=self.machine_settings)

    @promise
    def test_creating_a_name_twice_makes_one_machine(self, scene: Scene, cloud: MachineCloud) -> None:
        """`create_machine` makes no second machine of a name: it returns, or raises `Conflict`.

        After a lost reply or a crash, the kit sends the same name again.
        """
        group = scene.start(size=1)
        (machine,) = cloud.machines(group.id)
        with suppress(Conflict):
            cloud._api.create_machine(cloud._request(group.id, machine.node_name))
        scene.settles(group.id, 1, keeping=[machine.id])

    @promise
    def test_deleting_a_machine_that_is_gone_succeeds(self, scene: Scene, cloud: MachineCloud) -> None:
        """`delete_machine` just returns if the machine is gone.

        A machine can vanish between the listing and the call, and an error would hold up its group.
        """
        group = scene.start(size=1)
        (machine,) = cloud._staying(group.id)
        cloud._api.delete_machine(machine)
        scene.settles(group.id, 0)
        cloud._api.delete_machine(machine)

    @promise
    def test_each_listed_type_has_a_name_and_settings_of_its_own(
        self, scene: Scene, cloud: MachineCloud
    ) -> None:
        """Each `InstanceType` is named by a valid label value, and has settings that select no other.

        Otherwise a node cannot register, or is of another type than the one that was paid for.
        """
        if not isinstance(cloud._api, TypeListingApi):
            raise NotImplementedError("there is no list_instance_types")
        names: dict[str, str] = {}  # by settings
        for kind in cloud._api.list_instance_types(self.machine_settings):
            require(_LABEL_VALUE.fullmatch(kind.name), f"{kind.name!r} cannot be the value of a label")
            other = names.setdefault(repr(sorted(kind.settings.items())), kind.name)
            require(other == kind.name, f"{other} and {kind.name} have the same settings")

    @promise
    def test_the_template_foretells_the_node(self) -> None:
        """The template of an empty group agrees with the node that its first machine becomes.

        If it does not, machines are bought for pods that cannot run on them, or never bought at all.
        """
        raise NotImplementedError("templates come from the cloud config, and the suite sees no real node")
