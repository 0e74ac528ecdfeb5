"""Allocates one set of claims on any node. Like nodes in like use share one search."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autoscaler.cluster.devices.claims import ClaimSpec, Request
from autoscaler.cluster.selectors import tolerates
from autoscaler.cluster.snapshot import Ints, Mask, Snapshot
from autoscaler.scheduling.devices.budget import Budget, Exhausted, NoVerdict
from autoscaler.scheduling.devices.inventory import Inventory, Reach
from autoscaler.scheduling.devices.matching import Matcher, names_read_by_any, quoted
from autoscaler.scheduling.devices.needs import check
from autoscaler.scheduling.devices.search import Choice, Option, Search, Take
from autoscaler.scheduling.devices.usage import Usage

Takes = tuple[Take, ...]


class Extended(NamedTuple):
    """An extended resource that a pod asks for, and that a class serves on some origins."""

    request: Request
    served: Mask


class Outcome(NamedTuple):
    """What a search came to."""

    claims: tuple[Takes, ...] | None = None
    """What each claim occupies, and last what the extended resources do. None if they do not fit."""
    error: str = ""

    @property
    def takes(self) -> Takes:
        return sum(self.claims or (), ())


class _Offer(NamedTuple):
    """What like nodes can give to the requests."""

    reach: Reach
    requests: Sequence[Sequence[Choice]] = ()
    twins: dict[int, Hashable] = {}  # noqa: RUF012 - never written to
    error: str = ""
    is_shared: bool = False
    """Whether other nodes compete for some of the devices."""


class Allocator:
    """The allocator of one set of claims. It remembers each search, and changes nothing."""

    def __init__(
        self,
        snapshot: Snapshot,
        inventory: Inventory,
        matcher: Matcher,
        budget: Budget,
        claims: Sequence[ClaimSpec],
        extended: Sequence[Extended] = (),
    ) -> None:
        self._snapshot, self._inventory, self._matcher, self._budget = snapshot, inventory, matcher, budget
        self._claims, self._extended = claims, extended
        self._offers: dict[int, _Offer] = {}
        self._outcomes: dict[tuple[int, Usage, Usage | None], Outcome] = {}
        self.gave_up = ""
        """Why it allocates nothing any longer, if so."""

    @cached_property
    def likeness(self) -> Ints:
        """By origin, a number that is the same where these claims fare alike."""
        requests = [each for claim in self._claims for request in claim.requests for each in request]
        requests += (each.request for each in self._extended)
        constrained = frozenset(each.attribute for claim in self._claims for each in claim.constraints)
        try:
            for claim in self._claims:
                check(claim, self._snapshot)
            selected = names_read_by_any(text for request in requests for text in self._selectors(request))
            likeness = self._inventory.likeness(selected, constrained, self._budget)
        except NoVerdict as error:
            self.gave_up = str(error)
            return np.zeros(self._inventory.size, np.int64)
        for each in self._extended:
            likeness = np.unique(likeness * 2 + each.served, return_inverse=True)[1]
        return likeness

    @cached_property
    def is_shared(self) -> bool:
        """Whether it may take devices that nodes share."""
        if self.gave_up or not self._inventory.shared.slots:
            return False
        origins = np.unique(self.likeness, return_index=True)[1].tolist()
        return any(self._offer(origin).is_shared for origin in origins)

    def allocate(self, origin: int, own: Usage, shared: Usage) -> Outcome:
        """On a node of this origin, whose `own` devices and the `shared` ones are in this use."""
        if self.gave_up:
            return Outcome(error=self.gave_up)
        if (offer := self._offer(origin)).error or self.gave_up:
            return Outcome(error=offer.error or self.gave_up)
        key = int(self.likeness[origin]), own, shared if offer.is_shared else None
        if (outcome := self._outcomes.get(key)) is None:
            outcome = self._outcomes[key] = self._search(offer, own, shared)
        return outcome

    def requests(self, origin: int) -> Sequence[Sequence[Choice]]:
        """On such a node, each as its alternatives. Empty if that is not known."""
        return () if self.gave_up else self._offer(origin).requests

    def options(self, origin: int) -> list[Option]:
        """The devices of such a node that some request selects."""
        choices = (choice for request in self._offer(origin).requests for choice in request)
        return list({o.slot.number: o for choice in choices for o in choice.options}.values())

    def complaint(self, origin: int, own: Usage, shared: Usage) -> str:
        """Why `allocate` fails, as a clause."""
        if error := self.allocate(origin, own, shared).error:
            return f"its devices cannot be simulated there, as {error}"
        offer = self._offer(origin)
        search = Search(offer.reach, offer.twins, own.takes + shared.takes, self._budget)
        for request in offer.requests:
            if all(shortages := [_shortage(choice, search) for choice in request]):
                return "; ".join(filter(None, [*shortages, offer.reach.flaw]))
        names = ", ".join(dict.fromkeys(r[0].request.name.partition("/")[0] for r in offer.requests))
        rules = (
            f" with {'a different' if each.distinct else 'the same'} {each.attribute}"
            for claim in self._claims
            for each in claim.constraints
        )
        return f"the devices of request {names} cannot all be had there at once{' and'.join(rules)}"

    def _search(self, offer: _Offer, own: Usage, shared: Usage) -> Outcome:
        taken = own.takes + shared.takes if offer.is_shared else own.takes
        try:
            self._budget.spend(2 + (len(offer.twins) + len(taken)) // 32)
            picks = Search(offer.reach, offer.twins, taken, self._budget).run(offer.requests)
        except NoVerdict as error:
            return Outcome(error=self._note(error))
        if picks is None:
            return Outcome()
        takes: list[list[Take]] = [[] for _ in range(len(self._claims) + 1)]
        for choice, option in picks:
            if not choice.request.admin_access:
                takes[choice.claim].append(Take(option.slot.number, option.share))
        return Outcome(tuple(map(tuple, takes)))

    def _offer(self, origin: int) -> _Offer:
        like = int(self.likeness[origin])
        if like not in self._offers:
            reach = self._inventory.reach(origin)
            try:
                self._offers[like] = _Offer(reach) if self.gave_up else self._make_offer(origin, reach)
            except NoVerdict as error:
                self._offers[like] = _Offer(reach, error=self._note(error))
        return self._offers[like]

    def _make_offer(self, origin: int, reach: Reach) -> _Offer:
        extended = ClaimSpec(tuple((each.request,) for each in self._extended if each.served[origin]))
        requests, constraints = [], 0
        for index, claim in enumerate((*self._claims, extended)):
            numbered = list(enumerate(claim.constraints, constraints))
            constraints += len(numbered)
            requests += [
                [
                    Choice(
                        index, each, self._options(each, reach), [c for c in numbered if c[1].covers(each)]
                    )
                    for each in alternatives
                ]
                for alternatives in claim.requests
            ]
        twins = _twins([choice for request in requests for choice in request])
        return _Offer(reach, requests, twins, is_shared=min(twins, default=0) < 0)

    def _options(self, request: Request, reach: Reach) -> list[Option]:
        if request.number is None and reach.flaw:
            raise NoVerdict(f"request {request.name} asks for all devices, and {reach.flaw}")
        self._budget.spend(1 + len(reach.usable) // 4)
        options, selectors = [], self._selectors(request)
        for slot in reach.usable:
            model = slot.device.model
            if not self._matcher.matches(selectors, slot.device, self._budget):
                continue
            if model.takes_node_resources:
                raise NoVerdict(f"the devices of {model.driver} take a part of their node's own resources")
            if (charge := model.charge(request.capacity)) is not None:
                is_tolerated = all(tolerates(request.tolerations, taint) for taint in model.taints)
                options.append(Option(slot, charge if model.is_shareable else None, is_tolerated))
        return options

    def _selectors(self, request: Request) -> tuple[str, ...]:
        return self._snapshot.devices.classes[request.device_class].selectors + request.selectors

    def _note(self, error: NoVerdict) -> str:
        if isinstance(error, Exhausted):
            self.gave_up = str(error)
        return str(error)


def _twins(choices: Sequence[Choice]) -> dict[int, Hashable]:
    """By number, a value that is the same for devices which no request and no constraint tells apart."""
    roles: Mapping[int, list[Hashable]] = defaultdict(list)
    for index, choice in enumerate(choices):
        for (number, pool, device), _, _ in choice.options:
            values = (device.attributes.get(each.attribute) for _, each in choice.constraints)
            roles[number].append((index, pool, device.model, *values))
    known: dict[Hashable, int] = {}
    return {number: (known.setdefault(tuple(role), len(known)),) for number, role in roles.items()}


def _shortage(choice: Choice, search: Search) -> str:
    """Why this request fails even alone, if it does."""
    request, matching, free = choice.request, len(choice.options), len(search.free(choice))
    if free >= (request.number or max(matching, 1)):
        return ""
    wanted = {None: "all devices", 1: "1 device"}.get(request.number, f"{request.number} devices")
    terms = [*map(quoted, request.selectors), *(f"enough {name}" for name, _ in request.capacity)]
    which = f" with {' and '.join(terms)}" if terms else ""
    tainted = sum(not option.is_tolerated for option in choice.options)
    has = f"{free} free of {matching}" if free < matching else str(matching or "none")
    return (
        f"request {request.name} needs {wanted} of class {request.device_class}{which}, "
        f"and the node has {has}{f' ({tainted} tainted)' if tainted else ''}"
    )
