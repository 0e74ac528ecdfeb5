"""Carries a MachineAutoscaler's bounds to its MachineSet, and takes them away again.

The finalizer and `status.lastTargetRef` are written before the target is touched and removed after it is
released, so that a crash at any point leaves a trail to the annotations.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import msgspec

from nodegroups.kube import Client, NotFound, Store
from providers.clusterapi._api import OPENSHIFT_MACHINES, OPENSHIFT_NAMESPACE, Api
from providers.clusterapi._objects import MACHINE_SET, Json, Named, Reference, Scalable, Wire
from providers.clusterapi._template import translate_older_keys
from providers.clusterapi._update import update

MACHINE_AUTOSCALERS = Api("autoscaling.openshift.io", "v1beta1")
_FINALIZER = "machinetarget.autoscaling.openshift.io"
_OWNER = "autoscaling.openshift.io/machineautoscaler"
_DELIVERY = 2


class Resource(Named, frozen=True):
    """A ClusterAutoscaler or a MachineAutoscaler, not validated yet."""

    kind: str = ""
    api_version: str = ""
    spec: Json = msgspec.field(default_factory=dict)
    status: Json = msgspec.field(default_factory=dict)


class Objection(Exception):
    """Why a resource cannot be obeyed: an event's reason, and its message."""


class _Spec(Wire, frozen=True):
    max_replicas: Annotated[int, msgspec.Meta(ge=1, lt=10**9)]
    scale_target_ref: Reference
    min_replicas: Annotated[int, msgspec.Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        ref = self.scale_target_ref
        if self.min_replicas > self.max_replicas:
            raise ValueError(f"minReplicas {self.min_replicas} is above maxReplicas {self.max_replicas}")
        if (ref.api_version, ref.kind) != (str(OPENSHIFT_MACHINES), MACHINE_SET) or not ref.name:
            raise ValueError(f"scaleTargetRef must name a MachineSet with apiVersion {OPENSHIFT_MACHINES}")


class Reconciler:
    def __init__(self, client: Client, autoscalers: Store[Resource], sets: Store[Scalable], read_only: bool):
        self._client, self._autoscalers, self._sets, self._read_only = client, autoscalers, sets, read_only

    def reconcile(self, autoscaler: Resource) -> None:
        """Makes no call if all is in order. Raises `Objection` or `CloudError`."""
        last = _target_name(autoscaler.status.get("lastTargetRef"))
        if autoscaler.metadata.deletion_timestamp:
            if _FINALIZER in autoscaler.metadata.finalizers:
                for name in {last, _target_name(autoscaler.spec.get("scaleTargetRef"))}:
                    self._release(autoscaler, name)
                with suppress(NotFound):
                    self._edit(autoscaler, lambda body: _set_finalizer(body, present=False))
            return
        try:
            spec = msgspec.convert(autoscaler.spec, _Spec)
        except msgspec.ValidationError as error:
            raise Objection("FailedValidation", str(error).replace("`$", "`spec")) from None
        name = spec.scale_target_ref.name
        if last and last != name:
            self._release(autoscaler, last)
            self._record_target(autoscaler)
        if (target := self._sets.get((OPENSHIFT_NAMESPACE, name))) is None:
            raise Objection("FailedGetTarget", f"there is no MachineSet {name!r} in {OPENSHIFT_NAMESPACE}")
        claimed = self._claimed(autoscaler, spec, target.metadata.annotations)
        if _FINALIZER not in autoscaler.metadata.finalizers:
            self._edit(autoscaler, lambda body: _set_finalizer(body, present=True))
        if not last:
            self._record_target(autoscaler)
        if claimed != target.metadata.annotations:
            self._annotate(name, lambda annotations: self._claimed(autoscaler, spec, annotations))

    def _claimed(self, autoscaler: Resource, spec: _Spec, annotations: dict[str, str]) -> dict[str, str]:
        name, owner = spec.scale_target_ref.name, annotations.get(_OWNER, "")
        # A MachineSet that was copied from another carries an owner that does not claim it.
        rival = self._autoscalers.get(tuple(owner.split("/"))) if owner != _id(autoscaler) else None
        if rival and name in map(
            _target_name, (rival.spec.get("scaleTargetRef"), rival.status.get("lastTargetRef"))
        ):
            raise Objection("FailedSetOwner", f"MachineSet {name} belongs to {owner}; delete one of the two")
        bounds = {
            OPENSHIFT_MACHINES.min_key: str(spec.min_replicas),
            OPENSHIFT_MACHINES.max_key: str(spec.max_replicas),
        }
        return translate_older_keys(annotations)[0] | annotations | bounds | {_OWNER: _id(autoscaler)}

    def _release(self, autoscaler: Resource, name: str) -> None:
        def released(annotations: dict[str, str]) -> dict[str, str]:
            ours = (_OWNER, OPENSHIFT_MACHINES.min_key, OPENSHIFT_MACHINES.max_key)
            owned = annotations.get(_OWNER) == _id(autoscaler)
            return {key: value for key, value in annotations.items() if not (owned and key in ours)}

        if (OPENSHIFT_NAMESPACE, name) in self._sets:
            with suppress(NotFound):
                self._annotate(name, released)

    def _annotate(self, name: str, rewrite: Callable[[dict[str, str]], dict[str, str]]) -> None:
        def change(body: Json) -> None:
            body["metadata"]["annotations"] = rewrite(body["metadata"].get("annotations", {}))

        if not self._read_only:
            path = OPENSHIFT_MACHINES.path(MACHINE_SET, OPENSHIFT_NAMESPACE, name)
            self._sets.wait_for(update(self._client, path, change), _DELIVERY)

    def _record_target(self, autoscaler: Resource) -> None:
        status = {"lastTargetRef": autoscaler.spec["scaleTargetRef"]}
        self._edit(autoscaler, lambda body: body.update(status=status), "/status")

    def _edit(self, autoscaler: Resource, change: Callable[[Json], None], subresource: str = "") -> None:
        if not self._read_only:
            path = MACHINE_AUTOSCALERS.path(
                "MachineAutoscaler", OPENSHIFT_NAMESPACE, autoscaler.metadata.name
            )
            self._autoscalers.wait_for(update(self._client, path + subresource, change), _DELIVERY)


def _id(autoscaler: Resource) -> str:
    return f"{autoscaler.metadata.namespace}/{autoscaler.metadata.name}"


def _target_name(ref: object) -> str:
    return str(ref.get("name", "")) if isinstance(ref, dict) else ""


def _set_finalizer(body: Json, *, present: bool) -> None:
    others = [name for name in body["metadata"].get("finalizers", ()) if name != _FINALIZER]
    body["metadata"]["finalizers"] = [*others, _FINALIZER] if present else others
