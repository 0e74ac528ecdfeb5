"""`autoscaler groups`: what a provider finds."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from fractions import Fraction
from typing import Any

from autoscaler.cli.cloud import Cloud
from autoscaler.cli.parsing import Option, one_of, parse
from autoscaler.cli.terminal import plain, print_table
from nodegroups import CloudError, NodeGroup, NodeTemplate, Taint, format_quantity

OUTPUT = Option("output", one_of("text", "json"), "text or json", "text", aliases=("o",))


def main(argv: Sequence[str]) -> int:
    cloud = Cloud(argv)
    summary = "Show the groups that a provider finds. It changes nothing."
    flags = parse("groups", summary, {**cloud.flags, "output": [OUTPUT]}, argv)
    with closing(cloud.plugin.create(cloud.context(flags, read_only=True))) as provider:
        provider.refresh()
        groups = [_describe(group) for group in provider.node_groups()]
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
    if groups:
        print_table(["GROUP", "MIN", "MAX", "SIZE", "NEXT NODE", "ZONES", "TAINTS"], map(_row, groups))
    else:
        print("No group was found. Check --nodes, --node-group-auto-discovery, and the groups' tags.")
    for group in groups:
        blocks = (
            f"cannot {verb}: {why}" for verb in ("grow", "shrink") if (why := group[f"cannot{verb.title()}"])
        )
        warnings += (f"{group['id']}: {warning}" for warning in (*blocks, *group["warnings"]))
    for warning in warnings:
        print(f"warning: {plain(warning)}")
    return 0


def _describe(group: NodeGroup) -> dict[str, Any]:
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
        "instances": [
            {"id": i.id, "state": i.state.value, "providerID": i.provider_id, "nodeName": i.node_name}
            for i in group.instances()
        ],
        "template": template and _template(template),
        "cannotGrow": status.cannot_grow,
        "cannotShrink": status.cannot_shrink,
        "warnings": warnings,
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
    }


def _row(group: Mapping[str, Any]) -> list[object]:
    size = "?" if group["targetSize"] is None else group["targetSize"]
    row = [group["id"], group["minSize"], group["maxSize"], size]
    if (template := group["template"]) is None:
        return [*row, "known only from its nodes", "", ""]
    amounts = [f"{name}={amount}" for name, amount in template["allocatable"].items() if amount != "0"]
    taints = (str(Taint(**taint)) for taint in template["taints"])
    return [
        *row,
        " ".join(amounts + ["spot"] * template["spot"]),
        " ".join(template["zones"]),
        " ".join(taints),
    ]
