"""Claimed devices as further resources of the bound."""

from collections.abc import Iterator, Sequence

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.scheduling.devices.amounts import UNLIMITED, device_amounts
from autoscaler.scheduling.devices.budget import NoVerdict
from autoscaler.scheduling.devices.needs import DeviceNeeds, Need, check
from autoscaler.scheduling.simulation import Simulation

# Only the scarcest measures of devices are kept, since each adds rows and columns to the linear program.
_MOST_MEASURES = 8


def claimed_devices(
    sim: Simulation, sets: Sequence[Sequence[tuple[Pod, int]]], rows: Sequence[int]
) -> tuple[Ints, Ints]:
    """By measure, the least that each set of pods takes, and the most that each row has for them all.

    Each pod comes with the row that it is on, which is one of `rows`. It uses the simulation up.
    """
    claims = list(_claims(sim, sets)) if sim.devices.exist else []
    if not claims:
        return np.zeros((len(sets), 0), np.int64), np.zeros((len(rows), 0), np.int64)
    for pod, _ in (each for pods in sets for each in pods if each[0].node):
        sim.devices.unplace(pod)
    templates = {row: template for template, row in sim.template_nodes.items()}
    hosts = np.array([sim.add_nodes(templates[r], 1)[0] if r in templates else r for r in rows], np.int64)
    distinct = list(dict.fromkeys(needs for needs, _, _ in claims))
    sizes, room = device_amounts(sim.devices, distinct, hosts)
    size_of = dict(zip(distinct, sizes, strict=True))

    # A sliver of a machine with unlimited room would hold everything, so each has only what could go there.
    fitting = (np.outer(sim.devices.room(each, hosts), size) for each, size in size_of.items() if size.any())
    room = np.where(room < UNLIMITED, room, sum(fitting))

    taken, held = np.zeros((len(sets), room.shape[1])), np.zeros_like(room)
    index = {row: number for number, row in enumerate(rows)}
    for needs, number, row in claims:
        taken[number] += size_of[needs]
        held[index[row]] += size_of[needs]
    room = np.maximum(room, held)  # a claim may stay where it is, as on a device that has been tainted
    scarcest = np.argsort(-taken.sum(axis=0) / np.maximum(room.sum(axis=0), 1))[:_MOST_MEASURES]
    return taken[:, scarcest].astype(np.int64), room[:, scarcest].astype(np.int64)


def _claims(
    sim: Simulation, sets: Sequence[Sequence[tuple[Pod, int]]]
) -> Iterator[tuple[DeviceNeeds, int, int]]:
    """Each claim that only these pods have, once, with the number of a pod's set and with its row."""
    known = dict(sim.snapshot.devices.claims)
    keys = {pod.key for pods in sets for pod, _ in pods}
    for number, pods in enumerate(sets):
        for pod, row in (each for each in pods if each[0].device_claims):
            if pod.node:
                own = (
                    known.pop(each.claim or "", None) for each in pod.device_claims if not each.is_extended
                )
                specs = [
                    claim.spec for claim in own if claim and claim.allocation and claim.consumers <= keys
                ]
            else:
                specs = [need.spec for need in sim.devices.needs(pod).claims if not need.shared]
            for spec in specs:
                try:
                    check(spec, sim.snapshot)
                except NoVerdict:
                    continue
                yield DeviceNeeds(pod.namespace, (Need(spec),)), number, row
