"""The pool that each group is in, and its node budgets."""

from dataclasses import replace

from autoscaler.planning.settings.config import OTHER_GROUPS, SAVING_CAUSES, Budget, Pool
from autoscaler.planning.settings.flags import LifecycleSettings, Settings

_CONSOLIDATED = Pool(name=OTHER_GROUPS, groups=("*",))
_SCALED_DOWN = Pool(name=OTHER_GROUPS, groups=("*",), policy="ScaleDown")
USUAL_BUDGET = Budget("10%")


def pool_of(settings: Settings, group_id: str) -> Pool:
    """The groups that `--config` puts in no pool make one of their own."""
    of_the_rest = _CONSOLIDATED if settings.consolidation.consolidation_enabled else _SCALED_DOWN
    return settings.config.pool_of(group_id) or of_the_rest


def decides_by_price(settings: Settings, group_id: str) -> bool:
    """Whether the group's price is weighed against those of others."""
    return "price" in settings.scale_up.expander or pool_of(settings, group_id).consolidates


def lifecycle_of(settings: Settings, pool: Pool) -> LifecycleSettings:
    """The flags, with the pool's own values."""
    return replace(settings.lifecycle, **pool.lifecycle) if pool.lifecycle else settings.lifecycle


def lifecycle_of_group(settings: Settings, group_id: str) -> LifecycleSettings:
    return lifecycle_of(settings, pool_of(settings, group_id))


def all_lifecycles(settings: Settings) -> list[LifecycleSettings]:
    """That of the flags, and each pool's."""
    return [settings.lifecycle, *(lifecycle_of(settings, pool) for pool in settings.config.pools)]


def budgets_of(settings: Settings, pool: Pool, cause: str) -> tuple[Budget, ...]:
    if is_budgeted(pool, cause) and pool.budgets is not None:
        return pool.budgets
    if flag := settings.consolidation.disruption_budget:
        return (flag,)
    is_exempt = cause == "Empty" and settings.consolidation.optimize
    return (USUAL_BUDGET,) if is_budgeted(pool, cause) and not is_exempt else ()


def replaces_parallelism(settings: Settings, pool: Pool, cause: str) -> bool:
    """Whether its budgets take the place of the flags on parallelism, rather than hold beside them."""
    is_given = pool.budgets is not None or settings.consolidation.disruption_budget is not None
    return is_budgeted(pool, cause) and is_given


def is_budgeted(pool: Pool, cause: str) -> bool:
    """Whether the pool's own budgets and the cap on all pools hold. For plain scale-down they do not."""
    return pool.consolidates or cause not in SAVING_CAUSES
