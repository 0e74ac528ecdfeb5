"""One managed instance group: what we remember of it, and its writes."""

import itertools
import random
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nodegroups import Clock, CloudError, Conflict, GroupState, Instance, Origin, OutcomeUnknown, Refused
from providers.gcp._api import Compute, Message, blank_group
from providers.gcp._machine_types import Purchase
from providers.gcp._members import Members, Source, counts, group_size, is_empty
from providers.gcp._names import GroupRef, last_part
from providers.gcp._operations import SETTLE_TIME, Operations
from providers.gcp._policy import (
    bulk_creation,
    bulk_growth,
    cannot_replace,
    repairs_are_off,
    rollout,
    unfit_group,
)
from providers.gcp._replacements import Replacement, Replacements
from providers.gcp._resize_requests import Listed, ResizeRequests
from providers.gcp._settings import Bounds
from providers.gcp._template import GroupTemplate, TemplateReader
from providers.gcp._upkeep import Upkeep

_BATCH = 1000
_LEAVING = ("deleting", "abandoning")


@dataclass(frozen=True, slots=True)
class Reading:
    """What a write needs from the read before it."""

    group: "Mig"
    mig: Message
    members: Members
    owed: Sequence[Replacement]
    requests: Listed
    purchases: Mapping[Source, Purchase]
    """What its next VM may be."""


