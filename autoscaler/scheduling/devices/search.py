"""The scheduler's search for the devices of one pod's claims on one node: depth first, and first fit."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from autoscaler.cluster.devices.claims import Constraint, Request
from autoscaler.cluster.devices.quantities import Quantities
from autoscaler.cluster.devices.slices import CounterName, Value
from autoscaler.scheduling.devices.budget import Budget, Exhausted, NoVerdict
from autoscaler.scheduling.devices.inventory import Reach
from autoscaler.scheduling.devices.pools import Slot

MOST_PER_CLAIM = 32
_MOST_PER_POD = 128
_MOST_BACKTRACKS = 10_000


class Take(NamedTuple):
    """A device that is occupied, by its number."""

    number: int
    share: Quantities | None = None
    """What is taken of each capacity. None for all of the device."""


class Option(NamedTuple):
    """A device that a request selects."""

    slot: Slot
    share: Quantities | None
    is_tolerated: bool


class Choice(NamedTuple):
    """A request, or an alternative of one, with what it can have on one node."""

    claim: int
    request: Request
    options: Sequence[Option]
    constraints: Sequence[tuple[int, Constraint]]
    """Those that cover it, each with a number that no other of the pod's has."""


class Pick(NamedTuple):
    """A device that a request was given."""

    choice: Choice
    option: Option


