"""The promises on devices, gangs, provisioning requests, buffers and quotas."""

from typing import NamedTuple

from autoscaler.planning.model import Stage
from tests.faults.batch.purchases import Purchases
from tests.faults.batch.removals import Removals
from tests.faults.batch.room import fit, places
from tests.faults.batch.tenants import Tenants
from tests.faults.batch.views import View, Views, Want
from tests.faults.promises import require

# What any cloud leaves of a machine's cores for pods, beside a DaemonSet's.
_USABLE = 0.9


class Sight(NamedTuple):
    """What the loop could know when it planned."""

    view: View
    era: int
    at: float
    """By the process's clock, as bookings are timed."""


class BatchPromises:
    def __init__(self, trial):
        self._trial, self._truth = trial, trial.api.truth
        self.tenants = Tenants(trial)
        self.views = Views(trial, self.tenants)
        self.removals, self.purchases = Removals(trial), Purchases(trial, self.views)

    def sight(self, now):
        return Sight(self.views.now(), self.purchases.era, now)

    def look(self):
        self.tenants.look()
        self.purchases.look(view := self.views.now(), self.tenants.requests)
        self.removals.look(view)

    def provisioned(self):
        return [each for each in self.tenants.requests.values() if self.tenants.holds(each, "Provisioned")]

    def status_written(self, process, provisioned_before):
        """A tainted node counts as room once its removal is being undone."""
        sight, leaving = process.planned_on, process.loop.fleet.leaving
        undone = {
            *process.loop.plan.abandon,
            *(n for n, each in leaving.items() if each.stage is Stage.UNDOING),
        }
        hosts = [host for host in sight.view.hosts if host.is_open or host.name in undone]
        for request in (each for each in self.provisioned() if each not in provisioned_before):
            self._trial.log(f"PROVISIONED {request.name}")
            want = Want(request.need, request.pods)
            booked = sight.view.booked(sight.at)
            others = [Want(w.need, min(w.pods, places(hosts, w.need))) for w in booked.values()]
            require(places(hosts, want.need) >= want.pods, 20, f"{request.name} is provisioned without room")
            require(fit(hosts, [*others, want]), 20, f"{request.name} is given the room of {[*booked]}")

    def starved(self, but):
        """The gangs, requests and buffers that could have room, and do not. It errs towards none.

        Nodes that are held for others count as room, so two that each hold half are both found.
        """
        trial, view, tenants = self._trial, self.views.now(), self.tenants
        sizes, hosts = trial.sizes(but), view.open_hosts()

        def can_meet(want, zones=None, may_buy=True):
            frozen = [but] if may_buy else trial.given
            return self.views.can_meet(want, hosts, sizes, zones=zones, share=_USABLE, but=frozen)

        def could_have_more(want):
            has = places(hosts, want.need)
            return has < want.pods and can_meet(Want(want.need, has + 1))

        waiting = filter(tenants.is_waiting, tenants.requests.values())
        found = [name for name, (want, zones) in view.gangs.items() if want.pods and can_meet(want, zones)]
        found += (r.name for r in waiting if can_meet(Want(r.need, r.pods), may_buy=r.may_buy))
        found += (name for name, want in view.buffers.items() if could_have_more(want))
        return found

    def check_the_calm(self):
        """No two buffers count on the same room, and no node is held for what cannot use it."""
        trial, view = self._trial, self.views.now()
        hosts, sizes, buffers = view.open_hosts(), trial.sizes(), list(view.buffers.values())
        consumers = (pod for pod in self._truth.unbound.values() if trial.rule_of(pod) == "consumer")
        needs = {*(want.need for want in buffers), *map(self.views.need_of, consumers)}
        for group_id, spec in trial.specs.items():
            new = group_id in trial.given and self.views.new_host(spec.name, _USABLE)
            if new and trial.can_grow(group_id) and all(new.places(want.need) for want in buffers):
                require(fit(hosts, buffers), 21, f"{[*view.buffers]} count on the same room")
            own = (host for host in hosts if trial.group_of(self._truth.nodes[host.name]) == group_id)
            empty = (host for host in own if not view.pods[host.name])
            for host in empty if sizes[group_id] > spec.min_size else ():
                is_used = self._truth.nodes[host.name].opted_out or any(map(host.places, needs))
                require(is_used, 18, f"{host.name} is empty, and is held for good")