class Mig:
    def __init__(
        self, ref: GroupRef, compute: Compute, templates: TemplateReader, clock: Clock, *, is_atomic: bool
    ) -> None:
        self.ref = ref
        self.origin: Origin | None = None
        """Set while it is known as a created group."""
        self.operations = Operations(compute, ref.scope, clock)
        self.members: Members | None = None
        self._compute, self._templates, self._clock = compute, templates, clock
        self._replacements = Replacements(clock)
        self._requests = ResizeRequests(ref, compute, self.operations, clock)
        self._is_atomic = is_atomic
        self._group_template = GroupTemplate()
        self._name_prefix = ""
        self._strangers: set[str] = set()
        self._doubted = False
        self._asked_at = float("-inf")  # when a resize request was last sent
        self._grows = itertools.count()

    def known_members(self, mig: Message, wait: float) -> Members | None:
        """Its members, if they are known without a call. A busy group's list is good for `wait` seconds."""
        if self._requests.in_use or self._awaits_request:
            return None
        members, now = self.members, self._clock.now()
        if members is None or members.counts != counts(mig):
            self.members = members = Members.of(self.ref, mig, [], now) if is_empty(mig) else None
            return members
        if members.upkeep != (upkeep := Upkeep.of(mig)):
            self.members = members = members.under(upkeep)
        trusted = is_empty(mig) or (members.settled and not self._doubted)
        return members if trusted or now - members.listed_at < wait else None

    @property
    def _awaits_request(self) -> bool:
        """One that fails between two refreshes leaves the group's counts as they were."""
        return self._clock.now() - self._asked_at < SETTLE_TIME

    def list_members(self, mig: Message) -> Members:
        self._doubted = False
        self.members = members = Members.of(self.ref, mig, self._compute.members(self.ref), self._clock.now())
        if self._requests.in_use or (self._is_atomic and repairs_are_off(mig)):
            self._requests.renew()
        return members

    def notice_stranger(self, provider_id: str) -> None:
        """List the members again, once, for an unknown node that is named like one of them."""
        if provider_id not in self._strangers and last_part(provider_id).startswith(self._name_prefix):
            if len(self._strangers) >= _BATCH:
                self._strangers.clear()
            self._strangers.add(provider_id)
            self._doubted = True

    def state(self, mig: Message, bounds: Bounds, members: Members, *, fetch: bool) -> GroupState[Reading]:
        """Without `fetch` it makes no call, and has no template if that needs one."""
        # A base name may end in a pattern for serial numbers, such as -###[10].
        self._name_prefix = re.sub(r"-#.*", "", mig.base_instance_name or self.ref.name)[:58] + "-"
        self._group_template = group_template = self._templates.update(
            self._group_template, self.ref.scope, mig, fetch=fetch
        )
        status = self.operations.status(group_size(mig))
        owed = self._replacements.owed(mig, members, bounds.high)
        requests = self._requests.listed
        state = GroupState(
            id=self.ref.id,
            min_size=bounds.low,
            floor=0,
            max_size=bounds.high,
            target=group_size(mig) + len(owed),
            instances=members.instances,
            native=Reading(self, mig, members, owed, requests, group_template.purchases),
            template=group_template.node,
            options=group_template.options,
            declared_price=group_template.price,
            status=replace(
                status,
                cannot_grow=status.cannot_grow or bulk_growth(mig),
                cannot_shrink=status.cannot_shrink or rollout(mig, members) or bulk_creation(mig, members),
                warnings=status.warnings
                + group_template.warnings
                + self._replacements.warnings()
                + self._requests.warnings(),
            ),
            cannot_replace=cannot_replace(mig, members),
            cannot_grow_atomically=self._cannot_grow_atomically(mig, members, owed),
            origin=self.origin,
        )
        return requests.applied_to(state, members)

    def unfinished_state(self) -> GroupState[Reading]:
        """Of a created group that has only its template, or is being deleted."""
        self.members, mig = None, blank_group()
        return GroupState(
            id=self.ref.id,
            min_size=0,
            max_size=0,
            target=0,
            instances=(),
            native=Reading(self, mig, Members.of(self.ref, mig, [], self._clock.now()), (), Listed(), {}),
            origin=self.origin,
            unfinished=True,
        )

    def _cannot_grow_atomically(
        self, mig: Message, members: Members, owed: Sequence[Replacement]
    ) -> str | None:
        if not self._is_atomic:
            return "--gce-resize-requests is not set"
        if owed:  # an open request would keep it from being created
            return f"it has yet to get the VM that replaces {owed[0].old}"
        return self._group_template.unfit or unfit_group(self.ref, mig, members) or self._requests.refusal

    def grow(self, read: Reading, delta: int) -> None:
        """Add members by name. Unlike a resize, that cannot shrink a group that has grown since our read."""
        self.members = None
        # The caller decided by a size without these, and may be making up for one of them.
        self._replacements.cancel(read.members.paths.keys() - {each.old for each in read.owed})
        names, size = self._new_names(read.members, delta), group_size(read.mig)
        for done in range(0, delta, _BATCH):
            batch = names[done : done + _BATCH]
            try:
                write = partial(self._compute.create_instances, self.ref, batch)
                self.operations.send(write, ("create", done, len(batch)), size, grows=True)
            except CloudError as error:
                if done:
                    raise OutcomeUnknown(f"only {done} of {delta} machines were accepted: {error}") from error
                raise

    def grow_atomically(self, read: Reading, delta: int) -> None:
        self.members, self._asked_at = None, self._clock.now()
        self._requests.create(read.requests, delta, group_size(read.mig))

    def withdraw(self, read: Reading, delta: int) -> None:
        mig = read.mig
        if request := read.requests.open:
            self.members = None
            self._requests.withdraw(request, group_size(mig))
            return
        if read.requests.active:
            raise Conflict(f"the resize request of {self.ref.name} cannot be cancelled until it is accepted")
        scheduled = sum(n for action, n in mig.current_actions.ListFields() if action.name not in _LEAVING)
        if delta > min(mig.target_size, group_size(mig) + mig.target_stopped_size - scheduled):
            raise Refused(
                f"{self.ref.name} has started on these requests; a resize would pick its own victims"
            )
        self.members = None
        write = partial(self._compute.resize, self.ref, mig.target_size - delta)
        self.operations.send(write, ("resize", delta), group_size(mig), grows=False)

    def delete(self, read: Reading, instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        self._replacements.cancel(instance.id for instance in instances)
        return self._delete(read, instances)

    def delete_to_replace(self, read: Reading, instance: Instance) -> None:
        """The first half of a replacement. `create_owed` is the second."""
        if read.owed:  # so that a crash leaves it one short at most
            raise Conflict(f"{self.ref.name} has yet to get the VM that replaces {read.owed[0].old}")
        self._replacements.begin(instance.id, self._new_names(read.members, 1)[0])
        if error := self._delete(read, [instance]).get(instance.id):
            if not isinstance(error, OutcomeUnknown):
                self._replacements.cancel([instance.id])
            raise error

    def create_owed(self, read: Reading) -> None:
        def create(name: str) -> None:
            self.members = None
            write = partial(self._compute.create_instances, self.ref, [name])
            self.operations.send(write, ("replace", name), group_size(read.mig), grows=True)

        if not self.operations.growing:
            self._replacements.ask_for(read.owed, create)

    def _delete(self, read: Reading, instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        self.members = None
        paths = [read.members.paths[instance.id] for instance in instances]
        errors: dict[str, CloudError] = {}
        # One request takes URLs or the bare names of queued members, but not both.
        for kind in ([p for p in paths if "/" in p], [p for p in paths if "/" not in p]):
            for done in range(0, len(kind), _BATCH):
                batch = kind[done : done + _BATCH]
                try:
                    write = partial(self._compute.delete_instances, self.ref, batch)
                    self.operations.send(write, frozenset(batch), group_size(read.mig), grows=False)
                except CloudError as error:
                    errors |= dict.fromkeys(map(last_part, batch), error)
        return errors

    def _new_names(self, members: Members, count: int) -> list[str]:
        # Seeded, so that a run on a virtual clock can be repeated.
        dice = random.Random(f"{self.ref.id} {self._clock.now()} {next(self._grows)} {len(members.paths)}")
        names: dict[str, None] = {}
        while len(names) < count:
            name = self._name_prefix + "".join(dice.choices(string.ascii_lowercase + string.digits, k=4))
            if name not in members.paths:
                names[name] = None
        return list(names)
