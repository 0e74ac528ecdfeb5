"""`autoscaler groups`: what a provider finds."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from fractions import Fraction
from typing import Any

from autoscaler.cli.cloud import Cloud
from autoscaler.cli.output_flags import OUTPUT
from autoscaler.cli.parsing import parse
from autoscaler.cli.terminal import plain, print_table
from nodegroups import (
    CloudError,
    Instance,
    NodeGroup,
    NodeTemplate,
    PriceSource,
    Provider,
    ReplacingGroup,
    Taint,
    format_quantity,
    parse_quantity,
)
from nodegroups._device_json import pools_to_json

NO_GROUP = "No group was found. Check --nodes, --node-group-auto-discovery, and the groups' tags."


def main(argv: Sequence[str]) -> int:
    cloud = Cloud(argv)
    summary = "Show the groups that a provider finds. It changes nothing."
    flags = parse("groups", summary, {**cloud.flags, "output": [OUTPUT]}, argv)
    with closing(cloud.plugin.create(cloud.context(flags, read_only=True))) as provider:
        provider.refresh()
        groups = [_describe(group, provider) for group in provider.node_groups()]
        warnings = list(provider.warnings())
    if flags["output"] == "json":
        report = {
            "version": 1,
            "provider": cloud.name,
            "gpuLabel": provider.gpu_label,
            "groups": groups,
            "warnings": warnings,
        }
        print(json.dumps(report, indent=2))
        return 0
    names = _short_names([group["id"] for group in groups])
    if groups:
        headings = ["GROUP", "MIN", "MAX", "SIZE", "NEXT NODE", "ZONES", "TAINTS"]
        print_table(headings, (_row(names[group["id"]], group) for group in groups))
    else:
        print(NO_GROUP)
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


def _price(group: NodeGroup, provider: Provider) -> float | None:
    if not isinstance(provider, PriceSource):
        return None
    declared = provider.declared_price(group.id)
    return provider.group_price(group.id) if declared is None else declared


def _describe(group: NodeGroup, provider: Provider) -> dict[str, Any]:
    status, template = group.status(), group.template_node_info()
    warnings, size = list(status.warnings), None
    try:
        size = group.target_size()
    except CloudError as error:
        warnings.append(f"its size is unknown: {error}")
    errors = [status.launch_error, *(instance.error for instance in group.instances())]
    warnings += dict.fromkeys(f"a launch failed: {error.message or error.code}" for error in errors if error)
    return {
        "id": group.id,
        "minSize": group.min_size,
        "maxSize": group.max_size,
        "targetSize": size,
        "instances": list(map(_instance, group.instances())),
        "template": template and _template(template),
        "hourlyPrice": _price(group, provider),
        "cannotGrow": status.cannot_grow,
        "cannotShrink": status.cannot_shrink,
        "canReplace": isinstance(group, ReplacingGroup) and group.can_replace(),
        "warnings": warnings,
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
    price = [] if group["hourlyPrice"] is None else [f"{group['hourlyPrice']:g}/h"]
    taints = (str(Taint(**taint)) for taint in template["taints"])
    return [
        *row,
        " ".join(amounts + ["spot"] * template["spot"] + price),
        " ".join(template["zones"]),
        " ".join(taints),
    ]
