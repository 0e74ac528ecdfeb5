"""What a provider promises about the things that it shows."""

from contextlib import suppress
from typing import Any

import pytest

from nodegroups import (
    GroupOptions,
    InstanceState,
    Membership,
    NodeGroup,
    NodeIdentity,
    Provider,
    Taint,
)
from nodegroups.testing.conformance._scene import Scene, node_of, require, require_equal
from nodegroups.testing.conformance._suite import Suite, promise

_IDLE_GROUPS = 30
_IDLE_REFRESHES = 3
_SHAPES = {
    "plain": {"cpu": 2, "memory_gib": 8},
    "arm": {"cpu": 8, "memory_gib": 32, "arch": "arm64", "zone": "b"},
    "gpu": {"gpus": 1, "labels": {"team": "ml"}, "taints": [Taint("dedicated", "ml")]},
}


class ReadChecks(Suite):
    @promise
    def test_nothing_is_listed_before_the_first_refresh(self, scene: Scene) -> None:
        """A new provider follows the protocol, lists no group yet, and can be closed twice.

        The autoscaler creates and closes providers without knowing whether the cloud answers.
        """
        scene.add("web", size=1)
        provider = scene.provider
        require(isinstance(provider, Provider), f"{provider!r} lacks a member of Provider")
        require_equal("node_groups()", list(provider.node_groups()), [])
        require(isinstance(provider.gpu_label, str), "gpu_label is not a string")
        require(
            not isinstance(provider.balancing_ignored_labels, str), "balancing_ignored_labels is a string"
        )
        provider.close()
        provider.close()

    @promise
    def test_groups_show_their_bounds_size_and_machines(self, scene: Scene) -> None:
        """A refresh finds each group once, with its own bounds, size and machines, and nothing in its way.

        Every decision starts from these. A group that seems blocked is never scaled.
        """
        web = scene.add("web", min_size=1, max_size=5, size=2)
        batch = scene.add("web-batch", max_size=3)
        scene.open()
        groups = scene.provider.node_groups()
        seen = sorted((group.id, group.min_size, group.max_size) for group in groups)
        require_equal("the list of (id, min, max)", seen, sorted([(web, 1, 5), (batch, 0, 3)]))
        require(all(isinstance(group, NodeGroup) for group in groups), "a group lacks a member of NodeGroup")
        require_equal("the number of instances", len(scene.group(web).instances()), 2)
        status = scene.group(web).status()
        require(not (status.cannot_grow or status.cannot_shrink or status.launch_error), f"it shows {status}")
        require_equal("warnings()", list(scene.provider.warnings()), [])

    @promise
    def test_a_group_created_later_is_found(self, scene: Scene) -> None:
        """Each refresh looks for groups again.

        Operators add groups without restarting the autoscaler.
        """
        scene.start(size=1)
        scene.add("late", size=1)
        scene.open()

    @promise
    def test_a_node_is_matched_to_its_own_machine(self, scene: Scene) -> None:
        """`instance_for_node` gives the group and machine behind a node, and None for a stranger.

        After a wrong match, one node is drained and another is deleted.
        """
        groups = [scene.add("web", size=2), scene.add("web-batch", size=1)]
        scene.open()
        for group_id in groups:
            for machine in scene.cloud.machines(group_id):
                found = scene.provider.instance_for_node(node_of(machine))
                require_equal(f"the match for {machine.node_name}", found, Membership(group_id, machine.id))
        for provider_id in ("", "elsewhere:///zone/stranger", "not a provider id"):
            found = scene.provider.instance_for_node(NodeIdentity(name="stranger", provider_id=provider_id))
            require_equal(f"the match for a stranger with provider id {provider_id!r}", found, None)

    @pytest.mark.parametrize("shape", _SHAPES.values(), ids=_SHAPES)
    @promise
    def test_the_template_foretells_the_node(self, scene: Scene, shape: dict[str, Any]) -> None:
        """The template of an empty group agrees with the node that its first machine becomes.

        If it does not, machines are bought for pods that cannot run on them, or never bought at all.
        """
        group = scene.start(**shape)
        if (template := group.template_node_info()) is None:
            raise NotImplementedError("this provider gives no template, so it cannot scale from zero")
        group.increase_size(1)
        scene.settles(group.id, 1)
        scene.until(lambda: require(scene.cloud.machines(group.id)[0].node, "the machine has not booted"))
        node = scene.cloud.machines(group.id)[0].node
        assert node is not None
        for name in ("cpu", "nvidia.com/gpu"):
            require_equal(f"its {name}", template.capacity.get(name, 0), node.capacity.get(name, 0))
        share = template.allocatable.get("memory", 0) / node.allocatable["memory"]
        require(0.9 <= share <= 1.1, f"it offers {float(share):.0%} of the node's allocatable memory")
        require_equal("its taints", sorted(template.taints), sorted(node.taints))
        require("kubernetes.io/hostname" not in template.labels, "it has a hostname label")
        shared = template.labels.keys() & node.labels.keys()
        for key in {"kubernetes.io/arch", *shape.get("labels", ()), *shared}:
            require_equal(f"its label {key}", template.labels.get(key), node.labels.get(key))

    @promise
    def test_options_keep_the_defaults(self, scene: Scene) -> None:
        """A group that overrides nothing returns the defaults that it was given.

        Otherwise the operator's flags are silently ignored.
        """
        defaults = GroupOptions(scale_down_utilization_threshold=0.25, scale_down_unneeded_time=42)
        require_equal("options(defaults)", scene.start().options(defaults), defaults)

    @promise
    def test_only_refresh_and_writes_call_the_cloud(self, scene: Scene) -> None:
        """Every method but `refresh` and the three writes answers from memory.

        The planner calls them for each node on each tick, and must never wait on a cloud.
        """
        group_id = scene.add("web", size=1)
        for _ in range(3):  # a watch may happen to reconnect meanwhile
            scene.open()
            group, node = scene.group(group_id), node_of(scene.cloud.machines(group_id)[0])
            before = scene.calls()
            for read in (group.target_size, group.instances, group.template_node_info, group.status):
                read()
            group.options(GroupOptions())
            repr(group)
            scene.provider.instance_for_node(node)
            scene.provider.instance_for_node(NodeIdentity(name="stranger", provider_id="elsewhere:///x"))
            scene.provider.warnings()
            if not (calls := scene.calls() - before):
                break
            scene.restart()
        require_equal("the number of calls", calls, 0)

    @promise
    def test_groups_beyond_the_first_page_are_found(self, scene: Scene) -> None:
        """A refresh follows the list of groups to its last page.

        Groups that fall off the list are never scaled, and nothing says so.
        """
        for number in range(self.groups_per_page + 2):
            scene.add(f"pool-{number:03}")
        scene.open()

    @promise
    def test_machines_beyond_the_first_page_are_found(self, scene: Scene) -> None:
        """A refresh follows the list of machines to its last page.

        Machines that fall off the list look like unfilled requests, and withdrawing those kills them.
        """
        size = self.machines_per_page + 2
        scene.add("web", size=size, max_size=size)
        scene.open()

    @promise
    def test_an_idle_refresh_makes_few_calls(self, scene: Scene) -> None:
        """While nothing changes, a refresh costs a handful of calls, however many groups there are.

        Rate limits are shared by the whole account, so a call per group gets every tool throttled.
        """
        for number in range(_IDLE_GROUPS):
            scene.add(f"pool-{number:03}", size=1)
        scene.open()
        before = scene.calls()
        for _ in range(_IDLE_REFRESHES):
            scene.clock.sleep(scene.poll_interval)
            scene.provider.refresh()
        calls = (scene.calls() - before) / _IDLE_REFRESHES
        require(
            calls <= self.idle_refresh_calls, f"a refresh of {_IDLE_GROUPS} groups made {calls:.0f} calls"
        )

    @promise
    def test_a_slow_machine_counts_and_keeps_its_id(self, scene: Scene) -> None:
        """A machine counts in the target while it boots, and has one id from creation to deletion.

        Otherwise it is bought a second time, or deleted as a machine that never came up.
        """
        group = scene.start(boot_time=scene.boot_time)
        group.increase_size(1)
        ids: set[str] = set()

        def booted() -> None:
            ids.update(i.id for i in scene.group(group.id).instances())
            sizes.add(scene.group(group.id).target_size())
            require(any(m.node for m in scene.cloud.machines(group.id)), "the machine has not booted")
            shown = [(i.state, i.error) for i in scene.staying(group.id).values()]
            require_equal("the list of (state, error)", shown, [(InstanceState.RUNNING, None)])

        sizes: set[int] = set()
        scene.until(booted)
        require_equal("every target_size() while it booted", sizes, {1})
        require_equal("every id that it had", ids, set(scene.machines(group.id)))

    @promise
    def test_a_size_set_by_another_hand_is_shown(self, scene: Scene) -> None:
        """A refresh shows a size that someone else has set, and leaves it alone.

        People and other controllers resize groups too.
        """
        group = scene.start(size=1)
        kept = scene.machines(group.id)
        scene.resize_by_hand(group.id, 3)
        scene.settles(group.id, 3, keeping=kept)

    @promise
    def test_a_preempted_machine_stops_running(self, scene: Scene) -> None:
        """A machine that the cloud took away is no longer shown as running, and the target stays true.

        Capacity that is counted but gone leaves pods pending.
        """
        group = scene.start(size=2)
        lost, kept = scene.machines(group.id)
        scene.cloud.preempt(lost)

        def noticed() -> None:
            with suppress(KeyError):
                require(
                    scene.staying(group.id)[lost].state is not InstanceState.RUNNING, f"{lost} is RUNNING"
                )
            require_equal("target_size()", scene.group(group.id).target_size(), scene.cloud.target(group.id))

        scene.until(noticed)
        scene.require_spared(group.id, [kept])

    @promise
    def test_a_restart_loses_nothing(self, scene: Scene) -> None:
        """A new provider finds the same ids, and the machines that the last one asked for.

        The autoscaler can be killed at any instant, and must then buy nothing twice.
        """
        group = scene.start(size=1, boot_time=scene.boot_time)
        kept = scene.machines(group.id)
        group.increase_size(2, expected=1)
        scene.rest()
        scene.restart()
        scene.until(lambda: require_equal("target_size()", scene.group(group.id).target_size(), 3))
        scene.group(group.id).increase_size(2, expected=1)
        scene.settles(group.id, 3, keeping=kept)
