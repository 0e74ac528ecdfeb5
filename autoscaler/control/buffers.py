"""The calls that CapacityBuffers need: it reads the workloads that they name, and stores their pods."""

from concurrent.futures import Future
from functools import partial

from autoscaler.cluster.admission import Admission
from autoscaler.cluster.capacity_buffers import API_VERSION, KIND
from autoscaler.cluster.pod_templates import REVISION, storable
from autoscaler.cluster.scalables import Reference, Scalable, decode_scalable
from autoscaler.control.ports import Manifest
from autoscaler.control.tasks import Dependencies
from autoscaler.planning.model import Plan, StoreTemplate
from nodegroups import CloudError, Denied

# Neither a workload is read, nor a template stored, more often than this.
_INTERVAL = 15


class BufferController:
    """Makes one call at a time. A workload that cannot be read counts as it was last seen."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self._orders: list[StoreTemplate] = []
        self._read_at: dict[Reference, float] = {}
        self._stored_at: dict[str, float] = {}  # by buffer UID
        self._failures: dict[Reference | str, str] = {}
        self._reading: tuple[Reference, Future[Scalable]] | None = None
        self._storing: tuple[str, Future[None]] | None = None

    @property
    def warnings(self) -> list[str]:
        return sorted(set(self._failures.values()))

    def carry_out(self, plan: Plan) -> None:
        now, wanted = self._deps.clock.now(), {order.buffer.metadata.uid for order in plan.templates}
        self._stored_at = {uid: at for uid, at in self._stored_at.items() if now - at < _INTERVAL}
        self._failures = {k: why for k, why in self._failures.items() if k in wanted or k in self._read_at}
        self._orders = [each for each in plan.templates if each.buffer.metadata.uid not in self._stored_at]

    def read(self) -> None:
        """Take the workloads that have been read into the snapshot, and read those that are due."""
        if not self._deps.settings.headroom.capacity_buffer_controller_enabled:
            return
        deps, now, scalables = self._deps, self._deps.clock.now(), self._deps.snapshot.scalables
        named = {reference for each in deps.snapshot.buffers.values() if (reference := each.scalable)}
        for gone in self._read_at.keys() - named:
            del self._read_at[gone]
        for gone in scalables.keys() - named:
            del scalables[gone]
        due = [each for each in named if not 0 <= now - self._read_at.get(each, now - _INTERVAL) < _INTERVAL]
        due.sort(key=lambda each: (-self._read_at.get(each, 0), each))
        while (self._reading or due) and not (self._reading and not self._reading[1].done()):
            if self._reading:
                (reference, call), self._reading = self._reading, None
                if self._succeeded(reference, call, f"{reference} cannot be read for its CapacityBuffer"):
                    deps.wants_plan |= scalables.get(reference) != call.result()
                    scalables[reference] = call.result()
            else:
                self._read_at[reference := due.pop()] = now
                self._reading = reference, deps.executor.submit(self._fetch, reference)

    def _fetch(self, reference: Reference) -> Scalable:
        return decode_scalable(self._deps.cluster.read_object(reference))

    def store(self) -> None:
        deps = self._deps
        while (self._storing or self._orders) and not (self._storing and not self._storing[1].done()):
            if self._storing:
                (uid, call), self._storing = self._storing, None
                self._succeeded(uid, call, "the PodTemplate of a CapacityBuffer cannot be stored")
            else:
                order, now = self._orders.pop(), deps.clock.now()
                known = deps.snapshot.admission
                admits = deps.settings.headroom.capacity_buffer_pod_dry_run_enabled
                admission = Admission(dict(known.defaults), dict(known.runtimes)) if admits else Admission()
                self._stored_at[uid := order.buffer.metadata.uid] = now
                self._storing = uid, deps.executor.submit(self._write, order, admission)

    def _write(self, order: StoreTemplate, admission: Admission) -> None:
        if source := self._deps.cluster.read_object(order.source):
            template = storable(order.source.kind, source, admission)
            key = order.buffer.key_of(order.buffer.stored_template)
            self._deps.cluster.write_pod_template(key, partial(_fill_in, order, template))

    def _succeeded(self, subject: Reference | str, call: Future[Scalable] | Future[None], what: str) -> bool:
        try:
            call.result()
        except Denied:
            self._failures[subject] = f"{what}: it is not permitted"
        except (CloudError, ValueError, LookupError) as error:
            self._failures[subject] = f"{what}: {error}"
        else:
            self._failures.pop(subject, None)
            return True
        return False


def _fill_in(order: StoreTemplate, template: Manifest, manifest: Manifest) -> bool:
    """A PodTemplate of that name that no buffer owns is someone else's."""
    meta, buffer = manifest["metadata"], order.buffer.metadata
    if "template" in manifest and not any(each["kind"] == KIND for each in meta.get("ownerReferences", ())):
        raise ValueError(f"{buffer.namespace}/{meta['name']} exists already; rename it or the buffer")
    owner = {"apiVersion": API_VERSION, "kind": KIND, "name": buffer.name, "uid": buffer.uid}
    meta["ownerReferences"] = [owner | {"controller": True}]
    meta["annotations"] = meta.get("annotations", {}) | {REVISION: order.revision}
    manifest["template"] = template
    return True
