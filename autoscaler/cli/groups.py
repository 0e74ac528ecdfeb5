"""`autoscaler groups`: what a provider finds."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from fractions import Fraction
from typing import Any

from autoscaler.cli.cloud import Cloud, path
from autoscaler.cli.output_flags import OUTPUT
from autoscaler.cli.parsing import Option, parse
from autoscaler.cli.terminal import plain, print_table
from autoscaler.cli.values import switch
from nodegroups import (
    CloudError,
    Instance,
    NodeGroup,
    NodeTemplate,
    OfferingSource,
    Origin,
    PriceSource,
    Provider,
    ReplacingGroup,
    Taint,
    format_quantity,
    parse_quantity,
)
from nodegroups._device_json import pools_to_json

NO_GROUP = "No group was found. Check --nodes, --node-group-auto-discovery, and the groups' tags."
_POOL_FLAGS = [
    Option("config", path, "as for `run`; also show its pools' offerings and created groups"),
    Option("karpenter-node-pools", switch, "likewise for the NodePools of the cluster", False),
]


def main(argv: Sequence[str]) -> int:
    cloud = Cloud(argv)
    summary = "Show the groups that a provider finds. It changes nothing."
    flags = parse("groups", summary, {**cloud.flags, "pools": _POOL_FLAGS, "output": [OUTPUT]}, argv)
    context, given = cloud.context(flags, read_only=True), None
    if flags["config"] or flags["karpenter_node_pools"]:
        from autoscaler.cli.group_pools import Pools

        given = Pools(flags, context)
    with closing(cloud.plugin.create(context)) as provider:
        pools = given.refresh(provider) if given else []
        if not given:
            provider.refresh()
        origins = provider.created_groups() if isinstance(provider, OfferingSource) else {}
        groups = [_describe(group, provider, origins.get(group.id)) for group in provider.node_groups()]
        warnings = [*provider.warnings(), *(given.warnings if given else ())]
    unfinished = sorted(origins.keys() - {group["id"] for group in groups})
    warnings += (f"{group_id}: only parts of it exist" for group_id in unfinished)
    if flags["output"] == "json":
        report = {
            "version": 1,
            "provider": cloud.name,
            "gpuLabel": provider.gpu_label,
            "groups": groups,
            "pools": [
                {
                    "name": p.name,
                    "offerings": p.offerings,
                    "machineTypes": p.machine_types,
                    "problems": p.problems,
                }
                for p in pools
            ],
            "warnings": warnings,
        }
        print(json.dumps(report, indent=2))
        return 0
    names = _short_names([group["id"] for group in groups])
    if groups:
        headings = ["GROUP", "MIN", "MAX", "SIZE", "NEXT NODE", "ZONES", "TAINTS"]
        print_table(headings, (_row(names[group["id"]], group) for group in groups))
    elif not any(pool.offerings for pool in pools):
        print(NO_GROUP)
    if created := [(names[group["id"]], group["origin"]) for group in groups if group["origin"]]:
        print()
        keys = ("pool", "machineType", "zone", "capacityType")
        rows = ([name, *map(origin.get, keys), _source(origin, names)] for name, origin in created)
        print_table(["CREATED GROUP", "POOL", "TYPE", "ZONE", "CAPACITY TYPE", "FROM"], rows)
    if pools:
        print()
        print_table(["POOL", "OFFERINGS", "TYPES"], ([p.name, p.offerings, p.machine_types] for p in pools))
    warnings += (f"pool {pool.name}: {problem}" for pool in pools for problem in pool.problems)
    for group in groups:
        blocks = (
            f"cannot {verb}: {why}" for verb in ("grow", "shrink") if (why := group[f"cannot{verb.title()}"])
        )
        warnings += (f"{names[group['id']]}: {warning}" for warning in (*blocks, *group["warnings"]))
    for warning in warnings:
        print(f"warning: {plain(warning)}")
    return 0


def _short_names(ids: Sequence[str]) -> dict[str, str]:
    """An id that is a URL is shown by its last part, unless another group ends alike."""
    tails = {group_id: group_id.rpartition("/")[2] if "://" in group_id else group_id for group_id in ids}
    counts = Counter(tails.values())
    return {group_id: tail if counts[tail] == 1 else group_id for group_id, tail in tails.items()}


def _source(origin: Mapping[str, Any], names: Mapping[str, str]) -> str:
    return "(adopted)" if origin["adopted"] else names.get(origin["pattern"], str(origin["pattern"]))


def _price(group: NodeGroup, provider: Provider) -> tuple[float | None, str | None]:
    """With its source."""
    if isinstance(provider, PriceSource):
        for source, ask in (("declared", provider.declared_price), ("cloud", provider.group_price)):
            if (price := ask(group.id)) is not None:
                return price, source
    return None, None


def _describe(group: NodeGroup, provider: Provider, origin: Origin | None) -> dict[str, Any]:
    status, template = group.status(), group.template_node_info()
    warnings, size = list(status.warnings), None
    try:
        size = group.target_size()
    except CloudError as error:
        warnings.append(f"its size is unknown: {error}")
    errors = [status.launch_error, *(instance.error for instance in group.instances())]
    warnings += dict.fromkeys(f"a launch failed: {error.message or error.code}" for error in errors if error)
    price, source = _price(group, provider)
    return {
        "id": group.id,
        "minSize": group.min_size,
        "maxSize": group.max_size,
        "targetSize": size,
        "instances": list(map(_instance, group.instances())),
        "template": template and _template(template),
        "hourlyPrice": price,
        "priceSource": source,
        "cannotGrow": status.cannot_grow,
        "cannotShrink": status.cannot_shrink,
        "canReplace": isinstance(group, ReplacingGroup) and group.can_replace(),
        "warnings": warnings,
        "origin": origin_json(origin),
    }


def origin_json(origin: Origin | None) -> dict[str, Any] | None:
    if origin is None:
        return None
    return {
        "pool": origin.pool,
        "pattern": origin.pattern,
        "machineType": origin.machine_type,
        "zone": origin.zone,
        "capacityType": origin.capacity_type.value,
        "adopted": origin.version == Origin.ADOPTED,
    }


def _instance(instance: Instance) -> dict[str, Any]:
    return {
        "id": instance.id,
        "state": instance.state.value,
        "providerID": instance.provider_id,
        "nodeName": instance.node_name,
        "drift": instance.drift,
        "repairedBy": instance.repaired_by,
    }


def _quantities(amounts: Mapping[str, Fraction]) -> dict[str, str]:
    return {name: format_quantity(amount) for name, amount in sorted(amounts.items())}


def _template(template: NodeTemplate) -> dict[str, Any]:
    return {
        "capacity": _quantities(template.capacity),
        "allocatable": _quantities(template.allocatable),
        "labels": dict(template.labels),
        "taints": [{"key": t.key, "value": t.value, "effect": t.effect} for t in template.taints],
        "zones": list(template.zones),
        "spot": template.spot,
        "attachLimits": dict(template.attach_limits),
        "staticPods": list(map(_quantities, template.static_pods)),
        "devices": pools_to_json(template.devices),
    }


def _rounded(resource: str, quantity: str) -> str:
    gib = parse_quantity(quantity) / 2**30
    return (
        f"{round(float(gib), 1):g}Gi"
        if resource in ("memory", "ephemeral-storage") and gib >= 1
        else quantity
    )


def _row(name: str, group: Mapping[str, Any]) -> list[object]:
    size = "?" if group["targetSize"] is None else group["targetSize"]
    if drifted := sum(bool(each["drift"]) for each in group["instances"]):
        size = f"{size} ({drifted} drifted)"
    row = [name, group["minSize"], group["maxSize"], size]
    if (template := group["template"]) is None:
        return [*row, "known only from its nodes", "", ""]
    amounts = [
        f"{key}={_rounded(key, amount)}" for key, amount in template["allocatable"].items() if amount != "0"
    ]
    amounts += (f"{pool['driver']}={len(pool['devices'])}" for pool in template["devices"])
    price = [] if group["hourlyPrice"] is None else [f"{group['hourlyPrice']:g}/h ({group['priceSource']})"]
    taints = (str(Taint(**taint)) for taint in template["taints"])
    return [
        *row,
        " ".join(amounts + ["spot"] * template["spot"] + price),
        " ".join(template["zones"]),
        " ".join(taints),
    ]