class Search:
    """One search. Devices of the same `twins` value are interchangeable while they are unused.

    The scheduler draws on a partition's counters before it checks taints and constraints, and they stay
    drawn for the rest of the search if those refuse the device, or if it takes back a shared one. So it can
    miss an allocation that exists. Where that may happen, we try every device that it tries.
    """

    def __init__(
        self, reach: Reach, twins: dict[int, Hashable], taken: Iterable[Take], budget: Budget
    ) -> None:
        self._reach, self._twins, self._budget = reach, twins, budget
        self._requests: Sequence[Sequence[Choice]] = ()
        self._picks: list[Pick] = []
        self._backtracks = 0
        self._may_lose_counters = False
        self._users: dict[int, int] = defaultdict(int)
        self._occupied: set[int] = set()
        self._claims_of: dict[int, list[int]] = defaultdict(list)
        """For each device that this search has given whole, the claims that have it."""
        self._shared_out: dict[tuple[int, str], int] = defaultdict(int)
        self._drawn: dict[int, Counter[CounterName]] = defaultdict(Counter)  # by pool
        self._values: dict[int, list[Value | None]] = defaultdict(list)  # by constraint
        for number, share in taken:
            slot = reach.slot(number)
            if share is None or not slot.device.model.is_shareable:
                self._occupied.add(number)
            self._use(slot, share, 1, draws=not self._users[number])

    def run(self, requests: Sequence[Sequence[Choice]]) -> Sequence[Pick] | None:
        """`requests` are those of all the claims, each as its alternatives."""
        self._requests = requests
        self._may_lose_counters = any(
            choice.constraints or not option.is_tolerated or option.share is not None
            for request in requests
            for choice in request
            for option in choice.options
            if option.slot.device.model.counters
        )
        return self._picks if self._serve(0) else None

    def free(self, choice: Choice) -> list[Option]:
        """Those of its options that it could have now, one by one and if no constraint stood in the way."""
        return [option for option in choice.options if self._is_free(choice, option)]

    def _serve(self, index: int) -> bool:
        if index == len(self._requests):
            return True
        for choice in self._requests[index]:
            options, wanted = self._candidates(choice)
            room = MOST_PER_CLAIM - sum(pick.choice.claim == choice.claim for pick in self._picks)
            if 0 < wanted <= room and self._pick(index, choice, options, wanted):
                return True
        return False

    def _candidates(self, choice: Choice) -> tuple[list[Option], int]:
        """The devices to try, and how many are wanted. `All` ends at the first device that is taken."""
        if choice.request.number is None:
            every = list(filter(self._has_capacity, choice.options))
            return list(takewhile(lambda option: not self._is_taken(choice, option), every)), len(every)
        if not self._may_lose_counters:
            return self.free(choice), choice.request.number
        untaken = (option for option in choice.options if not self._is_taken(choice, option))
        return list(filter(self._has_capacity, untaken)), choice.request.number

    def _worth_trying(self, choice: Choice, options: Sequence[Option], wanted: int) -> Sequence[Option]:
        """Those that leave enough others, unless trying one in vain can lose counters or be an error."""
        if choice.request.number is None and (choice.constraints or self._may_lose_counters):
            return options[:1]
        return options if self._may_lose_counters else options[: max(0, len(options) - wanted + 1)]

    def _pick(self, index: int, choice: Choice, options: Sequence[Option], wanted: int) -> bool:
        if not wanted:
            return self._serve(index + 1)
        if len(self._picks) == _MOST_PER_POD:
            raise NoVerdict(f"they ask for more than {_MOST_PER_POD} devices")
        failed = set()
        for at, option in enumerate(self._worth_trying(choice, options, wanted)):
            number = option.slot.number
            twin = number if self._users[number] or self._may_lose_counters else self._twins[number]
            draws = option.share is None or not self._users[number]
            if twin in failed or (draws and not self._has_counters(option.slot)):
                continue
            failed.add(twin)
            if not option.is_tolerated or not self._keeps_constraints(choice, option):
                self._draw(option.slot, draws)
                continue
            self._give(Pick(choice, option), draws)
            if self._pick(index, choice, options[at + 1 :], wanted - 1):
                return True
            self._take_back(draws and option.share is None)
            self._count_backtrack(1 + len(options) // 16)
        return False

    def _is_free(self, choice: Choice, option: Option) -> bool:
        return option.is_tolerated and not self._is_taken(choice, option) and self._has_capacity(option)

    def _is_taken(self, choice: Choice, option: Option) -> bool:
        number = option.slot.number
        if choice.request.admin_access:
            return choice.claim in self._claims_of.get(number, ())
        return number in self._occupied or bool(self._claims_of.get(number))

    def _has_capacity(self, option: Option) -> bool:
        if option.share is None:
            return True
        pairs = zip(option.share, option.slot.device.model.capacity, strict=True)
        return all(self._shared_out[option.slot.number, name] + a <= c.value for (name, a), c in pairs)

    def _has_counters(self, slot: Slot) -> bool:
        """Any counter of the pool that is overdrawn stops every device that draws on one."""
        if not slot.device.model.counters:
            return True
        drawn, more = self._drawn[slot.pool], dict(slot.device.model.counters)
        counters = self._reach.pool(slot.pool).counters
        return all(drawn.get(name, 0) + more.get(name, 0) <= value for name, value in counters)

    def _keeps_constraints(self, choice: Choice, option: Option) -> bool:
        for number, constraint in choice.constraints:
            value, others = option.slot.device.attributes.get(constraint.attribute), self._values[number]
            if value is None or (others and (value in others) == constraint.distinct):
                if choice.request.number is None:
                    name = choice.request.name
                    raise NoVerdict(f"all the devices of request {name} break the claim's constraint")
                return False
        return True

    def _give(self, pick: Pick, draws: bool) -> None:
        choice, (slot, share, _) = pick
        self._picks.append(pick)
        self._use(slot, share, 1, draws=draws)
        if share is None:
            self._claims_of[slot.number].append(choice.claim)
        for number, constraint in choice.constraints:
            self._values[number].append(slot.device.attributes[constraint.attribute])

    def _take_back(self, draws: bool) -> None:
        choice, (slot, share, _) = self._picks.pop()
        self._use(slot, share, -1, draws=draws)
        if share is None:
            self._claims_of[slot.number].pop()
        for number, _ in choice.constraints:
            self._values[number].pop()

    def _use(self, slot: Slot, share: Quantities | None, sign: int, *, draws: bool) -> None:
        """A device that is shared draws on its counters once, for its first user."""
        self._users[slot.number] += sign
        for name, amount in share or ():
            self._shared_out[slot.number, name] += sign * amount
        self._draw(slot, sign * draws)

    def _draw(self, slot: Slot, times: int) -> None:
        for counter, amount in slot.device.model.counters:
            self._drawn[slot.pool][counter] += times * amount

    def _count_backtrack(self, steps: int) -> None:
        self._budget.spend(steps)
        self._backtracks += 1
        if self._backtracks > _MOST_BACKTRACKS:
            raise Exhausted
