"""A hypervisor with three functions, and a provider over it."""

import json

from nodegroups import Conflict, Context
from nodegroups.machines import Machine, MachineProvider

WEB = {"name": "web", "maxSize": 10, "capacity": {"cpu": 4, "memory": "16Gi"}}
TAGS = {"nodegroups-cluster": "prod", "nodegroups-group": "web"}


class Hypervisor:
    def __init__(self, *machines):
        self.machines = {machine.id or machine.name: machine for machine in machines}
        self.asked = []
        self.hidden = set()

    def list_machines(self):
        return [machine for machine in list(self.machines.values()) if machine.name not in self.hidden]

    def create_machine(self, request):
        self.asked.append(request)
        if request.name in self.machines:
            raise Conflict("that name is taken")
        self.machines[request.name] = Machine(name=request.name, tags=request.tags)

    def delete_machine(self, machine):
        self.machines.pop(machine.id or machine.name, None)


def save_groups(folder, *groups, **top):
    path = folder / "groups.yaml"
    path.write_text(json.dumps({"version": 1, "cluster": "prod", "groups": groups or [WEB], **top}))
    return path


def refreshed(api, config, **context):
    provider = MachineProvider(api, Context(cloud_config=config, **context))
    provider.refresh()
    return provider
