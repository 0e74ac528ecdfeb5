"""The list of a zone's reservations, with how much of each is in use."""

from collections import Counter

from providers._common.merge_patch import merged
from providers.gcp.mock._catalog import Json
from providers.gcp.mock._project import MockProject


def list_reservations(project: MockProject, zone: str) -> list[Json]:
    """VMs fill them in order, and count beside any `inUseCount` that the scene has set."""
    unplaced: Counter[tuple[str, str]] = Counter()
    for group_id, manager in project.managers.items():
        properties = project.templates[manager.templates[-1]]
        affinity = properties.get("reservationAffinity", {})
        is_apart = (
            project.groups[group_id].spec.spot or affinity.get("consumeReservationType") == "NO_RESERVATION"
        )
        if list(manager.zones) == [zone] and not is_apart:
            named = "".join(affinity.get("values", []))
            unplaced[properties["machineType"], named] += len(project.machines(group_id))
    shown = []
    for each in project.reservations[zone]:
        counts = each["specificReservation"]
        named = each["name"] if each.get("specificReservationRequired") else ""
        key, others = (
            (counts["instanceProperties"]["machineType"], named),
            int(counts.get("inUseCount", 0)),
        )
        used = min(unplaced[key], int(counts["count"]) - others)
        unplaced[key] -= used
        shown.append(merged(each, {"specificReservation": {"inUseCount": str(others + used)}}))
    return shown
