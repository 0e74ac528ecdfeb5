"""Which pending pods the autoscaler owes a node."""

from tests.faults.scenario import POOL


def starved(trial, but):
    """The pending pods that one more node would let run. Worked out here, and not by the planner."""
    others = [node for node in trial.api.truth.nodes.values() if POOL not in node.labels]
    growable = [spec for group_id, spec in trial.specs.items() if trial.can_grow(group_id, but, others)]
    pods = trial.api.truth.unbound.values()
    waiting = [pod.key for pod in pods if any(_suits(trial, spec, pod) for spec in growable)]
    return waiting + (trial.batch.starved(but) if trial.batch else [])


def _suits(trial, spec, pod):
    if (app := trial.app_of(pod)) is None or app.rule in ("claims", "gang", "consumer"):
        return False
    if app.rule == "devices":
        views, is_given = trial.batch.views, spec in trial.given.values()
        return is_given and bool(views.new_host(spec.name).places(views.need_of(pod)))
    if app.rule == "spread":
        truth = trial.api.truth
        zones = {name: trial.specs[trial.group_of(node)].zone for name, node in truth.nodes.items()}
        counts = dict.fromkeys([spec.zone, *zones.values()], 0)
        for other in truth.pods.values():
            if other.node in truth.nodes and other.traits.owner_name == app.name and other.deleted is None:
                counts[zones[other.node]] += 1
        if counts[spec.zone] > min(counts.values()):
            return False
    return app.cpu < spec.cpu and app.selects(spec)
