"""The Auto Scaling API: moto's, with bounds, lifecycle states, activities and instance refreshes."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from moto.autoscaling.responses import AutoScalingResponse
from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult

from nodegroups.testing import SimulatedGroup, SimulatedInstance
from providers._common.mock_server import DropConnection
from providers.aws._api import SET_SIZE, TERMINATE
from providers.aws._launch import SOURCE_KEYS
from providers.aws.mock._base_service import BaseService, invalid


class AutoScaling(BaseService, AutoScalingResponse):  # type: ignore[misc]
    """The mock's Auto Scaling API."""

    def groups_concerned(self) -> Sequence[str | None]:
        instance = self._get_param("InstanceId")
        owners = [
            g.id for g in self.cloud.groups.values() if instance and any(m.id == instance for m in g.members)
        ]
        return [
            self._get_param("AutoScalingGroupName"),
            *self._get_param("AutoScalingGroupNames", []),
            *owners,
        ]

    def is_allowed(self, action: str) -> bool:
        known = self.autoscaling_backend.autoscaling_groups
        groups = [known[name] for name in self.groups_concerned() if name in known]
        if action in (SET_SIZE, TERMINATE) and (required := self.cloud.required_tag):
            tags = [{(tag["Key"], tag["Value"]) for tag in group.tags} for group in groups]
            if not all(required in each for each in tags):
                return False
        return not any(getattr(group, "operator", None) for group in groups)

    def create_auto_scaling_group(self) -> Any:
        name, low, high = (self._get_param(key) for key in ("AutoScalingGroupName", "MinSize", "MaxSize"))
        if name in self.cloud.groups:
            raise ServiceException("AlreadyExists", f"AutoScalingGroup by this name already exists - {name}")
        size = self._get_param("DesiredCapacity", low)
        _require_within(size, low, high)
        self.params["DesiredCapacity"] = 0
        super().create_auto_scaling_group()
        settings = self.autoscaling_backend.autoscaling_groups[name]
        settings.desired_capacity_type = self._get_param("DesiredCapacityType")
        settings.availability_zone_distribution = self._get_param("AvailabilityZoneDistribution")
        settings.operator = self._get_param("Operator")
        instance_type = self._first_type(settings)
        spec = self.cloud.account.spec(name, instance_type)
        zone = settings.availability_zones[0].removeprefix(self.region)
        share = "MixedInstancesPolicy.InstancesDistribution.OnDemandPercentageAboveBaseCapacity"
        spot = self._get_param(share) == 0
        self.cloud.adopt(replace(spec, min_size=low, max_size=high, zone=zone, spot=spot), instance_type)
        self.cloud.resize(name, size)
        return EmptyResult()

    def update_auto_scaling_group(self) -> Any:
        group = self._group()
        settings = self.cloud.settings(group.id)
        low, high = (
            self._get_param("MinSize", settings.min_size),
            self._get_param("MaxSize", settings.max_size),
        )
        size = self._get_param("DesiredCapacity", min(max(group.target, low), high))
        _require_within(size, low, high)
        self.params["DesiredCapacity"] = 0
        policy = settings.mixed_instances_policy
        super().update_auto_scaling_group()
        if not any(map(self._get_param, SOURCE_KEYS)):
            settings.mixed_instances_policy = policy  # moto drops it
        else:
            if self._get_param("LaunchConfigurationName"):  # moto keeps both the old kind and the new
                settings.ec2_launch_template = None
            else:
                settings.launch_configuration_name = None
            self.cloud.set_instance_type(group.id, self._first_type(settings))
        self.cloud.resize(group.id, size)
        return EmptyResult()

    def delete_auto_scaling_group(self) -> Any:
        group = self._group()
        if group.members and not self._get_param("ForceDelete"):
            raise ServiceException("ResourceInUse", "You cannot delete an AutoScalingGroup with instances")
        del self.cloud.groups[group.id]
        return super().delete_auto_scaling_group()

    def describe_auto_scaling_groups(self) -> Any:
        names = self._get_param("AutoScalingGroupNames", [])
        if len(names) > self._get_param("MaxRecords", 50):
            raise invalid("The number of group names that may be passed in is limited to MaxRecords")
        found = self.autoscaling_backend.describe_auto_scaling_groups(names, self._get_param("Filters", []))
        groups, token = self.page(found, 50, 100)
        shown = [self._shown(group) for group in groups]
        state = token, [(group.name, group.desired_capacity, group.instance_states) for group in shown]
        if self.cloud.listings.get(self.raw_body, [None])[0] != state:
            reply = self.serialized(ActionResult({"AutoScalingGroups": shown, "NextToken": token}))
            self.cloud.listings[self.raw_body] = state, reply
        return self.cloud.listings[self.raw_body][1]

    def set_desired_capacity(self) -> Any:
        group, size = self._group(), self._get_param("DesiredCapacity")
        settings = self.cloud.settings(group.id)
        _require_within(size, settings.min_size, settings.max_size)
        self.cloud.resize(group.id, size)
        return self._written(group, EmptyResult())

    def terminate_instance_in_auto_scaling_group(self) -> Any:
        instance, lower = self._get_param("InstanceId"), self._get_param("ShouldDecrementDesiredCapacity")
        group = next(
            (g for g in self.cloud.groups.values() if any(m.id == instance for m in g.members)), None
        )
        if (
            group is None
            or instance in self.cloud.fleet_instances
            or all(member.id != instance for member in self.cloud.group(group.id).members)
        ):
            raise invalid(f"Instance Id not found - No managed instance found for instance ID: {instance}")
        if lower and group.target <= (low := self.cloud.settings(group.id).min_size):
            raise invalid(
                f"Currently, desiredSize equals minSize ({low}). Terminating instance without replacement "
                "will violate group's min size constraint."
            )
        if any(member.id == instance for member in group.staying()):
            (self.cloud.remove if lower else self.cloud.replace)(group.id, instance)
        elif lower:  # AWS does not say what a repeat does, so this is the worst that it might
            self.cloud.resize(group.id, group.target - 1)
        activities = self.cloud.histories[group.id].activities
        activity = next((each for each in activities if each["Description"].startswith("Terminating")), {})
        return self._written(group, ActionResult({"Activity": activity}))

    def set_instance_protection(self) -> Any:
        ids = set(self._get_param("InstanceIds"))
        if strangers := ids - {member.id for member in self._group().staying()}:
            raise invalid(f"The instance {min(strangers)} is not part of the Auto Scaling group")
        protect = self._get_param("ProtectedFromScaleIn")
        self.cloud.protected = self.cloud.protected | ids if protect else self.cloud.protected - ids
        return EmptyResult()

    def describe_scaling_activities(self) -> Any:
        activities, token = self.page(
            self.cloud.histories[self._group().id].listed(self.cloud.clock.now()), 100, 100
        )
        return ActionResult({"Activities": activities, "NextToken": token})

    def start_instance_refresh(self) -> Any:
        """It replaces nothing, and lasts until it is cancelled or gives up on protected machines."""
        history = self.cloud.histories[self._group().id]
        if history.refreshing:
            raise ServiceException("InstanceRefreshInProgress", "An Instance Refresh is already in progress")
        refresh = {
            "InstanceRefreshId": f"refresh-{len(history.refreshes) + 1}",
            "Status": "InProgress",
            "StartTime": datetime.fromtimestamp(self.cloud.clock.now(), UTC),
            "Preferences": {"ScaleInProtectedInstances": "Wait", **self._get_param("Preferences", {})},
        }
        history.refreshes.insert(0, refresh)
        return ActionResult(refresh)

    def cancel_instance_refresh(self) -> Any:
        history = self.cloud.histories[self._group().id]
        if not history.refreshing:
            raise ServiceException("ActiveInstanceRefreshNotFound", "No Instance Refresh is in progress")
        history.refreshes[0]["Status"] = "Cancelled"
        return ActionResult(history.refreshes[0])

    def describe_instance_refreshes(self) -> Any:
        group = self._group()
        history = self.cloud.histories[group.id]
        if any(member.id in self.cloud.protected for member in group.staying()):
            history.wait_for_protection(self.cloud.clock.now())
        refreshes, token = self.page(history.refreshes, 50, 100)
        return ActionResult({"InstanceRefreshes": refreshes, "NextToken": token})

    def _group(self) -> SimulatedGroup:
        if (
            name := self._get_param("AutoScalingGroupName")
        ) not in self.autoscaling_backend.autoscaling_groups:
            raise invalid(f"AutoScalingGroup name not found - AutoScalingGroup '{name}' not found")
        return self.cloud.group(name)

    def _first_type(self, settings: Any) -> Any:
        overrides = self._get_param("MixedInstancesPolicy.LaunchTemplate.Overrides") or [{}]
        return overrides[0].get("InstanceType") or settings.instance_type

    def _written(self, group: SimulatedGroup, result: Any) -> Any:
        if self.cloud.loses_reply(group.id):
            raise DropConnection
        return result

    def _shown(self, settings: Any) -> Any:
        group = self.cloud.view(settings.name)
        shown = copy.copy(settings)
        shown.desired_capacity = group.target
        shown.instance_states = [self._instance(group, member) for member in group.members]
        return shown

    def _instance(self, group: SimulatedGroup, member: SimulatedInstance) -> dict[str, Any]:
        if member.gone_at is not None:
            state = "Terminating"
        elif self.cloud.clock.now() < self.cloud.pending_until(member):
            state = "Pending"
        else:
            state = "InService"
        return {
            "InstanceId": member.id,
            **self.cloud.origins[member.id].listed,
            "AvailabilityZone": self.cloud.zone(group.spec),
            "LifecycleState": self.cloud.lifecycle_states.get(member.id, state),
            "HealthStatus": "Healthy",
            "ProtectedFromScaleIn": member.id in self.cloud.protected,
        }


def _require_within(size: int, low: int, high: int) -> None:
    if size > high:
        raise invalid(
            f"New SetDesiredCapacity value {size} is above max value {high} for the AutoScalingGroup."
        )
    if size < low:
        raise invalid(
            f"New SetDesiredCapacity value {size} is below min value {low} for the AutoScalingGroup."
        )
