"""Reads what a pod's claims and extended resources ask for."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from autoscaler.cluster import cel
from autoscaler.cluster.devices.claims import Claim, ClaimSpec
from autoscaler.cluster.pods import DeviceClaim, Pod
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.scheduling.columns import NodeColumns
from autoscaler.scheduling.devices.budget import NoVerdict
from autoscaler.scheduling.devices.search import MOST_PER_CLAIM

ALLOCATION_KINDS = ("DeviceClass", "ResourceSlice", "ResourceClaim")
"""No device is allocated while one of these cannot be read."""


class Need(NamedTuple):
    """One claim of a pod."""

    spec: ClaimSpec
    shared: str = ""
    """The claim's key, if it may be allocated already. Else it comes and goes with the pod."""
    is_reserved: bool = False
    """Whether it is reserved for the pod already."""


class DeviceNeeds(NamedTuple):
    """What a pod asks for of devices. The pods of one claim template have equal ones."""

    namespace: str = ""
    claims: tuple[Need, ...] = ()
    extended: tuple[tuple[str, int], ...] = ()
    """Its extended resources that a class serves, where a node does not list them."""
    problem: str = ""
    """Why it cannot be simulated, as a clause."""

    def __bool__(self) -> bool:
        return bool(self.claims or self.extended or self.problem)

    @property
    def number(self) -> int:
        """How many devices its claims ask for, by their first alternatives. `All` counts as the most."""
        return sum(each[0].number or MOST_PER_CLAIM for need in self.claims for each in need.spec.requests)

    @property
    def order(self) -> tuple[int, int, int]:
        """Large claims are placed first. Then come unselective ones, which may take what others need."""
        if not self.claims:
            return 0, 0, 0
        requests = [each[0] for need in self.claims for each in need.spec.requests]
        capacity = sum(amount for each in requests for _, amount in each.capacity)
        return -self.number, -capacity, sum(len(each.selectors) for each in requests)


NO_NEEDS = DeviceNeeds()


def unsimulated_clause(why: object) -> str:
    return f"has resource claims, but {why}"


class NeedsReader:
    """Reads pods' needs. A pod that has a node stands for its successor."""

    def __init__(self, snapshot: Snapshot, columns: NodeColumns, served: Mapping[str, str]) -> None:
        """`served` has the extended resources that devices stand in for, each with any problem."""
        self._snapshot, self._devices, self._columns = snapshot, snapshot.devices, columns
        self._served = served
        self._checked: set[ClaimSpec] = set()

    def needs(self, pod: Pod) -> DeviceNeeds:
        served = self._served
        extended = tuple(each for each in pod.shape.requests if each[0] in served) if served else ()
        try:
            claims = tuple(self._claims(pod))
        except NoVerdict as error:
            return DeviceNeeds(pod.namespace, problem=unsimulated_clause(error))
        for name, _ in extended:
            if served[name]:
                return DeviceNeeds(
                    pod.namespace, problem=f"asks a device class for {name}, but {served[name]}"
                )
        return DeviceNeeds(pod.namespace, claims, extended) or NO_NEEDS

    def _claims(self, pod: Pod) -> list[Need]:
        references = [each for each in pod.device_claims if not each.is_extended]
        if references:
            self._require(*ALLOCATION_KINDS)
        real = self._snapshot.pods.get(pod.key)
        is_real = real is not None and real.uid == pod.uid
        named, found = set(), []
        for reference in references:
            if not reference.template:
                if reference.claim not in named:
                    named.add(reference.claim)
                    found.append(self._existing(pod, reference.claim or "", is_real))
            elif not is_real or pod.node or not self._was_made(reference):
                found.append(Need(self._template(reference.template)))
            elif reference.claim:
                found.append(self._made_for(pod, reference.claim))
        return found

    def _was_made(self, reference: DeviceClaim) -> bool:
        """Whether its claim is there, or the controller has found that it needs none."""
        return reference.claim is None or reference.claim in self._devices.claims

    def _template(self, key: str) -> ClaimSpec:
        self._require("ResourceClaimTemplate")
        if (spec := self._devices.templates.get(key)) is None:
            raise NoVerdict(f"claim template {key} does not exist")
        return self._check(spec)

    def _made_for(self, pod: Pod, key: str) -> Need:
        if self._devices.claims[key].owner != pod.uid:
            raise NoVerdict(f"claim {key} was not made for it")
        return self._existing(pod, key, True)

    def _existing(self, pod: Pod, key: str, is_real: bool) -> Need:
        if (claim := self._devices.claims.get(key)) is None:
            raise NoVerdict(f"claim {key} does not exist" if key else "one names no claim and no template")
        if claim.is_deleted:
            raise NoVerdict(f"claim {key} is being deleted")
        is_alone = is_real and self._users[key] <= 1 and claim.consumers <= {pod.key}
        if is_alone and not self._keeps_allocation(claim, pod):
            return Need(self._check(claim.spec))
        # One that is allocated, and that no move of this pod would free, needs neither its class nor CEL.
        spec = claim.spec if claim.allocation and not pod.node else self._check(claim.spec)
        return Need(spec, key, not pod.node and pod.key in claim.consumers)

    def _keeps_allocation(self, claim: Claim, pod: Pod) -> bool:
        """It is freed when its one pod ends, or by the scheduler once no node has its devices."""
        if claim.allocation is None or (pod.node and pod.key in claim.consumers):
            return False
        return bool(self._columns.matching(claim.allocation.nodes).any())

    def _check(self, spec: ClaimSpec) -> ClaimSpec:
        if spec not in self._checked:
            check(spec, self._snapshot)
            self._checked.add(spec)
        return spec

    def _require(self, *kinds: str) -> None:
        for kind in kinds:
            if kind in self._snapshot.unread:
                raise NoVerdict(f"{kind} objects cannot be read (allow list and watch on them)")

    @cached_property
    def _users(self) -> Counter[str | None]:
        """For each claim, how many pods name it."""
        snapshot = self._snapshot
        pods = (*snapshot.with_devices.values(), *snapshot.virtual.values(), *snapshot.next_daemons.values())
        return Counter(key for pod in pods for key in {r.claim for r in pod.device_claims if not r.template})


def check(spec: ClaimSpec, snapshot: Snapshot) -> None:
    """Raises NoVerdict for a claim that can be allocated on no node, or that we cannot read."""
    if spec.unreadable:
        raise NoVerdict(f"one has a field that we do not know ({spec.unreadable})")
    for request in (each for alternatives in spec.requests for each in alternatives):
        if (device_class := snapshot.devices.classes.get(request.device_class)) is None:
            raise NoVerdict(f"device class {request.device_class} does not exist")
        if (device_class.selectors or request.selectors) and not cel.is_installed():
            raise NoVerdict("CEL is not installed (reinstall this package with its [dra] extra)")
    if sum(min(each.number or 0 for each in alternatives) for alternatives in spec.requests) > MOST_PER_CLAIM:
        raise NoVerdict(f"one asks for more than the {MOST_PER_CLAIM} devices that a claim can have")
