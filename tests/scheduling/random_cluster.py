"""Seeded random clusters, all of whose objects the API server accepts."""

import random

from autoscaler.cluster.keys import BETA_ZONE, HOSTNAME, REGION, UNSCHEDULABLE_TAINT, ZONE
from tests.scheduling import manifests as m
from tests.scheduling.random_storage import ZONES, RandomStorage

NAMESPACES = {"default": {"team": "red"}, "shop": {"team": "red"}, "lab": {"team": "blue"}}
APPS = ("web", "db", "cache")
KEYS = (HOSTNAME, ZONE, ZONE, "rack")
GPU = "example.com/gpu"
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")


def random_cluster(seed, *, nodes=10, running=24, pending=80):
    return RandomCluster(random.Random(seed), nodes).objects(running, pending)


class RandomCluster:
    def __init__(self, rng, nodes):
        self.rng, self.names = rng, [f"node-{index}" for index in range(nodes)]
        self.storage = RandomStorage(rng, self.names)

    def objects(self, running, pending):
        pods = [self._running(f"running-{index}") for index in range(running)]
        pods += [self._pending(f"pending-{index}") for index in range(pending)]
        namespaces = [m.thing("Namespace", name, {"labels": labels}) for name, labels in NAMESPACES.items()]
        return [*namespaces, *map(self._node, self.names), *pods, *self.storage.objects]

    def _chance(self, probability):
        return self.rng.random() < probability

    def _sometimes(self, probability, fields):
        return {name: value for name, value in fields.items() if self._chance(probability)}

    def _node(self, name):
        rng = self.rng
        labels = self._sometimes(0.85, {ZONE: rng.choice(ZONES), "rack": rng.choice("1234")})
        labels |= self._sometimes(0.5, {"disk": rng.choice(["ssd", "hdd"]), REGION: "north"})
        labels |= self._sometimes(0.15, {BETA_ZONE: rng.choice(ZONES)})
        offers = {"cpu": rng.choice(["2", "3", "4"]), "memory": rng.choice(["3Gi", "4G", "8Gi"])}
        offers |= self._sometimes(0.5, {GPU: "2", "ephemeral-storage": "2Gi", "hugepages-2Mi": "8Mi"})
        offers |= self._sometimes(0.15, {"pods": "3"})
        taint = {"key": "team", "value": rng.choice(["red", "blue"]), "effect": rng.choice(EFFECTS)}
        spec = self._sometimes(0.25, {"taints": [taint]}) | self._sometimes(0.08, {"unschedulable": True})
        return m.node(name, labels=labels, offers=offers, **spec)

    def _pod(self, name, features, **fields):
        rng = self.rng
        labels = self._sometimes(0.9, {"app": rng.choice(APPS), "version": rng.choice("12")})
        namespace = rng.choice(["default"] * 3 + [*NAMESPACES])
        made = m.pod(name, labels=labels, namespace=namespace, asks=self._asks(600), **fields)
        for feature in features:
            feature(made)
        return made

    def _running(self, name):
        odds = {self._requests: 0.15, self._ports: 0.3, self._apart: 0.1, self._near: 0.1}
        odds |= {self._volumes: 0.45, self._resized: 0.3}
        on = "gone" if self._chance(0.04) else self.rng.choice(self.names)
        made = self._pod(name, [feature for feature, p in odds.items() if self._chance(p)], on=on)
        if self._chance(0.15):
            made["metadata"] |= m.terminating()
        elif self._chance(0.06):
            made["status"]["phase"] = self.rng.choice(["Succeeded", "Failed"])
        return made

    def _pending(self, name):
        odds = {self._requests: 0.25, self._ports: 0.1, self._apart: 0.15, self._near: 0.15}
        odds |= {self._volumes: 0.3, self._tolerations: 0.4, self._nodes: 0.2, self._spread: 0.3}
        gates = self._sometimes(0.02, {"schedulingGates": [{"name": "example.com/wait"}]})
        return self._pod(name, [feature for feature, p in odds.items() if self._chance(p)], **gates)

    def _asks(self, most):
        cpu, memory = (self.rng.randrange(0, most + 1, 100) for _ in range(2))
        return self._sometimes(0.8, {"cpu": f"{cpu}m", "memory": f"{memory}Mi"})

    def _requests(self, pod):
        rng, spec = self.rng, pod["spec"]
        spec["initContainers"] = [
            m.container(
                self._asks(1500), name=f"init-{i}", **self._sometimes(0.5, {"restartPolicy": "Always"})
            )
            for i in range(rng.randint(0, 3))
        ]
        limits = self._sometimes(0.25, {GPU: "1", "ephemeral-storage": "1100Mi", "hugepages-2Mi": "6Mi"})
        spec["containers"].append(m.container(name="extra", resources={"limits": limits | {"cpu": "200m"}}))
        spec |= self._sometimes(0.3, {"overhead": self._asks(900)})
        if self._chance(0.25):  # it may not be less than the containers ask
            spec["initContainers"] = []
            amounts = {"cpu": f"{rng.randint(8, 30)}00m"}
            spec["resources"] = {rng.choice(["requests", "requests", "limits"]): amounts}

    def _resized(self, pod):
        def status(container):
            held = {"resources": {"requests": self._asks(1500)}, "allocatedResources": self._asks(1500)}
            return {"name": container["name"], **self._sometimes(0.8, held)}

        spec, reason = pod["spec"], self.rng.choice(["Infeasible", "Deferred"])
        spec["containers"][0]["resources"]["requests"] |= {} if "resources" in spec else self._asks(2000)
        pod["status"] = {
            "containerStatuses": list(map(status, spec["containers"])),
            "initContainerStatuses": list(map(status, spec.get("initContainers", []))),
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        }

    def _ports(self, pod):
        rng, spec = self.rng, pod["spec"]
        port = {"containerPort": rng.choice([80, 80, 443])}
        port |= self._sometimes(0.3, {"protocol": "UDP"})
        if self._chance(0.2):
            spec["hostNetwork"] = True
        elif self._chance(0.9):
            port["hostPort"] = port["containerPort"]
            port |= self._sometimes(0.6, {"hostIP": rng.choice(["127.0.0.1", "127.0.0.2", "::", "0.0.0.0"])})
        rng.choice(spec["containers"] + spec.get("initContainers", []))["ports"] = [port]

    def _tolerations(self, pod):
        choices = [
            {"operator": "Exists"},
            {"key": "team", "operator": "Exists"},
            {"key": "team", "value": self.rng.choice(["red", "blue"])},
            {"key": UNSCHEDULABLE_TAINT, "operator": "Exists"},
        ]
        pod["spec"]["tolerations"] = [
            toleration | self._sometimes(0.4, {"effect": self.rng.choice(EFFECTS)})
            for toleration in self.rng.sample(choices, self.rng.randint(1, 2))
        ]

    def _nodes(self, pod):
        rng = self.rng

        def node_term():
            expressions = [
                m.expression(ZONE, rng.choice(["In", "NotIn"]), *rng.sample(ZONES, rng.randint(1, 2))),
                m.expression("disk", rng.choice(["Exists", "DoesNotExist"])),
                m.expression(
                    rng.choice(["rack", "rack", "disk"]), rng.choice(["Gt", "Lt"]), rng.choice("23")
                ),
            ]
            name = m.expression("metadata.name", rng.choice(["In", "NotIn"]), rng.choice(self.names))
            chosen = rng.sample(expressions, rng.choice([0, 1, 1, 1, 2]))
            return {"matchExpressions": chosen, **self._sometimes(0.25, {"matchFields": [name]})}

        pod["spec"] |= self._sometimes(0.35, {"nodeSelector": {"disk": "ssd"}})
        if self._chance(0.8):
            terms = {"nodeSelectorTerms": [node_term() for _ in range(rng.randint(1, 2))]}
            pod["spec"].setdefault("affinity", {})["nodeAffinity"] = {m.REQUIRED: terms}

    def _rule(self, key, own_keys):
        rng = self.rng
        selectors = [
            {"matchLabels": {"app": rng.choice(APPS)}},
            {"matchExpressions": [m.expression("app", rng.choice(["In", "NotIn"]), *rng.sample(APPS, 2))]},
            {"matchExpressions": [m.expression("app", rng.choice(["Exists", "DoesNotExist"]))]},
            {},
            None,
        ]
        if (selector := rng.choices(selectors, [8, 4, 3, 1, 1])[0]) is None:
            return {"topologyKey": key}
        own = self._sometimes(0.25, {rng.choice(own_keys): ["version"]})
        return {"topologyKey": key, "labelSelector": selector, **own}

    def _terms(self):
        rng = self.rng
        return [
            self._rule(rng.choice(KEYS), ["matchLabelKeys", "mismatchLabelKeys"])
            | self._sometimes(0.25, {"namespaces": rng.sample([*NAMESPACES], rng.randint(1, 2))})
            | self._sometimes(0.25, {"namespaceSelector": rng.choice([{}, {"matchLabels": {"team": "red"}}])})
            for _ in range(rng.choice([1, 1, 2]))
        ]

    def _near(self, pod):
        pod["spec"].setdefault("affinity", {}).update(m.near(*self._terms()))

    def _apart(self, pod):
        pod["spec"].setdefault("affinity", {}).update(m.apart(*self._terms()))

    def _spread(self, pod):
        rng = self.rng

        def constraint(key):
            options = {"nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}
            made = self._rule(key, ["matchLabelKeys"]) | self._sometimes(0.4, options)
            made["maxSkew"] = rng.choice([1, 1, 2])
            if self._chance(0.1):
                return made | {"whenUnsatisfiable": "ScheduleAnyway"}
            hard = {"whenUnsatisfiable": "DoNotSchedule"}
            return made | hard | self._sometimes(0.3, {"minDomains": rng.randint(2, 5)})

        keys = rng.sample([HOSTNAME, ZONE, "rack"], rng.choice([1, 1, 2]))
        pod["spec"]["topologySpreadConstraints"] = list(map(constraint, keys))
        if self._chance(0.3):  # so that the policies have some nodes to leave out
            pod["spec"]["nodeSelector"] = (
                {ZONE: rng.choice(ZONES)} if self._chance(0.5) else {REGION: "north"}
            )

    def _volumes(self, pod):
        pod["metadata"]["namespace"] = "default"
        pod["spec"]["volumes"] = self.storage.volumes(pod["metadata"]["name"])
