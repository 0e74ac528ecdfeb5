"""What a group's own settings allow us to do with it."""

import re
from collections.abc import Mapping

from nodegroups import BadConfiguration, InstanceState
from providers.gcp._api import Message
from providers.gcp._members import Members
from providers.gcp._names import MAX_LABEL, MIN_LABEL, GroupRef, last_part
from providers.gcp._settings import Bounds

OTHER_MODEL = "its provisioning model is neither FLEX_START nor RESERVATION_BOUND"


def require_safe(ref: GroupRef, mig: Message) -> None:
    """Raise `BadConfiguration` if Compute Engine would take its machines away by itself, undrained."""
    if mig.status.autoscaler:
        raise BadConfiguration(
            f"Compute Engine's autoscaler {last_part(mig.status.autoscaler)} also resizes it, without "
            "draining. Remove that with `gcloud compute instance-groups managed stop-autoscaling`."
        )
    if ref.scope.regional and mig.update_policy.instance_redistribution_type != "NONE":
        raise BadConfiguration(
            "it evens out its zones by deleting VMs without draining them. Turn that off with "
            "`gcloud compute instance-groups managed update --instance-redistribution-type=none`."
        )
    if mig.standby_policy.mode == "SCALE_OUT_POOL" and (mig.target_suspended_size or mig.target_stopped_size):
        raise BadConfiguration(
            "it refills its standby pool by suspending or stopping VMs that may run pods by then. "
            "Set its standby policy's mode to MANUAL."
        )
    if not mig.HasField("target_size"):  # an absent number reads as 0
        raise BadConfiguration("Compute Engine reports no targetSize for it. Check api-endpoint.")


def narrowed(bounds: Bounds, mig: Message) -> Bounds:
    """A discovery spec's bounds, narrowed by the group's own labels."""
    labels = mig.all_instances_config.properties.labels
    own = [labels.get(label, str(bound)) for label, bound in zip((MIN_LABEL, MAX_LABEL), bounds, strict=True)]
    if all(re.fullmatch(r"[0-9]{1,9}", text) for text in own):
        low, high = max(bounds.low, int(own[0])), min(bounds.high, int(own[1]))
        if low <= high:
            return Bounds(low, high)
    raise BadConfiguration(
        f"its labels {MIN_LABEL} and {MAX_LABEL} give the bounds {own[0]}..{own[1]}. "
        f"Make them whole numbers, in order, within the discovery spec's {bounds.low}..{bounds.high}."
    )


def rollout(mig: Message, members: Members) -> str | None:
    """Why nothing may be removed now, if Compute Engine is updating the group's VMs."""
    status = mig.status
    behind = (status.HasField("version_target") and not status.version_target.is_reached) or (
        status.all_instances_config.current_revision and not status.all_instances_config.effective
    )
    # An opportunistic group may stay behind for ever, and is updated only when somebody asks.
    if behind and (mig.update_policy.type_ == "PROACTIVE" or members.updating):
        return "Compute Engine is rolling an update out to its VMs"
    return None


def bulk_growth(mig: Message) -> str | None:
    """Why no VM may be added now, if the group creates its VMs all at once."""
    if mig.target_size_policy.mode == "BULK" and mig.target_size:
        return "it is in bulk mode, where Compute Engine adds VMs only to an empty group"
    return None


def cannot_replace(mig: Message, members: Members) -> str | None:
    """Why a VM cannot be deleted and another created in its place."""
    if mig.target_size_policy.mode == "BULK":
        return "it is in bulk mode"
    if members.stateful or mig.stateful_policy.preserved_state.ListFields():
        return "it is stateful, and a VM of another name would not get the old one's disks or addresses"
    return None


def repairs_are_off(mig: Message) -> bool:
    return bool(mig.instance_lifecycle_policy.default_action_on_failure == "DO_NOTHING")


def unfit_group(ref: GroupRef, mig: Message, members: Members) -> str | None:
    """Why the group's own settings rule out a resize request."""
    shape = mig.distribution_policy.target_shape
    needs = {
        "its default action on failure is not DO_NOTHING": repairs_are_off(mig),
        "its distribution shape is not ANY_SINGLE_ZONE": not ref.scope.regional or shape == "ANY_SINGLE_ZONE",
        "its update policy is not OPPORTUNISTIC": mig.update_policy.type_ == "OPPORTUNISTIC",
        "its standby policy is not MANUAL": mig.standby_policy.mode in ("", "MANUAL"),
        "it has two instance templates": len(mig.versions) <= 1,
        "it has several machine types": not mig.instance_flexibility_policy.instance_selections,
        "its all-instances configuration has metadata": not mig.all_instances_config.properties.metadata,
        "it is in bulk mode or stateful": not cannot_replace(mig, members),
    }
    return _first_unmet(needs)


def unfit_template(template: Message) -> str | None:
    """Why an instance template rules out a resize request."""
    scheduling, model = template.scheduling, template.scheduling.provisioning_model
    is_bound = template.reservation_affinity.consume_reservation_type == "SPECIFIC_RESERVATION"
    needs = {
        OTHER_MODEL: model in ("FLEX_START", "RESERVATION_BOUND"),
        "its VMs do not TERMINATE on host maintenance": scheduling.on_host_maintenance == "TERMINATE",
        "its termination action is not DELETE": scheduling.instance_termination_action == "DELETE",
        "it has no maximum run duration": model != "FLEX_START" or scheduling.HasField("max_run_duration"),
        "it names no reservation": model != "RESERVATION_BOUND" or is_bound,
        "it has a placement policy": not template.resource_policies,
    }
    return _first_unmet(needs)


def _first_unmet(needs: Mapping[str, object]) -> str | None:
    return next((otherwise for otherwise, is_met in needs.items() if not is_met), None)


def bulk_creation(mig: Message, members: Members) -> str | None:
    """Why no node may be drained now. Requests that only wait for capacity can still be taken back."""
    running = any(instance.state is InstanceState.RUNNING for instance in members.instances)
    if mig.status.bulk_instance_operation.in_progress and running:
        return "Compute Engine is still creating its VMs in bulk"
    return None
