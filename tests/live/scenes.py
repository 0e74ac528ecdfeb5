"""A simulated world whose loop reports as a live one does, to an API server in a dict."""

import copy
import itertools
from types import SimpleNamespace

import ryaml
from prometheus_client.parser import text_string_to_metric_families

from autoscaler.control.fence import Fence
from autoscaler.control.loop import Loop
from autoscaler.live.logs import Log
from autoscaler.live.options import Options
from autoscaler.live.reporter import Reporter
from autoscaler.live.status import StatusText
from autoscaler.sandbox.sandbox import Inline, steps
from nodegroups import Conflict
from nodegroups.kube import NotFound
from tests.builders import World


class Store:
    """As much of a `Client` as leases, events and the status need. Each call raises `error`, if set."""

    def __init__(self):
        self.objects, self.error, self.writes = {}, None, 0
        self.before_write = lambda: None
        self._versions = itertools.count(1)

    def get(self, path):
        if self.error:
            raise self.error
        if path not in self.objects:
            raise NotFound(404)
        return copy.deepcopy(self.objects[path])

    def post(self, collection, body):
        self.before_write()
        path = f"{collection}/{body['metadata']['name']}"
        if path in self.objects:
            raise Conflict("it exists")
        return self._store(path, body | {"metadata": body["metadata"] | {"uid": path}})

    def put(self, path, body):
        self.before_write()
        if self.get(path)["metadata"]["resourceVersion"] != body["metadata"]["resourceVersion"]:
            raise Conflict("it has changed")
        return self._store(path, body)

    def patch(self, path, body):
        return self._store(path, self.get(path) | body)

    def delete(self, path):
        self.objects.pop(path, None)

    def of_kind(self, plural):
        return [item for path, item in self.objects.copy().items() if f"/{plural}/" in path]

    def _store(self, path, body):
        if self.error:
            raise self.error
        self.writes += 1
        version = {"resourceVersion": str(next(self._versions))}
        self.objects[path] = copy.deepcopy(body | {"metadata": body["metadata"] | version})
        return self.get(path)


def samples(text):
    """By `name{label=value,...}`, without empty labels, which Prometheus drops too."""
    found = {}
    untyped = "\n".join(line for line in text.splitlines() if not line.startswith("#"))  # or names are mended
    for family in text_string_to_metric_families(untyped):
        for sample in family.samples:
            labels = ",".join(f"{key}={value}" for key, value in sorted(sample.labels.items()) if value)
            found[f"{sample.name}{{{labels}}}" if labels else sample.name] = sample.value
    return found


class LiveWorld(World):
    """`options` has fields of `Options`."""

    def __init__(self, *things, options=(), **flags):
        super().__init__(*things, **flags)
        self.options, self.store, self.leading = Options(**dict(options)), Store(), True
        self.reporter = Reporter(self.options, Log(), self.clock)
        self._status = StatusText()

    @property
    def loop(self):
        if self._loop is None:
            self.api.reconnect()
            self._provider = self.cloud.open()
            self._loop = Loop(
                cluster=self.api,
                provider=self._provider,
                fence=Fence(lambda: self.leading, lambda: self.leading, self.reporter.called),
                settings=lambda: self.settings,
                clock=self.clock,
                executor=Inline(),
                cloud_executor=Inline(),
                work_limit=steps(),
                tell=lambda note: (self.notes.append(note), self.reporter.tell(note)),
                timed=self.reporter.metrics.timed,
                dry_run=self.options.dry_run,
            )
            self.reporter.begin(self._loop, self.store)
            step = self._loop.step
            self._loop.step = lambda: (step(), self.reporter.stepped(self._loop))[0]
        return self._loop

    @property
    def exposition(self):
        return self.reporter.metrics.page().body.decode()

    @property
    def metrics(self):
        return {key.removeprefix("cluster_autoscaler_"): v for key, v in samples(self.exposition).items()}

    @property
    def status(self):
        return ryaml.loads(self._status.render(self.reporter.view, self.clock.now()))

    def events(self):
        """Ends the reports."""
        self.reporter.end()
        return [
            SimpleNamespace(**event, on=event["involvedObject"]["name"])
            for event in self.store.of_kind("events")
        ]
