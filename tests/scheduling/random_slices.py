"""Seeded random ResourceSlices, and the DeviceClasses that select from them. See random_devices.py."""

from autoscaler.cluster.keys import ZONE
from tests.scheduling import manifests as m

GPU, MIG, NIC, LINK = (f"{name}.example.com" for name in ("gpu", "mig", "nic", "link"))
ROOT = "resource.kubernetes.io/pcieRoot"
EXTENDED = "example.com/gpu"
ZONES = ("a", "b")
PROFILES = {"whole": (0, 1, 2, 3), "left": (0, 1), "right": (2, 3), "first": (0,), "last": (3,)}
POLICIES = (
    None,
    {"default": "1G", "validRange": {"min": "1G"}},
    {"default": "2G", "validRange": {"min": "2G", "max": "6G", "step": "2G"}},
    {"default": "1G", "validValues": ["1G", "4G", "5G"]},
)


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_classes():
    def of(name, driver, *more, **spec):
        chosen = selectors(f"device.driver == '{driver}'", *more)
        return m.thing("DeviceClass", name, spec={"selectors": chosen, **spec})

    return [
        of("gpu", GPU, extendedResourceName=EXTENDED),
        of("fast-gpu", GPU, f"device.attributes['{GPU}'].fast"),
        *(of(driver.partition(".")[0], driver) for driver in (MIG, NIC, LINK)),
    ]


def in_zone(zone):
    return m.any_of([m.expression(ZONE, "In", zone)])


class Dice:
    def __init__(self, rng, *, sharing, ordered):
        self.rng, self.sharing, self.ordered = rng, sharing, ordered

    def chance(self, probability):
        return self.rng.random() < probability

    def sometimes(self, probability, fields):
        return {name: value for name, value in fields.items() if self.chance(probability)}

    def _taints(self):
        rng = self.rng
        taint = {"key": rng.choice(["hot", "worn"]), "value": rng.choice("12")}
        return self.sometimes(0.15, {"taints": [taint | {"effect": rng.choice(["NoSchedule", "NoExecute"])}]})


class RandomSlices(Dice):
    def of(self, nodes):
        """`nodes` maps each name to its zone."""
        made = []
        for node in nodes:
            kinds = {self._gpus: 0.9, self._partitions: 0.6, self._links: 0.9 * self.sharing}
            kinds |= {self._local_nics: 0 if self.ordered else 0.4}
            made += [each for make, odds in kinds.items() if self.chance(odds) for each in make(node)]
        made += self._attached_nics(list(nodes))
        if not self.ordered and self.chance(0.3):
            spec = {"nodeName": self.rng.choice(list(nodes)), "devices": [{"name": "early"}]}
            made.append(_slice("other.example.com", "incomplete", 0, of=2, **spec))
        return made

    def _attributes(self, **more):
        rng = self.rng
        numa = {"int": rng.randrange(2)} if self.chance(0.9) else {"string": "0"}
        optional = {"numa": numa, ROOT: {"string": rng.choice(["pci0", "pci1"])}}
        return self.sometimes(0.85, optional) | more

    def _gpus(self, node):
        rng, sizes = self.rng, ["16Gi", "40Gi", "80G"]
        sizes = [rng.choice(sizes)] if self.sharing else sizes

        def gpu(index):
            attributes = self._attributes(
                model={"string": rng.choice(["a100", "a100", "h100", "l4"])},
                fast={"bool": self.chance(0.5)},
                firmware={"version": rng.choice(["1.9.0", "1.10.0", "1.10.0-rc.1"])},
            )
            capacity = {"memory": {"value": rng.choice(sizes)}}
            return {"name": f"gpu-{index}", "attributes": attributes, "capacity": capacity, **self._taints()}

        gpus = [gpu(index) for index in range(rng.randint(2, 6))]
        parts = [gpus] if self.ordered or self.sharing or self.chance(0.6) else [gpus[:1], gpus[1:]]
        for index, part in enumerate(parts):
            yield _slice(GPU, node, index, of=len(parts), nodeName=node, devices=part)
        if self.chance(0.4):
            outdated = [gpu(index) for index in range(4, 8)]
            yield _slice(
                GPU, node, rng.choice(["0-old", "old"]), generation=1, nodeName=node, devices=outdated
            )

    def _partitions(self, node):
        cards = [f"card-{index}" for index in range(self.rng.randint(1, 2))]
        total = {"memory": {"value": self.rng.choice(["30Gi", "40Gi"])}} | _quarters(range(4))
        devices = [
            {
                "name": f"{card}-{profile}",
                "attributes": {"profile": {"string": profile}, "parent": {"string": card}},
                "consumesCounters": [
                    {
                        "counterSet": card,
                        "counters": {"memory": {"value": f"{len(used)}0Gi"}} | _quarters(used),
                    }
                ],
            }
            for card in cards
            for profile, used in self.rng.sample(sorted(PROFILES.items()), 4)
        ]
        counters = [{"name": card, "counters": total} for card in cards]
        yield _slice(MIG, node, 0, nodeName=node, sharedCounters=counters, devices=devices)

    def _links(self, node):
        for index in range(1 if self.ordered else self.rng.randint(1, 2)):
            bandwidth = {"value": self.rng.choice(["8G", "10G"]), "requestPolicy": self.rng.choice(POLICIES)}
            queues = {"value": "4", "requestPolicy": {"default": "1", "validRange": {"min": "1"}}}
            device = {
                "name": "link",
                "allowMultipleAllocations": True,
                "attributes": self._attributes(port={"int": index * self.chance(0.6)}),
                "capacity": {"bandwidth": bandwidth} | self.sometimes(0.5, {"queues": queues}),
            }
            yield _slice(LINK, f"{node}-{index}", 0, nodeName=node, devices=[device])

    def _nics(self, count, **fields):
        return [
            {"name": f"nic-{index}", "attributes": self._attributes(), **self._taints(), **fields}
            for index in range(count)
        ]

    def _local_nics(self, node):
        yield _slice(NIC, node, 0, nodeName=node, devices=self._nics(self.rng.randint(1, 2)))

    def _attached_nics(self, nodes):
        rng = self.rng
        reaches = [{"allNodes": True}, *({"nodeSelector": in_zone(zone)} for zone in ZONES)]
        each = [nic | rng.choice([*reaches, {"nodeName": rng.choice(nodes)}]) for nic in self._nics(5)]
        pools = [reach | {"devices": self._nics(rng.randint(1, 3))} for reach in reaches]
        pools.append({"perDeviceNodeSelection": True, "devices": each})
        chosen = rng.sample(pools, 1 if self.ordered else 2)
        return [_slice(NIC, f"fabric-{index}", 0, **spec) for index, spec in enumerate(chosen)]


def _quarters(indexes):
    return {f"quarter-{index}": {"value": "1"} for index in indexes}


def _slice(driver, pool, part, *, of=1, generation=2, **spec):
    spec |= {"driver": driver, "pool": {"name": pool, "generation": generation, "resourceSliceCount": of}}
    return m.thing("ResourceSlice", f"{pool}-{driver}-{part}", spec=spec)
