"""Objects of `resource.k8s.io/v1` as the API server would serve them."""

import msgspec

from autoscaler.cluster.devices.wire import SliceSpec
from autoscaler.scheduling.simulation import TemplateNode
from tests.scheduling import manifests as m

DRIVER = "gpu.example.com"
_TYPES = {str: "string", int: "int", bool: "bool"}


def attribute(name):
    return f'device.attributes["{DRIVER}"].{name}'


def _selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", *, created=0, **spec):
    spec = {"selectors": _selectors([f'device.driver == "{DRIVER}"']), **spec}
    return m.thing("DeviceClass", name, {"creationTimestamp": m.timestamp(created)}, spec=spec)


def device(name, attributes=None, **fields):
    typed = {key: {_TYPES[type(value)]: value} for key, value in (attributes or {}).items()}
    return {"name": name, "attributes": typed, **fields}


def gpus(number, attributes=None, **fields):
    return [device(f"gpu-{index}", attributes, **fields) for index in range(number)]


def amounts(**values):
    return {name: {"value": str(value)} for name, value in values.items()}


def resource_slice(pool, devices, *, name="", generation=1, of=1, driver=DRIVER, **spec):
    """Of the node that is named like the pool, unless `spec` says where it is."""
    if not spec.keys() & {"nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"}:
        spec["nodeName"] = pool
    about = {"name": pool, "generation": generation, "resourceSliceCount": of}
    return m.thing(
        "ResourceSlice", name or pool, spec={"driver": driver, "pool": about, "devices": devices, **spec}
    )


def node(name, devices, **fields):
    return [m.node(name, **fields), resource_slice(name, devices)]


def template_node(devices, name="to-come"):
    spec = msgspec.convert(resource_slice(name, devices)["spec"], SliceSpec)
    return TemplateNode(m.snapshot_of([m.node(name)]).nodes[name], slices=[spec])


def exactly(count=1, *selectors, of="gpu", **fields):
    number = {"allocationMode": "All"} if count == "all" else {"count": count}
    return {"deviceClassName": of, "selectors": _selectors(selectors), **number, **fields}


def asking(*requests, constraints=()):
    """A claim's spec. A list among the requests is a `firstAvailable`. They are named r0, r1 and so on."""
    named = [
        {"name": f"r{index}", "firstAvailable": [{"name": f"a{i}", **each} for i, each in enumerate(request)]}
        if isinstance(request, list)
        else {"name": f"r{index}", "exactly": request}
        for index, request in enumerate(requests)
    ]
    return {"devices": {"requests": named, "constraints": list(constraints)}}


def template(spec=None, name="gpu"):
    spec = {"spec": spec or asking(exactly())}
    return m.thing("ResourceClaimTemplate", name, {"namespace": "default"}, spec=spec)


def claim(name, spec=None, *, has=None, on="", pods=(), owner="", **result):
    """`has` names the devices that it is allocated, of the node `on` unless `result` names a pool."""
    owners = [{"kind": "Pod", "name": owner, "uid": owner, "controller": True}] if owner else []
    status = {"reservedFor": [{"resource": "pods", "name": pod, "uid": pod} for pod in pods]}
    if has is not None:
        results = [{"driver": DRIVER, "pool": on, "device": each, **result} for each in has]
        here = {"nodeSelectorTerms": [{"matchFields": [m.expression("metadata.name", "In", on)]}]}
        status["allocation"] = {"devices": {"results": results}, "nodeSelector": here if on else None}
    meta = {"namespace": "default", "ownerReferences": owners}
    return m.thing("ResourceClaim", name, meta, spec=spec or asking(exactly()), status=status)


def from_templates(*names):
    return [{"name": f"c{index}", "resourceClaimTemplateName": name} for index, name in enumerate(names)]


def naming(*claims):
    return [{"name": name, "resourceClaimName": name} for name in claims]


def pod(name="new", *templates, **fields):
    return m.pod(name, resourceClaims=from_templates(*templates or ["gpu"]), **fields)


def running(name, on, *devices, result=None, **fields):
    """A pod of the template `gpu`, and its claim."""
    status = {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": f"{name}-c0"}]}
    made = claim(f"{name}-c0", has=devices, on=on, pods=[name], owner=name, **result or {})
    return [pod(name, on=on, status=status, **fields), made]
