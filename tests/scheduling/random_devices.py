"""Seeded random clusters with devices, all of whose objects the API server of Kubernetes 1.34 accepts.

They keep clear of what 1.34 does otherwise than 1.36, which we follow:

- It takes pools and slices in no set order. So an `ordered` cluster gives a node one slice of each driver,
  and `All` is under a constraint only with `sharing`, which has one slice of GPUs.
- It allocates from an incomplete pool. So no class selects ours, and only `All` minds it.
- It allocates devices for an extended resource that a node's plugin serves, if the pod has claims too.
- It confuses the alternatives of a request when `All` is not the first.
- With consumable capacity on, it checks a request's nth device against the nth device of the slice, and
  crashes if there is none. So with `sharing` a slice's devices are of one size, and a request for several
  draws on one slice.
- It tries a request's devices in every order, and so loses a tainted partition's counters more often. So
  where partitions have taints, a request is for one of them or for all.
"""

import random

from autoscaler.cluster.keys import HOSTNAME
from tests.scheduling import manifests as m
from tests.scheduling.random_slices import (
    EXTENDED,
    GPU,
    LINK,
    MIG,
    NIC,
    PROFILES,
    ROOT,
    ZONES,
    Dice,
    RandomSlices,
    device_classes,
    selectors,
)

OF_GPUS = (
    f"device.attributes['{GPU}'].model == 'a100'",
    f"device.attributes['{GPU}'].model.matches('^[ah]100$')",
    f"!device.attributes['{GPU}'].fast",
    f"device.attributes['{GPU}'].firmware.compareTo(semver('1.10.0')) >= 0",
    f"device.attributes['{GPU}'].?numa.orValue(0) == 0",
    f"device.capacity['{GPU}'].memory.isGreaterThan(quantity('40G'))",
    "has(device.attributes['resource.kubernetes.io'].pcieRoot)",
)
FAILING = f"device.attributes['{GPU}'].colour == 'red'"
TOLERATIONS = (
    {"operator": "Exists"},
    {"key": "hot", "operator": "Exists"},
    {"key": "worn", "operator": "Equal", "value": "1"},
    {"operator": "Exists", "effect": "NoSchedule"},
)
DEFAULT = {"namespace": "default"}


def random_devices(seed, *, sharing=False, ordered=False, nodes=5, pending=40):
    """With `ordered`, each pending pod is gated, may be bound, and names its node."""
    return RandomDevices(random.Random(seed), sharing=sharing, ordered=ordered).objects(nodes, pending)


