"""A pattern's offerings, and the creation and deletion of their scale sets."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
from msgspec import structs

from nodegroups import (
    BadConfiguration,
    CapacityType,
    Clock,
    CloudError,
    Conflict,
    Declared,
    GroupState,
    Offering,
    Origin,
    Refused,
    TtlCache,
)
from providers.azure._api import Compute
from providers.azure._clone import clone, copied_tags, require_clonable, shared_part, version
from providers.azure._compatibility import Needs
from providers.azure._failures import Rejected
from providers.azure._prices import Prices
from providers.azure._reservations import Reservation, Reservations
from providers.azure._secrets import Secrets, read_secrets
from providers.azure._sizes import size_labels
from providers.azure._template import Templates
from providers.azure._wire import Json, ResourceSku, ScaleSet, Sku

_DAY = 86400
_MODEL_LIFETIME = 60
"""One plan may create more sets from a pattern than Azure allows reads of it."""
_CREATION_WAITS = (1, 2, 3, 4, 5, 5)


@dataclass(frozen=True, kw_only=True)
class _Source:
    """A pattern, as it is copied."""

    scale_set: ScaleSet
    model: Json
    shared: Json
    tags: Mapping[str, str]
    secrets: Secrets
    version: str
    needs: Needs


class Creator:
    def __init__(
        self,
        compute: Compute,
        templates: Templates,
        prices: Prices,
        clock: Clock,
        *,
        cluster: str,
        secrets_folder: str,
        discovery_tags: Collection[str],
    ) -> None:
        self._compute, self._templates, self._prices, self._clock = compute, templates, prices, clock
        self._cluster, self._secrets_folder, self._discovery_tags = cluster, secrets_folder, discovery_tags
        self._models = TtlCache[tuple[str, str], Json](clock, _MODEL_LIFETIME, retry=5)
        self._reservations = Reservations(compute, clock)
        self._tags: dict[str, tuple[str, Mapping[str, str]]] = {}  # by pattern, with its version
        self._offered: dict[tuple[str, str], tuple[object, list[Offering]]] = {}  # by pool and pattern

    def offerings(self, pool: str, group: GroupState[ScaleSet]) -> list[Offering]:
        source = self._source(group)
        if Declared.from_tags(source.tags).lacks_a_taint:
            raise BadConfiguration("one of its taints cannot be read. Mend the tag that its warning names.")
        self._tags[group.id] = source.version, source.tags
        origin = Origin(
            cluster=self._cluster, pool=pool, pattern=group.id, version=source.version, machine_type=""
        )
        pattern, reservations = group.native, self._reservations.of(group.id, source.model)
        sizes, prices = self._templates.sizes(pattern.location), self._prices.of_region(pattern.region)
        today = self._clock.now() // _DAY  # sizes retire on a date
        inputs = (
            origin,
            source.shared,
            source.tags,
            pattern.zones,
            pattern.sizes,
            sizes,
            prices,
            reservations,
            today,
        )
        last, found = self._offered.get((pool, group.id), (None, []))
        if inputs != last:  # a region has thousands
            found = list(self._all(source, origin, sizes.values(), reservations))
            self._offered[pool, group.id] = inputs, found
        if not found:
            raise BadConfiguration(
                "no size that this subscription may have in its zones suits its image, disks and network. "
                "See `az vm list-skus --all`."
            )
        return found

    def tags_of(self, origin: Origin) -> Mapping[str, str] | None:
        """The tags that its set would be created with now, if the pattern still makes the same machines."""
        current, tags = self._tags.get(origin.pattern, (None, None))
        return tags if current == origin.version else None

    def create(self, origin: Origin, group: GroupState[ScaleSet]) -> None:
        url, found = None, self._compute.scale_set(origin.name)
        if found and Origin.from_tags(found.name, found.tags) != origin:
            raise Refused(f"there is a scale set {origin.name} already, and we did not create it")
        if found is None:
            url = self._send(origin, group)
            found = self._compute.scale_set(origin.name)
        for wait in _CREATION_WAITS:
            if found and found.properties.provisioning_state != "Creating":
                break
            self._clock.sleep(wait)
            found = self._compute.scale_set(origin.name)
        if found is None:
            raise Conflict(f"Azure does not show {origin.name} yet")
        if url and found.properties.provisioning_state == "Failed":
            raise self._failure(origin.name, url, self._source(group).secrets)

    def warnings(self) -> list[str]:
        failures = list(self._reservations.failures.values())
        return [f"capacity reservations are not offered: {error}" for error in failures[:1]]

    def _source(self, group: GroupState[ScaleSet]) -> _Source:
        pattern = group.native
        model = self._models.get((pattern.name, pattern.etag), lambda: self._compute.model(pattern.name))
        require_clonable(pattern, model)
        shared, tags = shared_part(model), copied_tags(pattern, self._discovery_tags)
        profile = shared["properties"]["virtualMachineProfile"]
        secrets = read_secrets(self._secrets_folder, pattern.name, profile, windows=pattern.windows)
        own = self._templates.find(pattern.location, pattern.sizes[0], fetch=True)
        # Declared devices hold only for GPUs like the pattern's.
        needs = Needs(model, own, self._clock.now(), same_gpus=bool(Declared.from_tags(tags).devices))
        return _Source(
            scale_set=pattern,
            model=model,
            shared=shared,
            tags=tags,
            secrets=secrets,
            version=version(shared, secrets),
            needs=needs,
        )

    def _all(
        self, source: _Source, base: Origin, sizes: Iterable[ResourceSku], reservations: Sequence[Reservation]
    ) -> Iterator[Offering]:
        def copy(kind: CapacityType) -> ScaleSet:
            body = clone(source.shared, replace(base, capacity_type=kind), source.tags, zone="", placement="")
            return msgspec.convert(body, ScaleSet)

        regular, spot = copy(CapacityType.ON_DEMAND), copy(CapacityType.SPOT)
        for sku in filter(source.needs.met_by, sizes):
            yield from self._of_size(source, base, sku, regular, spot, reservations)

    def _of_size(
        self,
        source: _Source,
        base: Origin,
        sku: ResourceSku,
        regular: ScaleSet,
        spot: ScaleSet,
        reservations: Sequence[Reservation],
    ) -> Iterator[Offering]:
        pattern, labels, declared = source.scale_set, size_labels(sku), Declared.from_tags(source.tags)
        for like in (regular, spot) if sku.has("LowPriorityCapable") else (regular,):
            price = self._prices.of_size(like, sku.name, spot=like.spot)
            if price is None and self._prices.of_region(like.region):  # it is listed, but not sold
                continue
            kind = CapacityType.SPOT if like.spot else CapacityType.ON_DEMAND
            for zone in source.needs.zones(sku, pattern):
                scale_set = structs.replace(like, sku=Sku(sku.name), zones=(zone,) if zone else ())
                if not (node := self._templates.build(scale_set, declared, fetch=False)):
                    continue
                origin = replace(base, machine_type=sku.name, zone=node.zones[0], capacity_type=kind)
                limit = 100 if like.ceiling == 100 else None
                yield (
                    plain := Offering(origin=origin, template=node, price=price, labels=labels, limit=limit)
                )
                for each in () if like.spot else reservations:
                    if (each.size.lower(), each.zone) == (sku.name.lower(), zone):
                        reserved = replace(origin, capacity_type=CapacityType.RESERVED, reservation=each.id)
                        yield replace(plain, origin=reserved, limit=each.limit(reserved))

    def _send(self, origin: Origin, group: GroupState[ScaleSet]) -> str | None:
        try:
            source = self._source(group)
        except BadConfiguration as error:
            raise Conflict(f"{group.id} can no longer be copied: {error}") from None
        if source.version != origin.version:
            raise Conflict(f"{group.id} or its secrets have changed")
        sku = self._templates.find(group.native.location, origin.machine_type, fetch=False)
        zone = origin.zone.rpartition("-")[2] if origin.zone != "0" else ""
        body = clone(source.shared, origin, source.tags, zone=zone, placement=source.needs.placement(sku))
        properties = body["properties"]
        properties["virtualMachineProfile"] = source.secrets.added_to(properties["virtualMachineProfile"])
        try:
            return self._compute.create_set(origin.name, body)
        except CloudError as error:
            failure = type(error)(source.secrets.hidden_in(str(error)))
        raise failure  # outside the handler, so that no traceback shows the first one's text

    def _failure(self, name: str, url: str, secrets: Secrets) -> CloudError:
        with suppress(CloudError):
            if problem := self._compute.poll(name, url).error:
                error = Rejected(400, problem).translated(f"create {name}", write=True)
                return type(error)(secrets.hidden_in(str(error)))
        return Refused(f"Azure failed to create {name}; its activity log tells why")
