"""Reads a scenario file, and the files that it includes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from autoscaler.cluster import dumps
from autoscaler.cluster.devices.kinds import DEVICE_KINDS
from autoscaler.cluster.yaml_documents import TOO_DEEP, yaml_documents
from autoscaler.planning.reasons import count
from autoscaler.planning.settings import Config, Settings
from autoscaler.sandbox.history.default_groups import default_groups, describe
from autoscaler.sandbox.inheritance import Inheritance
from autoscaler.sandbox.scenario import schema as file
from autoscaler.sandbox.scenario.faults import fault_events
from autoscaler.sandbox.scenario.groups import group_spec
from autoscaler.sandbox.scenario.model import Chapter, Event, Put, Scenario
from autoscaler.sandbox.scenario.omissions import missing_flags
from autoscaler.sandbox.scenario.replay import Replay
from autoscaler.sandbox.scenario.schema import seconds
from autoscaler.sandbox.scenario.workloads import Timeline
from nodegroups import BadConfiguration
from nodegroups._yaml_file import MAX_CHARACTERS, read_sections, reading
from nodegroups.testing import GroupSpec, MachineType

_BOOT_TIME = 90
_USUAL_RIVAL = {"name": "price and consolidation", "flags": ["--expander=price", "--consolidation-enabled"]}


SettingsReader = Callable[[Sequence[str], Config | Path | None], tuple[Settings, Mapping[str, str]]]
"""Reads flags and a config, or its file. It gives the settings, and why `run` would refuse each flag that it
would, or raises `BadConfiguration`. The command line supplies it, as the flags are defined there."""


class Contender(NamedTuple):
    """One of the sets of settings that a scenario is played with."""

    name: str
    flags: Sequence[str]
    settings: Settings


def read_scenario(
    path: Path, read_settings: SettingsReader, flags: Sequence[str] = (), outranking: Mapping[str, Any] = {}
) -> tuple[Scenario, list[Contender]]:
    """From a scenario file, or from a history alone.

    `flags` come after those of each set of settings. `outranking` has a `duration`, and keys of `history`.
    """
    if path.suffix.lower() in (".csv", ".tsv"):
        sets, flags = _sets_for_a_history(flags)
        alone = {"version": 1, "history": {"file": f"./{path.name}"}, "settings": sets}
        try:
            return _build(path, _sections(alone, outranking), [], read_settings, flags)
        except ValueError as error:
            raise BadConfiguration(f"{path}: {error}") from None
    with reading(path, str(path)) as text:
        try:
            given, included = _parse(text, path, outranking)
        except RecursionError:
            raise ValueError(TOO_DEEP) from None
        return _build(path, given, included, read_settings, flags)


def _sets_for_a_history(flags: Sequence[str]) -> tuple[list[Mapping[str, Any]], list[str]]:
    """The defaults beside each `--optimize`, or else beside the usual rival; and the flags that all share."""
    rivals, shared, words = {}, [], iter(flags)
    for word in words:
        name, equals, goal = word.partition("=")
        if name == "--optimize":
            flag = f"{name}={goal if equals else next(words, '')}"
            rivals[flag] = {"name": flag, "flags": [flag]}
        else:
            shared.append(word)
    return [{"name": "default rules"}, *(rivals.values() or [_USUAL_RIVAL])], shared


def _build(
    path: Path,
    given: file.ScenarioFile,
    included: Sequence[dumps.Manifest],
    read_settings: SettingsReader,
    flags: Sequence[str],
) -> tuple[Scenario, list[Contender]]:
    notes: list[str] = []
    entries = given.settings or [file.NamedSettings(name="default")]
    groups = {group.name: _group(group) for group in given.groups}
    dump = dumps.read_manifests([_beside(path.parent, given.start.dump)]) if given.start else []
    duration, starts_at = seconds(given.duration or 0), seconds(given.starts_at)
    inherited = replay = None
    if isinstance(given.history, file.History):
        replay = Replay(_beside(path.parent, given.history.file), given.history, duration or None)
        duration, dump = replay.window.duration, replay.take_pods_from(dump)
        if given.starts_at == 0:  # as when it is left out, unlike `0h`
            starts_at = replay.window.time_of_day or 0
        if not (groups or given.start):
            groups = {each.name: each for each in default_groups(replay.window.pods, _BOOT_TIME)}
            notes.append(describe(list(groups.values())))
    first = replay.default_flags([(*entry.flags, *flags) for entry in entries]) if replay else []
    entries = [msgspec.structs.replace(entry, flags=(*first, *entry.flags)) for entry in entries]
    contenders = [_contender(entry, path.parent, read_settings, flags, notes) for entry in entries]
    if given.start:
        inherited = Inheritance(dump, [entry.name for entry in given.start.groups])
        notes += (f"{warning}. It is left out." for warning in inherited.unreadable)
        groups |= _inferred(given.start, inherited, groups, notes)
    timeline = Timeline(given, duration, str(path), included, dump, inherited)
    notes += missing_flags(
        {each.kind for each in (*included, *dump)},
        any(job.provisioning_class for job in given.jobs),
        {each.name: each.settings for each in contenders},
    )
    events: list[tuple[float, Event]] = [(seconds(c.at), Chapter(c.story)) for c in given.chapters]
    events += (
        event for n, fault in enumerate(given.faults) for event in _fault(fault, f"faults[{n}]", groups)
    )
    replayed, warm_up = (list(replay.events()), replay.warm_up) if replay else ([], 0)
    events += ((at or -warm_up, Put(manifest)) for at, manifest in timeline.changes)
    scenario = Scenario(
        name=given.name or path.stem,
        duration=duration,
        starts_at=starts_at,
        warm_up=warm_up,
        seed=given.seed,
        node_ready_time=seconds(given.node_ready_time),
        pod_start_time=seconds(given.pod_start_time),
        pod_shutdown_time=seconds(given.pod_shutdown_time),
        groups=groups,
        machine_types=[MachineType(**msgspec.structs.asdict(each)) for each in given.machine_types],
        inheritance=inherited,
        events=sorted([*events, *replayed], key=lambda event: event[0]),
        notes=[*(replay.notes if replay else ()), *notes, *timeline.notes, *_too_late(given, duration)],
    )
    return scenario, contenders


def _parse(
    text: str, path: Path, outranking: Mapping[str, Any]
) -> tuple[file.ScenarioFile, list[dumps.Manifest]]:
    """Documents that have a `kind` are manifests, as if included."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"it is over {MAX_CHARACTERS // 1024} KiB. Move its manifests to files of their own."
        )
    own, included = [], []
    for number, document in enumerate(yaml_documents(text), 1):
        if isinstance(document, dict) and "kind" in document and "version" not in document:
            included += _inline(document, path, f"document {number}")
        elif document is not None:
            own.append(document)
    if len(own) != 1:
        raise ValueError(
            f"it has {count(len(own), 'scenario')}. Write one, with version, duration and groups."
        )
    if isinstance(own[0], dict) and own[0].get("version") != 1:
        raise ValueError("version is missing or unknown. This release reads `version: 1`, with no quotes.")
    given = _sections(own[0], outranking)
    for number, entry in enumerate(given.manifests):
        if isinstance(entry, str):
            included += dumps.read_manifests([_beside(path.parent, entry)])
        else:
            included += _inline(entry, path, f"manifests[{number}]")
    return given, included


