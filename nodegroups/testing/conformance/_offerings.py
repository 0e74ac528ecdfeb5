"""The optional ability to list offerings, and to create and delete groups for them."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from operator import methodcaller

import pytest

from nodegroups import CapacityType, Offering, OfferingSource, Origin, OutOfCapacity, Pattern, Refused, Taint
from nodegroups.testing import Fault
from nodegroups.testing.conformance._scene import (
    Scene,
    attempt,
    node_of,
    require,
    require_equal,
    require_error,
)
from nodegroups.testing.conformance._suite import Suite, promise

_POOL = "any"
_TYPE, _ARCH = "node.kubernetes.io/instance-type", "kubernetes.io/arch"
_TAINT = Taint("dedicated", "shop")


def _source(scene: Scene) -> OfferingSource:
    if not (getattr(scene.cloud, "creates_groups", False) and isinstance(scene.provider, OfferingSource)):
        raise NotImplementedError("this cloud does not set creates_groups")
    any_origin = Origin(pool=_POOL, pattern="web", machine_type="any")
    if isinstance(attempt(partial(scene.provider.created_group_id, any_origin)), Refused):
        raise NotImplementedError("this provider cannot create groups")
    return scene.provider


def _use(scene: Scene, pattern: str) -> list[Offering]:
    """Its offerings on demand, smallest first."""
    _source(scene).use_patterns([Pattern(pool=_POOL, groups=[pattern])])

    def read() -> list[Offering]:
        catalogue = _source(scene).catalogue(_POOL)
        require(catalogue.offerings, f"the catalogue is empty; its problems are {list(catalogue.problems)}")
        return [each for each in catalogue.offerings if each.origin.capacity_type is CapacityType.ON_DEMAND]

    return sorted(scene.until(read), key=lambda each: (each.template.capacity["cpu"], each.origin.name))


def _start(scene: Scene) -> tuple[str, Offering]:
    """A group of one machine, and an offering that has more cores."""
    _source(scene)
    pattern = scene.start(size=1, cpu=4, labels={"team": "shop"}, taints=[_TAINT]).id
    larger = [each for each in _use(scene, pattern) if each.template.capacity["cpu"] > 4]
    require(larger, "no offering has more cores than the pattern's 4")
    return pattern, larger[0]


def _create(scene: Scene, offering: Offering) -> str:
    outcome = scene.insist(lambda: _source(scene).create_group(offering.origin))
    require_equal("the outcome of create_group", outcome, None)
    group_id = _source(scene).created_group_id(offering.origin)
    require(offering.origin.name in group_id, f"the id {group_id} lacks the name {offering.origin.name}")
    return group_id


def _grow(scene: Scene, group_id: str, size: int) -> None:
    outcome = scene.insist(lambda: scene.group(group_id).increase_size(size, expected=0))
    require_equal("the outcome of increase_size", outcome, None)
    scene.settles(group_id, size)


def _parts(scene: Scene) -> Collection[str]:
    return sorted(methodcaller("created_parts")(scene.cloud))


def _require_none_left(scene: Scene) -> None:
    for group_id in _source(scene).created_groups():
        _source(scene).delete_group(group_id)
    require_equal("created_groups()", dict(_source(scene).created_groups()), {})
    require_equal("what the cloud still holds of created groups", _parts(scene), [])


class OfferingChecks(Suite):
    @promise
    def test_an_offering_has_its_own_shape_and_the_labels_and_taints_of_its_pattern(
        self, scene: Scene
    ) -> None:
        """Each offering's node has its type and zone, and its pattern's architecture, labels and taints.

        The pattern's image and bootstrap make the node, and pods buy by what is promised here.
        """
        pattern, _ = _start(scene)
        for each in _source(scene).catalogue(_POOL).offerings:
            origin, node = each.origin, each.template
            seen = [node.labels.get(key) for key in (_TYPE, _ARCH, "team")], list(node.taints), node.spot
            wanted = (
                [origin.machine_type, "amd64", "shop"],
                [_TAINT],
                origin.capacity_type is CapacityType.SPOT,
            )
            require_equal(f"the node of {origin.name}", seen, wanted)
            require_equal(
                f"the zones of {origin.name}", list(node.zones), [origin.zone] if origin.zone else []
            )
            require_equal(f"the source of {origin.name}", (origin.pool, origin.pattern), (_POOL, pattern))
        require_equal("what listing offerings created", _parts(scene), [])

    @promise
    def test_a_created_group_delivers_the_machine_of_its_offering(self, scene: Scene) -> None:
        """`create_group` makes an empty group, whose machines are as the offering says and are its members.

        A node that differs is bought again and again, and one that is in no group is never removed.
        """
        pattern, offering = _start(scene)
        group_id, kept = _create(scene, offering), scene.machines(pattern)
        require_equal(
            "its size and minimum",
            (scene.group(group_id).target_size(), scene.group(group_id).min_size),
            (0, 0),
        )
        _grow(scene, group_id, 2)
        for machine in scene.cloud.machines(group_id):
            member = scene.provider.instance_for_node(node_of(machine))
            require_equal(f"the group of {machine.id}", member and member.group_id, group_id)
        for what, node in ("template", scene.group(group_id).template_node_info()), ("node", machine.node):
            seen = node and (
                node.capacity["cpu"],
                node.labels.get(_TYPE),
                node.labels.get("team"),
                list(node.taints),
            )
            wanted = offering.template.capacity["cpu"], offering.origin.machine_type, "shop", [_TAINT]
            require_equal(f"the cores, type, label and taints of its {what}", seen, wanted)
        scene.settles(pattern, 1, keeping=kept)

    @promise
    @pytest.mark.parametrize("fault", ["none", Fault.LOST_REPLY.value, Fault.THROTTLED_WRITES.value])
    def test_a_creation_that_is_repeated_after_a_restart_makes_one_group(
        self, scene: Scene, fault: str
    ) -> None:
        """A repeated `create_group` finishes the same group, and `delete_group` leaves no part of it.

        The autoscaler can be killed between any two calls, and parts that are forgotten use up quotas.
        """
        pattern, offering = _start(scene)
        faults = [] if fault == "none" else [Fault(fault)]
        for each in faults:
            scene.play(each)
        attempt(partial(_source(scene).create_group, offering.origin))
        for each in faults:
            scene.cloud.clear(each)
        scene.restart()
        _use(scene, pattern)
        group_id = _create(scene, offering)
        scene.rest()
        require_equal("created_groups()", dict(_source(scene).created_groups()), {group_id: offering.origin})
        scene.until(partial(_require_none_left, scene))

    @promise
    def test_a_created_group_is_found_again_though_its_pool_is_gone(self, scene: Scene) -> None:
        """After a restart a created group is listed with its origin, even if no pattern is in use.

        Otherwise its machines would run for ever once a pool is taken out of the settings.
        """
        _, offering = _start(scene)
        offering = replace(offering, origin=replace(offering.origin, labels=(("example.com/tier", "gold"),)))
        _grow(scene, group_id := _create(scene, offering), 1)
        scene.restart()
        _source(scene).use_patterns([])
        scene.settles(group_id, 1)
        require_equal("created_groups()", dict(_source(scene).created_groups()), {group_id: offering.origin})

    @promise
    def test_only_a_created_group_that_is_empty_is_deleted(self, scene: Scene) -> None:
        """`delete_group` refuses a group that has machines, and any that we did not create.

        Deleting a group destroys its machines undrained, and a group that somebody made cannot be remade.
        """
        theirs = scene.add("theirs") if _source(scene) else ""
        _, offering = _start(scene)
        _grow(scene, group_id := _create(scene, offering), 1)
        machines = scene.machines(group_id)
        for what, doomed in ("a group with a machine", group_id), ("a group that we did not create", theirs):
            require_error(Refused, f"the deletion of {what}", partial(_source(scene).delete_group, doomed))
        scene.settles(group_id, 1, keeping=machines)
        scene.insist(lambda: scene.group(group_id).delete_nodes(machines))
        scene.until(partial(_require_none_left, scene))
        require_equal(
            "the outcome of a repeat", attempt(partial(_source(scene).delete_group, group_id)), None
        )
        scene.settles(theirs, 0)

    @promise
    def test_a_new_template_of_the_pattern_gives_its_offerings_a_new_version(self, scene: Scene) -> None:
        """The origins of a pattern's offerings change with its template, and not with its size.

        Groups that were copied earlier must stop growing and be rolled, but only then.
        """
        pattern, _ = _start(scene)
        if not getattr(scene.cloud, "shows_drift", False):
            raise NotImplementedError("this cloud does not set shows_drift")
        before = {each.origin for each in _use(scene, pattern)}
        scene.resize_by_hand(pattern, 2)
        scene.restart()
        require(before == {each.origin for each in _use(scene, pattern)}, "they changed with its size")
        methodcaller("change_template", pattern)(scene.cloud)
        scene.until(
            lambda: require(before.isdisjoint(e.origin for e in _use(scene, pattern)), "they are the same")
        )

    @promise
    def test_a_stock_out_of_one_offering_is_reported_as_that(self, scene: Scene) -> None:
        """A created group whose machines are sold out says so, by `OutOfCapacity` or by a launch error.

        The next best offering is ordered only once this one is known to have failed.
        """
        scene.needs(Fault.OUT_OF_CAPACITY)
        group_id = _create(scene, _start(scene)[1])
        scene.play(Fault.OUT_OF_CAPACITY)
        if isinstance(
            scene.insist(lambda: scene.group(group_id).increase_size(1, expected=0)), OutOfCapacity
        ):
            return

        def has_failed() -> None:
            group = scene.group(group_id)
            errors = [group.status().launch_error, *(each.error for each in group.instances())]
            require(any(each and each.kind == "out-of-capacity" for each in errors), "no shortage is shown")

        scene.until(has_failed)
