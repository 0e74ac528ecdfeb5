"""Which pending pods the autoscaler owes a node."""

from collections import Counter

from tests.faults.scenario import POOL


def starved(trial, but):
    """The pending pods that one more node would let run. Worked out here, and not by the planner."""
    sizes = trial.sizes(but)
    others = [node for node in trial.api.truth.nodes.values() if POOL not in node.labels]
    growable = [
        spec
        for group_id, spec in trial.specs.items()
        if group_id != but and sizes[group_id] < spec.max_size
        if trial.may_grow_to(sizes + Counter([group_id]), group_id, others)
    ]
    pods = trial.api.truth.unbound.values()
    waiting = [pod.key for pod in pods if any(_suits(trial, spec, pod) for spec in growable)]
    return waiting + (trial.batch.starved(but) if trial.batch else [])


def _suits(trial, spec, pod):
    if (app := trial.app_of(pod)) is None or app.rule in ("claims", "gang", "consumer"):
        return False
    if app.rule == "devices":
        return bool(trial.batch.views.new_host(spec.name).places(trial.batch.views.need_of(pod)))
    if app.rule == "spread":
        truth, zones = trial.api.truth, {each.name: each.zone for each in trial.specs.values()}
        counts = dict.fromkeys([spec.zone, *(zones[n.labels[POOL]] for n in truth.nodes.values())], 0)
        for other in truth.pods.values():
            if other.node in truth.nodes and other.traits.owner_name == app.name and other.deleted is None:
                counts[zones[truth.nodes[other.node].labels[POOL]]] += 1
        if counts[spec.zone] > min(counts.values()):
            return False
    return app.cpu < spec.cpu and app.template["spec"].get("nodeSelector", spec.labels) == spec.labels
