"""A scenario's short forms, as the manifests that they stand for. A mistake raises ValueError."""

import json
from collections.abc import Collection, Iterator, Sequence

from autoscaler.cluster import dumps
from autoscaler.cluster.kinds import KINDS
from autoscaler.cluster.pod_group_refs import VOLCANO, VOLCANO_ANNOTATION
from autoscaler.control.ports import Manifest
from autoscaler.sandbox import manifests
from autoscaler.sandbox.kubelets import RUN_TIME
from autoscaler.sandbox.kueue import PROVISIONING_CLASS
from autoscaler.sandbox.scenario import schema as file
from autoscaler.sandbox.scenario.schema import seconds
from nodegroups import Declared

_GPU = "nvidia.com/gpu"


def written_out(
    scenario: file.ScenarioFile, source: str, classes: Collection[str]
) -> Iterator[dumps.Manifest]:
    """So that one reader checks both forms. `classes` are the DeviceClasses that are given."""
    sections: list[tuple[str, str, Sequence[file.Pods]]] = [
        ("daemonSets", "DaemonSet", scenario.daemon_sets),
        ("workloads", "Deployment", scenario.workloads),
        ("jobs", "Job", scenario.jobs),
    ]
    drivers, known = _drivers(scenario.groups), set(classes)
    for section, kind, entries in sections:
        for number, entry in enumerate(entries):
            place = f"{section}[{number}]"
            if kind == "DaemonSet" and not entry.sized:
                raise ValueError(f"{place}: it has no size. Give its cpu or memory.")
            bodies = list(_objects(kind, entry)) if entry.sized else []
            if entry.devices and (name := entry.devices.device_class) not in known:
                if name not in drivers:
                    choices = ", ".join(sorted(known | drivers))
                    remedy = f"Use one of {choices}" if choices else f"Give a group `devices: driver={name}`"
                    raise ValueError(
                        f"{place}: there is no device class {name!r}. {remedy}, or include the DeviceClass."
                    )
                known.add(name)
                bodies.append(_class_of_driver(name))
            for body in bodies:
                meta = body["metadata"]
                namespace = meta.get("namespace", "")
                yield dumps.Manifest(source, place, body["kind"], "", namespace, meta["name"], body)


def job_run(job: file.Job, key: str, template: Manifest, pods: int, parallelism: int) -> Iterator[Manifest]:
    """One run of a job, as the Job with this key, and its PodGroup if it is a gang."""
    namespace, _, name = key.partition("/")
    notes = template["metadata"]["annotations"] | {RUN_TIME: str(seconds(job.run_time))}
    if job.gang:
        notes[VOLCANO_ANNOTATION] = name
        group = manifests.api_object("PodGroup", name, {"minMember": parallelism}, namespace)
        group["metadata"]["ownerReferences"] = [{"kind": "Job", "name": name, "controller": True}]
        yield group | {"apiVersion": KINDS[VOLCANO].api_version}
    spec = {
        "parallelism": parallelism,
        "completions": pods,
        "template": template | {"metadata": template["metadata"] | {"annotations": notes}},
    }
    manifest = manifests.api_object("Job", name, spec, namespace)
    if job.provisioning_class:
        class_name = f"{job.provisioning_class}.autoscaling.x-k8s.io"
        manifest["metadata"]["annotations"] = notes | {PROVISIONING_CLASS: class_name}
        spec["suspend"] = True
    yield manifest


def _objects(kind: str, entry: file.Pods) -> Iterator[Manifest]:
    template = manifests.pod_template(entry.name, str(entry.cpu or 0), entry.memory or "0")
    template["metadata"]["annotations"] = entry.annotations
    spec = template["spec"]
    if entry.gpus:
        spec["containers"][0]["resources"]["requests"][_GPU] = entry.gpus
    if entry.gpus or entry.devices or kind == "DaemonSet":
        is_for_gpus = entry.gpus or kind != "DaemonSet"
        spec["tolerations"] = [{"key": _GPU if is_for_gpus else "", "operator": "Exists"}]
    if devices := entry.devices:
        name = f"{kind.lower()}-{entry.name}"
        spec["resourceClaims"] = [{"name": "devices", "resourceClaimTemplateName": name}]
        exactly: Manifest = {"deviceClassName": devices.device_class, "count": devices.count}
        if devices.selector:
            exactly["selectors"] = [{"cel": {"expression": devices.selector}}]
        claim = {"devices": {"requests": [{"name": "devices", "exactly": exactly}]}}
        yield manifests.api_object("ResourceClaimTemplate", name, {"spec": claim})
    spec |= entry.spec
    yield manifests.api_object(kind, entry.name, {"template": template})


def _drivers(groups: Sequence[file.Group]) -> set[str]:
    found = set()
    for group in groups:
        (declared := Declared()).add_devices(group.devices, source="devices")
        found |= {pool.driver for pool in declared.devices}
    return found


def _class_of_driver(driver: str) -> Manifest:
    selector = {"cel": {"expression": f"device.driver == {json.dumps(driver)}"}}
    return {"kind": "DeviceClass", "metadata": {"name": driver}, "spec": {"selectors": [selector]}}
