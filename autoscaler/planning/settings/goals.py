"""What each value of `--optimize` stands for."""

from typing import NamedTuple


class Goal(NamedTuple):
    """The first three are saving thresholds, by the trend of a pool's load.

    With 2, a move must save twice what as many pods of the pool cost to run.
    """

    steady: float | None  # None for the pool's usual rule, under which a deletion always passes
    changing: float
    rising: float
    ahead: float
    """While load rises, a purchase has room for this share of the newest pods once more."""


GOALS = {
    "cost": Goal(steady=None, changing=1.2, rising=4, ahead=0.25),
    "calm": Goal(steady=0.7, changing=3, rising=6, ahead=0.7),
}
