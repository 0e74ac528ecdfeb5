"""What a pattern group's zones sell that a copy of it can run on."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from nodegroups import (
    BadConfiguration,
    CapacityType,
    Clock,
    CloudError,
    Conflict,
    GroupState,
    Offering,
    Origin,
    TtlCache,
)
from providers.gcp._api import Compute, Message
from providers.gcp._copies import Copier
from providers.gcp._families import is_for_nodes, usual_arch
from providers.gcp._machine_types import MachineType, Purchase, family_of
from providers.gcp._mig import Reading
from providers.gcp._names import Scope, last_part, zones_of
from providers.gcp._prices import Prices
from providers.gcp._reservations import rooms
from providers.gcp._reserved import MIB
from providers.gcp._template import TemplateReader

_KARPENTER = "karpenter.k8s.gcp/instance-"


class Offerings:
    """`size_of` tells how many VMs the group of an origin has."""

    def __init__(
        self,
        compute: Compute,
        templates: TemplateReader,
        prices: Prices,
        clock: Clock,
        cluster: str,
        size_of: Callable[[Origin], int],
    ) -> None:
        self._compute, self._templates, self._prices = compute, templates, prices
        self._cluster, self._size_of = cluster, size_of
        self._types: TtlCache[Scope, dict[str, MachineType]] = TtlCache(clock, 3600)
        self._copiers: dict[str, Copier] = {}  # by pattern; kept for the nodes that each has worked out
        self._reserved: dict[tuple[Origin, Scope], list[Offering]] = {}
        self._unread: dict[Scope, str] = {}

    def warnings(self) -> list[str]:
        return [f"reservations are not known: {why}" for why in self._unread.copy().values()][:1]

    def read(self, pool: str, source: GroupState[Reading] | None) -> list[Offering]:
        copier, read = self._copier(source)
        ref, found = read.group.ref, list[Offering]()
        for zone in (Scope(ref.scope.project, place) for place in zones_of(ref.scope, read.mig)):
            machines = list(filter(copier.suits, self._machines(zone).values()))
            common = Origin(
                cluster=self._cluster,
                pool=pool,
                pattern=ref.id,
                version=copier.version,
                machine_type="",
                zone=zone.place,
            )
            for kind in CapacityType.ON_DEMAND, CapacityType.SPOT:
                origin = replace(common, capacity_type=kind)
                found += filter(None, (self._offering(copier, origin, each) for each in machines))
            found += self._read_reserved(copier, common, zone, machines)
        return found

    def properties(self, origin: Origin, source: GroupState[Reading] | None) -> tuple[Message, Message]:
        """Those of the instance template for an origin, and the group that it copies."""
        copier, read = self._copier(source)
        machine = self._machines(Scope(read.group.ref.scope.project, origin.zone)).get(origin.machine_type)
        if copier.version != origin.version or machine is None:
            raise Conflict(f"{read.group.ref.name} has changed since {origin.machine_type} was offered")
        return copier.properties(machine, origin.capacity_type, origin.reservation), read.mig

    def _copier(self, source: GroupState[Reading] | None) -> tuple[Copier, Reading]:
        if source is None:
            raise BadConfiguration("this provider has no node classes. Name a group as the pool's pattern.")
        read, scope = source.native, source.native.group.ref.scope
        # Of a canary's two versions, the one without a size is the established one.
        settled = [each.instance_template for each in read.mig.versions if not each.HasField("target_size")]
        template = self._templates.template(next(iter(settled), read.mig.instance_template))
        arch = usual_arch(last_part(template.machine_type))
        own = self._templates.machine(scope.project, zones_of(scope, read.mig), template, arch)
        copier = Copier(read.mig, template, own)
        if source.template is None:
            raise CloudError("its own next node is not known; see its warnings in `autoscaler groups`")
        known = self._copiers.get(source.id)
        if not known or (known.template, known.own, known.version) != (copier.template, own, copier.version):
            self._copiers[source.id] = known = copier
        return known, read

    def _machines(self, zone: Scope) -> Mapping[str, MachineType]:
        return self._types.get(zone, partial(self._list_machines, zone))

    def _list_machines(self, zone: Scope) -> dict[str, MachineType]:
        listed = filter(is_for_nodes, self._compute.machine_types(zone))
        return {each.name: MachineType.of(each, each.name, usual_arch(each.name)) for each in listed}

    def _offering(self, copier: Copier, origin: Origin, machine: MachineType) -> Offering | None:
        if (node := copier.node(machine, origin.capacity_type, origin.zone)) is None:
            return None
        bought = copier.purchase(machine, spot=origin.capacity_type is CapacityType.SPOT)
        return Offering(
            origin=replace(origin, machine_type=machine.name),
            template=node,
            price=self._prices.price(origin.zone.rpartition("-")[0], bought),
            labels=dict(_labels(bought)),
        )

    def _read_reserved(
        self, copier: Copier, common: Origin, zone: Scope, machines: list[MachineType]
    ) -> list[Offering]:
        """If the read fails, the last answer stays: its free counts belong with the sizes of that time."""
        try:
            reservations = self._compute.reservations(zone)
        except CloudError as error:
            self._unread.setdefault(zone, str(error))
            return self._reserved.get((common, zone), [])
        self._unread.pop(zone, None)
        found = []
        for machine in machines:
            for name, room in rooms(reservations, copier, machine).items():
                origin = replace(common, capacity_type=CapacityType.RESERVED, reservation=name)
                if offering := self._offering(copier, origin, machine):
                    limit = min(room.size, room.free + self._size_of(offering.origin))
                    found.append(replace(offering, limit=limit))
        self._reserved[common, zone] = found
        return found


def _labels(bought: Purchase) -> Iterator[tuple[str, str]]:
    """As Karpenter's provider for GCP has them, for a name such as `n2d-standard-4`."""
    machine, family = bought.machine, family_of(bought.machine.name)
    yield "nodegroups/instance-family", family
    _, shape, size, *_ = [*machine.name.split("-"), "", ""]
    values = {
        "family": family,
        "generation": re.sub(r"\D", "", family),
        "shape": shape,
        "size": size,
        "cpu": machine.cpu,
        "memory": machine.memory // MIB,
        "gpu-name": bought.gpu_type,
        "gpu-count": bought.gpus,
    }
    yield from ((_KARPENTER + key, str(value)) for key, value in values.items() if value)
