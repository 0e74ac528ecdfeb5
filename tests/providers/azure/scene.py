"""A mock Azure that records its requests, with short ways to open a provider on it."""

import json
from dataclasses import replace

from werkzeug import Response

from nodegroups import InstanceState
from nodegroups.testing import GroupSpec, VirtualClock
from providers.azure import plugin
from providers.azure.mock import AzureCloud


def error(status, code, message="", **headers):
    body = json.dumps({"error": {"code": code, "message": message}})
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(body, status, headers, content_type="application/json")


def states(group):
    return [instance.state for instance in group.instances()]


def staying(group):
    return [instance.id for instance in group.instances() if instance.state is not InstanceState.DELETING]


class Azure(AzureCloud):
    def __init__(self, **options):
        super().__init__(VirtualClock(), **options)
        self.requests = []
        self._intercepts = []

    def handle(self, request):
        self.requests.append(request)
        for intercept in self._intercepts:
            method, ending, answer = intercept
            if request.method == method and request.path.endswith(ending):
                self._intercepts.remove(intercept)
                if isinstance(answer, Response):
                    return answer
                return answer(lambda: AzureCloud.handle(self, request))
        return super().handle(request)

    def once(self, method, ending, answer):
        """Answer the next such request with a response, or with `answer(the_usual_way)`."""
        self._intercepts.append((method, ending, answer))

    def sent(self, method, ending=""):
        return [r for r in self.requests if r.method == method and r.path.endswith(ending)]

    @property
    def writes(self):
        return [request.get_json() for request in self.requests if request.method != "GET"]

    def add(self, name="web", patch=None, **spec):
        self.add_group(GroupSpec(name, **spec))
        if patch:
            self.amend(name, patch)
        for machine in self.ids(name):
            self.mark_busy(machine)

    def ids(self, name="web"):
        return [machine.id for machine in self.machines(name)]

    def connect(self, **context):
        self.provider = plugin.create(replace(self.context(), **context))
        self.resources.callback(self.provider.close)
        return self.provider

    def start(self, patch=None, env=None, **spec):
        """The group `web`, refreshed."""
        self.add("web", patch, **spec)
        self.connect(env=env or {}).refresh()
        return self.found("web")

    def found(self, name):
        return next(group for group in self.provider.node_groups() if group.id == name)

    def tick(self, seconds=10):
        self.clock.sleep(seconds)
        self.provider.refresh()