def _sections(document: Any, outranking: Mapping[str, Any]) -> file.ScenarioFile:
    if isinstance(document, dict):
        document, keys = dict(document), dict(outranking)
        if "duration" in keys:
            document["duration"] = keys.pop("duration")
        if isinstance(history := document.get("history"), str):
            history = document["history"] = {"file": history}
        if keys and not isinstance(history, dict):
            raise ValueError(
                f"it has no history, so --{min(keys).removesuffix('s')} does not apply. Leave it out."
            )
        for key, value in keys.items():
            own = document["history"].get(key)
            document["history"] = document["history"] | {
                key: own | value if isinstance(own, dict) and isinstance(value, dict) else value
            }
    return read_sections(document, file.ScenarioFile, "")


def _beside(folder: Path, name: str) -> Path:
    return folder / Path(name).expanduser()


def _inline(body: dict[str, Any], path: Path, place: str) -> list[dumps.Manifest]:
    try:
        text = msgspec.json.encode(body).decode()
    except TypeError:
        raise ValueError(f"{place}: one of its keys is not text. Put it in quotes.") from None
    return [replace(each, place=place) for each in dumps.parse_manifests(text, str(path))]


def _contender(
    entry: file.NamedSettings,
    folder: Path,
    read_settings: SettingsReader,
    more: Sequence[str],
    notes: list[str],
) -> Contender:
    flags = [*entry.flags, *more]
    config = _beside(folder, entry.config) if isinstance(entry.config, str) else entry.config
    try:
        settings, refused = read_settings(flags, config)
    except BadConfiguration as error:
        raise ValueError(f"settings {entry.name}: {error}") from None
    notes += (f"{entry.name}: `run` would refuse --{name}: {why}." for name, why in refused.items())
    if settings.loop.scan_interval < 1:
        raise ValueError(f"settings {entry.name}: --scan-interval is too short to simulate. Use 1s or more.")
    return Contender(entry.name, flags, settings)


