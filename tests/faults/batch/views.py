"""What is true of a batch cluster at one moment. A plan is judged by the last view that it could have had."""

from collections import Counter
from itertools import product
from typing import NamedTuple

from autoscaler.cluster.resources import CPU
from tests.faults.batch.room import Host, Need, places
from tests.faults.batch.scenario import KINDS
from tests.faults.batch.tenants import BOOKING_TIME
from tests.faults.scenario import POOL

# A condition's time is in whole seconds, and may be a little later than the plan that asked for it.
_ROUNDING = 5


class Want(NamedTuple):
    """Room for some like pods."""

    need: Need
    pods: int


class View(NamedTuple):
    hosts: list[Host]
    """The nodes. The room of a pod that is terminating counts as free."""
    pods: dict[str, list[Need]]
    """By node, those that would have to move."""
    gangs: dict[str, tuple[Want, set[str] | None]]
    """By name, what each lacks of its minimum; and if it keeps to one zone, the zones that it may have."""
    bookings: dict[str, tuple[Want, float]]
    """By name, what consumers have yet to take, and until when."""
    buffers: dict[str, Want]
    unread: frozenset[str]
    selector_fails: bool
    has_waiting: bool
    """Whether a pod that suits some group has no node."""

    @property
    def hides_devices(self):
        return self.selector_fails or not self.unread.isdisjoint(KINDS["devices"])

    def hides(self, kind, want):
        """Whether the loop cannot know what an object of this kind asks for."""
        return bool(self.unread & {kind, "PodTemplate"} or (want.need.devices and self.hides_devices))

    def open_hosts(self, but=()):
        return [host for host in self.hosts if host.is_open and host.name not in but]

    def booked(self, now):
        return {name: want for name, (want, until) in self.bookings.items() if now + _ROUNDING < until}


class Views:
    def __init__(self, trial, tenants):
        self._trial, self._api, self._tenants = trial, trial.api, tenants
        self._batch, self._specs = trial.scenario.batch, {spec.name: spec for spec in trial.scenario.groups}
        self._needs, self._key, self._view = {}, None, None

    def now(self):
        if (key := (self._api.revision, self._trial.mishaps.unread)) != self._key:
            self._key, self._view = key, self._look()
        return self._view

    def need_of(self, pod):
        if (owner := pod.traits.owner_name) not in self._needs:
            self._needs[owner] = Need.of(self._api.objects["Pod"][pod.key])
        return self._needs[owner]

    def _look(self):
        truth, tenants, mishaps = self._api.truth, self._tenants, self._trial.mishaps
        published, hosts, pods = Counter(), {}, {}
        for each in self._api.objects["ResourceSlice"].values():
            published[each["spec"]["nodeName"]] += len(each["spec"]["devices"])
        for name, node in truth.nodes.items():
            staying = [(pod, self.need_of(pod)) for pod in truth.pods_on(name) if pod.deleted is None]
            pods[name] = [need for pod, need in staying if not pod.is_daemon_or_mirror]
            hosts[name] = self.new_host(node.labels[POOL])._replace(
                zone=self._trial.specs[self._trial.group_of(node)].zone,
                cpu=node.allocatable[CPU] - sum(need.cpu for _, need in staying),
                devices=published[name] - sum(need.devices for _, need in staying),
                name=name,
                is_open=node.ready and node.hard_tainted is None,
            )
        booked = (each for each in tenants.requests.values() if tenants.is_booked(each))
        return View(
            hosts=list(hosts.values()),
            pods=pods,
            gangs={name: self._lack(gang, hosts) for name, gang in tenants.gangs.items()},
            bookings={each.name: self._booking(each) for each in booked},
            buffers={name: Want(each.need, tenants.size_of(each)) for name, each in tenants.buffers.items()},
            unread=mishaps.unread,
            selector_fails=bool(mishaps.lasting["failing_selector", None]),
            has_waiting=any(map(self._suits_a_group, set(map(self.need_of, truth.unbound.values())))),
        )

    def _suits_a_group(self, need):
        return bool(self._trial.pools) or any(self.new_host(group).places(need) for group in self._specs)

    def _lack(self, gang, hosts):
        bound = self._tenants.bound(gang)
        zones = {hosts[pod.node].zone for pod in bound} or {spec.zone for spec in self._specs.values()}
        return Want(gang.need, max(gang.minimum - len(bound), 0)), zones if gang.one_zone else None

    def _booking(self, request):
        since = self._tenants.dated(request)
        return Want(request.need, request.pods - len(self._tenants.bound(request))), since + BOOKING_TIME

    def new_host(self, group, share=1):
        """With this share of the machine's cores."""
        spec = self._specs[group]
        return Host(group, spec.zone, int(1000 * spec.cpu * share), *self._batch.devices.get(group, (0, "")))

    def lacks_driver(self, node):
        slices = self._api.objects["ResourceSlice"].values()
        is_equipped = node.labels[POOL] in self._batch.devices
        return is_equipped and all(each["spec"]["nodeName"] != node.name for each in slices)

    def within_quotas(self, sizes, group_id):
        """Whether these sizes are within the quotas that select the group."""
        specs = self._trial.specs
        for quota in (
            each for each in self._batch.quotas if each.group in ("", specs[group_id].labels[POOL])
        ):
            selected = (
                (spec, sizes[i]) for i, spec in specs.items() if quota.group in ("", spec.labels[POOL])
            )
            if (
                sum(size * (spec.cpu if quota.resource == "cpu" else 1) for spec, size in selected)
                > quota.most
            ):
                return False
        return True

    def can_meet(self, want, hosts, sizes, *, zones=None, paid=None, share=1, but=()):
        """Whether these hosts hold it, with the machines that some groups can add to these sizes.

        Up to its size in `paid`, a group needs no room within the limits. Those in `but` do not grow.
        """
        trial, paid = self._trial, paid or sizes
        ranges = (
            range(sizes[i], 1 + max(sizes[i], paid[i], spec.max_size * (i not in but)))
            for i, spec in trial.given.items()
        )
        new = {i: self.new_host(spec.name, share) for i, spec in trial.given.items()}
        for numbers in product(*ranges):
            grown = Counter({**sizes, **dict(zip(trial.given, numbers, strict=True))})
            all_hosts = [*hosts, *(new[i] for i in (grown - sizes).elements())]
            domains = [[h for h in all_hosts if h.zone == zone] for zone in zones] if zones else [all_hosts]
            if any(places(each, want.need) >= want.pods for each in domains) and all(
                trial.may_grow_to(grown, i) for i in grown - paid
            ):
                return True
        return False