class RandomDevices(Dice):
    def objects(self, nodes, pending):
        rng = self.rng
        self.zones = {f"node-{index}": rng.choice(ZONES) for index in range(nodes)}
        slices = RandomSlices(rng, sharing=self.sharing, ordered=self.ordered).of(self.zones)
        self.made, self.shared, self.has_plugins = [], [], self.chance(0.5)
        self.taints_partitions = self.chance(0.5)
        for each in slices:
            if self.taints_partitions and each["spec"]["driver"] == MIG:
                each["spec"]["devices"] = [device | self._taints() for device in each["spec"]["devices"]]
            self._occupy(each["spec"])
        for index in range(3):
            self.shared.append(self._claim(f"shared-{index}", self._wanted()))
        for index in range(pending):
            self._pending(f"pending-{index:03}")
        admin = m.thing("Namespace", "default", {"labels": {"resource.kubernetes.io/admin-access": "true"}})
        return [admin, *map(self._node, self.zones), *device_classes(), *slices, *self.made]

    def _node(self, name):
        offers = {"pods": "110"} | self.sometimes(0.4 * self.has_plugins, {EXTENDED: "2"})
        return m.node(name, zone=self.zones[name], offers=offers)

    def _claim(self, name, devices, meta=None, **fields):
        self.made.append(
            m.thing("ResourceClaim", name, DEFAULT | (meta or {}), spec={"devices": devices}, **fields)
        )
        return name

    def _occupy(self, spec):
        """Give some of a slice's devices to running pods: one partition at most, so the counters hold."""
        if spec["pool"]["generation"] == 1 or spec["driver"] not in (GPU, MIG, NIC, LINK):
            return
        devices = spec["devices"][1:2] if spec["driver"] == MIG else spec["devices"]
        for device in devices:
            if self.chance(0.15 if spec["driver"] in (GPU, NIC) else 0.4):
                self._running(spec, device)

    def _running(self, spec, device):
        name, reach = f"running-{len(self.made)}", device if spec.get("perDeviceNodeSelection") else spec
        node, selector = reach.get("nodeName"), reach.get("nodeSelector")
        if node:
            selector = {"nodeSelectorTerms": [{"matchFields": [m.expression("metadata.name", "In", node)]}]}
        elif selector:
            zone = selector["nodeSelectorTerms"][0]["matchExpressions"][0]["values"][0]
            node = next((each for each in self.zones if self.zones[each] == zone), None)
        else:
            node = next(iter(self.zones))
        if node is None:
            return
        admin = self.sometimes(0.25, {"adminAccess": True})
        result = {"request": "r0", "driver": spec["driver"], "pool": spec["pool"]["name"], **admin}
        result["device"] = device["name"]
        if device.get("allowMultipleAllocations"):
            result["shareID"] = f"00000000-0000-4000-8000-{len(self.made):012}"
            result["consumedCapacity"] = {
                key: "4G" if key == "bandwidth" else "3" for key in device["capacity"]
            }
        status = {
            "allocation": {"devices": {"results": [result]}, "nodeSelector": selector},
            "reservedFor": [{"resource": "pods", "name": name, "uid": name}],
        }
        request = {"name": "r0", "exactly": {"deviceClassName": spec["driver"].partition(".")[0], **admin}}
        self.shared.append(self._claim(name, {"requests": [request]}, status=status))
        self.made.append(m.pod(name, on=node, resourceClaims=[{"name": "c", "resourceClaimName": name}]))

    def _pending(self, name):
        rng = self.rng
        pod = m.pod(name, resourceClaims=[], status={"resourceClaimStatuses": []})
        if extended := self.chance(0.12):
            amounts = [{EXTENDED: rng.choice("112")} for _ in range(rng.choice([1, 1, 2]))]
            pod["spec"]["containers"] = [
                m.container(name=f"c{index}", resources={"limits": each})
                for index, each in enumerate(amounts)
            ]
        named = rng.sample(self.shared, 2)
        for index in range(int(self.chance(0.5 * (not self.has_plugins))) if extended else self._few(most=2)):
            if self.chance(0.2):
                pod["spec"]["resourceClaims"].append({"name": f"c{index}", "resourceClaimName": named[index]})
            else:
                self._from_template(pod, f"c{index}")
        if self.ordered:
            pod["metadata"]["labels"]["may-bind"] = "yes"
            pod["spec"]["nodeSelector"] = {HOSTNAME: rng.choice(list(self.zones))}
            pod["spec"]["schedulingGates"] = [{"name": "example.com/turn"}]
        self.made.append(pod)

    def _from_template(self, pod, entry):
        """A template, and the claim that the controller would make of it."""
        owner, wanted = pod["metadata"]["name"], self._wanted()
        name = f"{owner}-{entry}"
        self.made.append(m.thing("ResourceClaimTemplate", name, DEFAULT, spec={"spec": {"devices": wanted}}))
        reference = {"apiVersion": "v1", "kind": "Pod", "name": owner, "uid": owner, "controller": True}
        annotations = {"resource.kubernetes.io/pod-claim-name": entry}
        self._claim(f"{name}-x", wanted, {"ownerReferences": [reference], "annotations": annotations})
        pod["spec"]["resourceClaims"].append({"name": entry, "resourceClaimTemplateName": name})
        pod["status"]["resourceClaimStatuses"].append({"name": entry, "resourceClaimName": f"{name}-x"})

    def _wanted(self):
        rng = self.rng
        if self.sharing and self.chance(0.1):
            requests = [{"name": f"r{index}", "exactly": self._link()} for index in range(2)]
            return {"requests": requests, "constraints": [{"distinctAttribute": f"{LINK}/port"}]}
        if self.sharing and not self.ordered and self.chance(0.15):
            return self._all_alike()
        if self.chance(0.08):
            requests = [{"name": f"r{index}", "exactly": self._partition()} for index in range(2)]
            return {"requests": requests, "constraints": [{"matchAttribute": f"{MIG}/parent"}]}
        requests = [self._request(f"r{index}") for index in range(self._few())]
        names = [request["name"] for request in requests]
        names += [f"{r['name']}/{each['name']}" for r in requests for each in r.get("firstAvailable", ())]
        constraint = {"matchAttribute": rng.choice([ROOT, ROOT, f"{GPU}/numa", f"{GPU}/firmware"])}
        constraint |= self.sometimes(0.5, {"requests": rng.sample(names, min(2, len(names)))})
        may_constrain = "'All'" not in str(requests) or (self.sharing and not self.ordered)
        return {"requests": requests} | self.sometimes(0.3 * may_constrain, {"constraints": [constraint]})

    def _all_alike(self):
        """All GPUs under a constraint, or else one; at times after another request has had its own."""
        one = {"deviceClassName": "gpu"}
        options = [{"name": "all", "allocationMode": "All", **one}, {"name": "one", **one}]
        first = {"name": "r0", "exactly": one | {"selectors": selectors(self.rng.choice(OF_GPUS))}}
        requests = [first] * self.chance(0.6) + [{"name": "r1", "firstAvailable": options}]
        attribute = self.rng.choice([ROOT, f"{GPU}/fast", f"{GPU}/model"])
        constraint = {"matchAttribute": attribute} | self.sometimes(0.5, {"requests": ["r1"]})
        return {"requests": requests, "constraints": [constraint]}

    def _few(self, most=3):
        """Small requests make long sequences."""
        return self.rng.choices(range(1, most + 1), ([12, 2, 0] if self.ordered else [5, 2, 1])[:most])[0]

    def _request(self, name):
        if self.chance(0.25):
            options = [self._devices(may_take_all=index == 0) for index in range(self.rng.randint(2, 3))]
            return {
                "name": name,
                "firstAvailable": [{"name": f"o{n}", **each} for n, each in enumerate(options)],
            }
        return {"name": name, "exactly": self._devices() | self.sometimes(0.08, {"adminAccess": True})}

    def _devices(self, *, may_take_all=True):
        rng = self.rng
        kinds = [self._gpu] * 5 + [self._partition] * 2 + [self._nic] * 2 + [self._link] * 7 * self.sharing
        made = rng.choice(kinds)() | self.sometimes(0.3, {"tolerations": [rng.choice(TOLERATIONS)]})
        if self.sharing and made["deviceClassName"] in ("nic", "link"):
            return made
        if may_take_all and self.chance(0.12):
            return made | {"allocationMode": "All"}
        is_single = self.taints_partitions and made["deviceClassName"] == "mig"
        return made | {"count": 1 if is_single else self._few()}

    def _gpu(self):
        rng = self.rng
        made = {"deviceClassName": rng.choices(["gpu", "fast-gpu", "missing"], [40, 8, 1])[0]}
        made |= self.sometimes(0.5, {"selectors": selectors(*rng.sample(OF_GPUS, rng.choice([1, 1, 2])))})
        made |= self.sometimes(0.02 * (not self.ordered), {"selectors": selectors(FAILING)})
        return made | self.sometimes(0.4 * self.sharing, {"capacity": {"requests": {"memory": "40Gi"}}})

    def _partition(self):
        profiles = self.rng.sample(sorted(PROFILES), self.rng.randint(1, 4))
        return {
            "deviceClassName": "mig",
            "selectors": selectors(f"device.attributes['{MIG}'].profile in {profiles}"),
        }

    def _nic(self):
        return {"deviceClassName": "nic"}

    def _link(self):
        amounts = self.sometimes(0.8, {"bandwidth": self.rng.choice(["500M", "1G", "3G", "4500M", "7G"])})
        amounts |= self.sometimes(0.15, {"queues": "2"})
        return {"deviceClassName": "link"} | ({"capacity": {"requests": amounts}} if amounts else {})
