"""Device pools as JSON, for `autoscaler groups -o json` and for our gRPC server."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Any

import msgspec

from nodegroups._devices import Device, DevicePool
from nodegroups._units import format_quantity

_Amounts = dict[str, str]


class _Device(msgspec.Struct, omit_defaults=True):
    name: str
    attributes: dict[str, str | Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | bool] = {}
    versions: dict[str, str] = {}
    capacity: _Amounts = {}
    shared: bool = False
    consumes: dict[str, _Amounts] = {}


class _Pool(msgspec.Struct, omit_defaults=True):
    driver: str
    devices: Annotated[list[_Device], msgspec.Meta(max_length=2048)]
    counters: dict[str, _Amounts] = {}


_Pools = Annotated[list[_Pool], msgspec.Meta(max_length=64)]


def pools_to_json(pools: Sequence[DevicePool]) -> Any:
    return msgspec.to_builtins(
        [_Pool(pool.driver, list(map(_device, pool.devices)), _sets(pool.counters)) for pool in pools]
    )


def pools_from_json(value: object) -> list[DevicePool]:
    """Raises `ValueError`."""
    try:
        pools: list[_Pool] = msgspec.convert(value, _Pools)
    except msgspec.ValidationError as error:
        raise ValueError(f"its devices cannot be read ({error})") from None
    return [
        DevicePool(
            pool.driver,
            [Device(**msgspec.structs.asdict(device)) for device in pool.devices],
            counters=pool.counters,
        )
        for pool in pools
    ]


def _device(device: Device) -> _Device:
    return _Device(
        device.name,
        dict(device.attributes),
        dict(device.versions),
        _quantities(device.capacity),
        device.shared,
        _sets(device.consumes),
    )


def _sets(sets: Mapping[str, Mapping[str, Fraction]]) -> dict[str, _Amounts]:
    return {name: _quantities(amounts) for name, amounts in sets.items()}


def _quantities(amounts: Mapping[str, Fraction]) -> _Amounts:
    return {name: format_quantity(amount) for name, amount in amounts.items()}
