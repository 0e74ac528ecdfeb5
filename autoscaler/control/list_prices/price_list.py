"""The form of a cloud's table of rates. All are US dollars for an hour of Linux on demand."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

_WINDOWS = 0.046  # for each core, on all three clouds


class Family(NamedTuple):
    """Machine types whose price goes by their cores and GPUs."""

    core: float
    """The rate of a core, with the memory and local disks that come with it."""
    gib: float = 0
    """The memory that comes with a core. Needed only for the types in `PriceList.current`."""
    gpu: float = 0
    gpu_model: str = ""
    gpus: Mapping[int, int] = {}
    """By the cores of each size."""
    windows: float = _WINDOWS
    regions: Mapping[str, float] = {}
    """In place of the list's own, where this family's surcharges differ."""


class Size(NamedTuple):
    """One machine type of a family."""

    family: Family
    cores: float
    """Those that are paid for. A burstable type pays for a part of those that it has."""

    @property
    def gpus(self) -> int:
        return self.family.gpus.get(int(self.cores), 0)

    @property
    def hourly(self) -> float:
        return self.cores * self.family.core + self.gpus * self.family.gpu


class Current(NamedTuple):
    """A machine type that is commonly bought today."""

    name: str
    is_arm: bool = False
    max_pods: int | None = None


class PriceList(NamedTuple):
    """What is known of one cloud's list prices."""

    title: str
    scheme: str  # of its nodes' provider IDs
    size_of: Callable[[str], Size | None]
    """By a type's name in lower case. None if it is not of a family that the table has."""
    current: Callable[[], Iterable[Current]]
    regions: Mapping[str, float]
    """Each one's prices, as a multiple of the table's."""
    spot: float
    """The usual spot price, as a share of that on demand."""
    gpu_regions: Mapping[str, float] = {}
    """In place of `regions` for the types with GPUs, where they differ."""


def by_region(names: Mapping[float, str]) -> dict[str, float]:
    return {region: factor for factor, regions in names.items() for region in regions.split()}