def _group(group: file.Group) -> GroupSpec:
    try:
        return group_spec(group)
    except ValueError as error:
        raise ValueError(f"group {group.name}: {error}") from None


def _of_other_managers(inherited: Inheritance) -> list[str]:
    left = [
        f"Nobody scales the {count(nodes, 'node')} of {manager}, which no cost counts. "
        "To play those as groups, name their pools in start.groups."
        for manager, nodes in inherited.left_alone.items()
    ]
    return left + [
        f"The nodes of {manager} are played as groups, of only the types that they have."
        for manager in inherited.taken_over
    ]


def _inferred(
    start: file.Start, inherited: Inheritance, taken: Mapping[str, GroupSpec], notes: list[str]
) -> dict[str, GroupSpec]:
    if not (pools := inherited.pools) and not taken:
        raise ValueError(f"start: {start.dump} has no worker nodes. Dump the nodes too, or list groups.")
    if clash := sorted(pools.keys() & taken.keys()):
        raise ValueError(f"group {clash[0]} is in the dump too. Move it to start.groups, or rename it.")
    groups = {
        name: GroupSpec(name, max_size=max(2 * len(pool.nodes), 10), boot_time=_BOOT_TIME)
        for name, pool in pools.items()
    }
    for entry in reversed(start.groups):
        if not (names := [name for name, pool in pools.items() if pool.is_named(entry.name)]):
            raise ValueError(
                f"start.groups: no group is named {entry.name!r}. The dump has {', '.join(pools)}."
            )
        values = {k: v for k, v in msgspec.structs.asdict(entry).items() if v is not None and k != "name"}
        if entry.boot_time is not None:
            values["boot_time"] = seconds(entry.boot_time)
        groups |= {name: replace(groups[name], **values) for name in names}
    for name, spec in groups.items():
        if spec.min_size > spec.max_size:
            raise ValueError(
                f"start.groups: {name} has a minSize above its maxSize of {spec.max_size}. Raise maxSize."
            )
    notes.append(
        f"The dump's labels give {count(len(groups), 'group')}, "
        f"and leave {count(inherited.unmanaged, 'node')} "
        "in none. Unless start.groups says otherwise, each may have 0 to twice its nodes, or to 10, "
        f"and boots in {_BOOT_TIME}s."
    )
    notes += _of_other_managers(inherited)
    if missing := sorted({"DaemonSet", "Pod", "PodDisruptionBudget"} - inherited.kinds):
        notes.append(f"The dump has no {' and no '.join(missing)}, so none is assumed.")
    if gangs := inherited.missing_gangs:
        notes.append(
            f"The dump lacks {count(len(gangs), 'gang')} that its pods name, such as {gangs[0]}, "
            "so no member is scheduled."
        )
    if inherited.has_claims and (missing := sorted({kind.name for kind in DEVICE_KINDS} - inherited.kinds)):
        notes.append(
            f"The dump has no {' and no '.join(missing)}, "
            "so a pod whose resource claim depends on one can neither move nor get a new node."
        )
    return groups


def _fault(fault: file.Fault, place: str, groups: Mapping[str, GroupSpec]) -> list[tuple[float, Event]]:
    try:
        return list(fault_events(fault, groups))
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _too_late(given: file.ScenarioFile, duration: float) -> list[str]:
    """A time of day is easily mistaken for a time from the start."""
    firsts = [
        *((f"workload {each.name}", each.points[0][0]) for each in given.workloads),
        *((f"job {each.name}", seconds(each.at)) for each in given.jobs),
        *((f"fault {each.kind}", seconds(each.at)) for each in given.faults),
    ]
    return [f"The scenario ends before {what} begins." for what, at in firsts if at >= duration]
