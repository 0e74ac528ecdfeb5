"""How many pods the nodes can hold. Worked out from the manifests, and never by the planner's code."""

from functools import cache
from typing import NamedTuple

from tests.builders import pod_template
from tests.faults.scenario import POOL
from tests.scheduling import devices


class Need(NamedTuple):
    """What one pod asks of a node."""

    cpu: int
    """In thousandths."""
    group: str = ""
    devices: int = 0
    model: str = ""

    @classmethod
    def of(cls, pod):
        """Of a pod or a template. Rules that bear on other pods are left out, so counts err upwards."""
        spec, number, model = pod["spec"], 0, ""
        for claim in spec.get("resourceClaims", ()):
            if name := claim.get("resourceClaimTemplateName"):
                number, _, model = name.removeprefix("gpus-").partition("-")
        cpu = spec["containers"][0]["resources"]["requests"]["cpu"]
        cpu = int(cpu[:-1]) if cpu.endswith("m") else round(float(cpu) * 1000)
        return cls(cpu, spec.get("nodeSelector", {}).get(POOL, ""), int(number), model)

    def template(self, app, **fields):
        fields |= {"nodeSelector": {POOL: self.group}} if self.group else {}
        fields |= {"resourceClaims": devices.from_templates(self._claim)} if self.devices else {}
        return pod_template(app, cpu=self.cpu / 1000, **fields)

    def claim_template(self):
        selectors = [f'{devices.attribute("model")} == "{self.model}"'] * bool(self.model)
        return devices.template(devices.asking(devices.exactly(self.devices, *selectors)), self._claim)

    @property
    def _claim(self):
        return f"gpus-{self.devices}-{self.model}".rstrip("-")


class Host(NamedTuple):
    """A node, or a machine that is to be one, with what it has free."""

    group: str
    zone: str
    cpu: int
    devices: int
    model: str
    name: str = ""
    is_open: bool = True
    """Whether it is ready, and not tainted for removal."""

    def places(self, need):
        if need.group not in ("", self.group) or need.model not in ("", self.model):
            return 0
        by_cpu = self.cpu // need.cpu
        return max(min(by_cpu, self.devices // need.devices) if need.devices else by_cpu, 0)

    def less(self, need, pods=1):
        return self._replace(cpu=self.cpu - pods * need.cpu, devices=self.devices - pods * need.devices)


def places(hosts, need):
    return sum(host.places(need) for host in hosts)


def fit(hosts, wanted):
    """Whether there is any way to hold them all. `wanted` has pairs of a need and a number of pods."""
    needs = [need for need, _ in wanted]

    @cache
    def from_host(index, left):
        if any(pods > places(hosts[index:], need) for need, pods in zip(needs, left, strict=True)):
            return False
        return not any(left) or any(from_host(index + 1, rest) for rest in fillings(hosts[index], left))

    def fillings(host, left):
        if not left:
            yield ()
            return
        need = needs[-len(left)]
        most = min(left[0], host.places(need))
        for pods in range(most, -1, -1) if left[1:] else [most]:
            yield from ((left[0] - pods, *rest) for rest in fillings(host.less(need, pods), left[1:]))

    return from_host(0, tuple(pods for _, pods in wanted))
