"""Promises 6, 8, 17 and 18, where a batch cluster buys."""

from collections import Counter

from autoscaler.planning import reasons
from tests.faults.batch.views import Want
from tests.faults.promises import require

_OURS = ("gpu", "gang", "request", "buffer")


class Purchases:
    """The loop is asked only for whom it buys."""

    def __init__(self, trial, views):
        self._trial, self._views, self._batch = trial, views, trial.scenario.batch
        self.era = 0
        """Rises with whatever may call for another purchase. That a node arrives does not."""
        self._seen, self._open, self._mishaps = None, set(), set()
        self._origins, self._landed = [], []

    def look(self, view, requests):
        trial, facts = self._trial, self._trial.ageing.facts
        mishaps = {each for each in +trial.mishaps.lasting if each[0] != "status_fails"}
        if mishaps or self._mishaps:
            trial.promises.upset()
        pods = {(p.uid, p.node, p.deleted) for p in trial.api.truth.pods.values() if not p.traits.daemon}
        doomed = set(facts.sick), {name: causes for name, causes in facts.causes.items() if causes}
        seen = pods, view.gangs, list(requests), view.bookings, view.buffers, doomed, trial.promises.upsets
        is_open = {host.name for host in view.open_hosts()}
        self.era += bool(seen != self._seen or self._open - is_open or trial.mishaps.clock_error)
        self._seen, self._open, self._mishaps = seen, is_open, mishaps

    def bought(self, origin, grow):
        is_blind = "CapacityQuota" in origin.sight.view.unread
        require(not is_blind, 6, f"{grow.group} grew while the quotas cannot be read")
        names = list(dict.fromkeys(map(_owner, grow.pods)))
        for name in names:
            self._check_can_be_met(origin, name, is_alone=len(names) == 1)
        if not isinstance(grow.reason, reasons.Replaces | reasons.Probe | reasons.BelowMinSize):
            self._check_not_twice(origin, grow)
        self._landed.append(grow)
        self._origins = [*(each for each in self._origins if each.sight.era == self.era), origin]
        # Not so a gang, which holds no room while it waits, and may be let in under a limit by any removal.
        if isinstance(grow.reason, reasons.BufferNeedsRoom):
            drained = self._trial.batch.removals.drained_first[grow.group]
            gone = sorted(drained - {each.node_name for each in self._trial.machines(grow.group)})[
                : grow.nodes
            ]
            drained.difference_update(gone)
            is_churn = self._trial.promises.has_shrunk_in_peace(grow.group) and len(gone) < grow.nodes
            require(not is_churn, 8, f"{grow.group} grew for {names}, to replace a node just removed")

    def _check_not_twice(self, origin, grow):
        """Promise 4 sees to the ordinary pods."""
        if not any(_owner(key).startswith(_OURS) for key in grow.pods) or origin.sight.era != self.era:
            return
        for earlier in self._origins:
            is_whole = all(each in self._landed for each in earlier.plan.grow)
            is_before = earlier.plan is not origin.plan and earlier.at <= origin.at
            is_misled = any(g.target > self._trial.target(g.id) for g in earlier.fleet.groups.values())
            if is_whole and is_before and earlier.sight.era == self.era and not is_misled:
                served = {key for each in earlier.plan.grow for key in each.pods} | _with_room(earlier.plan)
                how = f"{grow.group} grew for {list(grow.pods)}, whose machines are on their way"
                # A request whose back-off has ended may take what was bought for others.
                require(not served >= {*grow.pods, *_with_room(origin.plan)}, 17, how)

    def _check_can_be_met(self, origin, name, *, is_alone):
        view, zones, trial = origin.sight.view, None, self._trial
        if name in view.gangs:
            (want, zones), gang = view.gangs[name], next(g for g in self._batch.gangs if g.name == name)
            if gang.kind in view.unread:
                return  # its pods buy as ordinary ones
        elif request := next((each for each in self._batch.requests if each.name == name), None):
            if origin.fleet.notices:
                return  # its consumers are bought for one by one
            # A check may count on spare room in what is bought for others.
            require(request.may_buy or not is_alone, 18, f"{name} only checks, and was bought for")
            want = Want(request.need, request.pods)
        else:
            return
        if trial.pools:
            return  # the sizes to try would be too many
        nodes = Counter(host.group for host in view.open_hosts())
        paid = Counter({group.id: group.target for group in origin.fleet.groups.values()})
        sizes = Counter(
            {i: min(nodes[spec.name], paid.get(i, spec.max_size)) for i, spec in trial.specs.items()}
        )
        hosts = [self._with_driver(host, view) for host in view.open_hosts()]
        can = self._views.can_meet(want, hosts, sizes, zones=zones, paid=paid)
        require(can, 18, f"{name} was bought for, though {want.pods} more of its pods can never have room")

    def _with_driver(self, host, view):
        taken = sum(need.devices for need in view.pods[host.name])
        return host._replace(devices=self._views.new_host(host.group).devices - taken)


def _with_room(plan):
    """The pods of its gangs and requests."""
    return {key for each in plan.gangs.values() for key in each.rows}


def _owner(key):
    """Of `default/gang0-7`, and of a virtual pod such as `default/provisioningrequest:request0:0-1`."""
    name = key.partition("/")[2]
    return (name.split(":")[1] if ":" in name else name).partition("-")[0]
