"""EC2's instant fleets, their instances and capacity reservations. Moto's neither boot nor fail."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.ec2.exceptions import InvalidInstanceIdError

from nodegroups import LaunchFailure, Origin
from nodegroups.testing import Fault, GroupSpec
from providers._common.mock_server import DropConnection
from providers.aws._api import Json
from providers.aws.mock._base_service import BaseService
from providers.aws.mock._origins import resolved_image
from providers.aws.mock._state import FleetInstance

_TAGGABLE = ("fleet", "instance", "network-interface", "volume")
_CODES = {
    LaunchFailure.OUT_OF_CAPACITY: "InsufficientInstanceCapacity",
    LaunchFailure.OVER_QUOTA: "VcpuLimitExceeded",
}
_TERMINATED_TIME = 3600


class Fleets(BaseService):
    """The part of the mock's EC2 API that is about instances outside Auto Scaling groups."""

    def groups_concerned(self) -> list[str | None]:
        known = self.cloud.fleet_instances
        named = [known[i].group_id for i in self._get_param("InstanceIds", []) if i in known]
        return [self._tags().get(Origin.NAME_TAG), *named, *self.filter(f"tag:{Origin.NAME_TAG}")]

    def filter(self, name: str) -> list[str]:
        return [value for f in self._get_param("Filters", []) if f["Name"] == name for value in f["Values"]]

    def create_fleet(self) -> Any:
        """Only instant fleets. They take their first override."""
        token, answers = self._get_param("ClientToken", ""), self.cloud.fleet_answers
        if self._get_param("Type") != "instant" or len(token) > 64:
            raise ServiceException("InvalidParameterValue", "Type or ClientToken is not valid")
        request = {key: value for key, value in self.params.items() if key != "ClientToken"}
        if not token or token not in answers:
            answers[token] = request, self._launch()
        elif answers[token][0] != request:
            raise ServiceException("IdempotentParameterMismatch", "The token was used for another request")
        return self._reply(ActionResult(answers[token][1]))

    def terminate_instances(self) -> Any:
        ids, known = self._get_param("InstanceIds", []), self.cloud.fleet_instances
        if unknown := [i for i in ids if i not in known or not self._described(known[i])]:
            raise InvalidInstanceIdError(unknown)
        if protected := [i for i in ids if known[i].is_protected]:
            raise ServiceException(
                "OperationNotPermitted", f"The instance '{protected[0]}' may not be terminated"
            )
        for each in (known[i] for i in ids):
            if any(member.id == each.id for member in self.cloud.group(each.group_id).staying()):
                self.cloud.remove(each.group_id, each.id)
        return self._reply(ActionResult({"TerminatingInstances": [{"InstanceId": i} for i in ids]}))

    def describe_capacity_reservations(self) -> Any:
        states = self.filter("state")
        listed = [
            each | {"AvailableInstanceCount": self._free(each)}
            for each in self.cloud.reservations
            if not states or each["State"] in states
        ]
        reservations, token = self.page(listed, 1000, 1000, "MaxResults")
        return ActionResult({"CapacityReservations": reservations, "NextToken": token})

    def fleet_instances(self) -> list[Json]:
        """As DescribeInstances shows them now."""
        return list(filter(None, map(self._described, list(self.cloud.fleet_instances.values()))))

    def _reply(self, result: Any) -> Any:
        groups = list(filter(None, self.groups_concerned())) or [""]
        if self.cloud.loses_reply(groups[0]):
            raise DropConnection
        return result

    def _launch(self) -> Json:
        config, capacity = (
            self._get_param("LaunchTemplateConfigs")[0],
            self._get_param("TargetCapacitySpecification"),
        )
        override, data = config["Overrides"][0], self._template_data(config["LaunchTemplateSpecification"])
        subnet, name = self.ec2_backend.get_subnet(override["SubnetId"]), override["InstanceType"]
        tags = _instance_tags(data.get("TagSpecifications", ())) | self._tags()
        check_tags(tags, self._get_param("TagSpecifications", []))
        image = self.ec2_backend.amis.get(
            resolved_image(self.cloud.account, override.get("ImageId") or data["ImageId"])
        )
        shape = self.cloud.account.spec(
            tags.get(Origin.NAME_TAG) or f"fleet-{len(self.cloud.fleet_answers)}", name
        )
        if name not in self.cloud.account.types_on_sale:
            return _answer(
                [], "InvalidFleetConfiguration", f"{name} is not supported in {subnet.availability_zone}"
            )
        if image is None or (image.architecture == "arm64") != (shape.arch == "arm64"):
            return _answer([], "InvalidParameterValue", f"The image does not exist, or does not suit {name}")
        is_spot = capacity.get("DefaultTargetCapacityType") == "spot"
        spec = replace(shape, zone=subnet.availability_zone[-1], spot=is_spot, machine_type=name)
        fields = {
            "InstanceType": name,
            "ImageId": image.id,
            "SubnetId": subnet.id,
            "SecurityGroups": [{"GroupId": each} for each in _security_groups(data)],
            "Placement": {"AvailabilityZone": subnet.availability_zone},
            "InstanceLifecycle": "spot" if is_spot else None,
            "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
            "CapacityReservationSpecification": data.get("CapacityReservationSpecification", {}),
        }
        origin = Origin.from_tags(spec.name, tags)
        return self._deliver(
            self.cloud.bootstrap(spec, origin, data), origin, fields, capacity["TotalTargetCapacity"]
        )

    def _deliver(self, spec: GroupSpec, origin: Origin | None, fields: Json, count: int) -> Json:
        cloud, ids = self.cloud, list[str]()
        group = cloud.fleet_group(spec, origin)
        for _ in range(count):
            if (stock := cloud.stock.get(spec.machine_type)) == 0:
                return _answer(ids, _CODES[LaunchFailure.OUT_OF_CAPACITY], "There is not enough capacity")
            reservation = self._reservation(fields)
            if _target(fields) and not reservation:
                return _answer(ids, "ReservationCapacityExceeded", "The reservation is full")
            if (member := cloud.launch_once(group)) is None:
                return _answer(
                    ids, _CODES[group.failure or LaunchFailure.OUT_OF_CAPACITY], "It was not launched"
                )
            if stock:
                cloud.stock[spec.machine_type] -= 1
            own = fields | {"InstanceId": member.id, "CapacityReservationId": reservation}
            cloud.fleet_instances[member.id] = FleetInstance(member.id, group.id, member.created, own)
            ids.append(member.id)
        return _answer(ids)

    def _template_data(self, named: Json) -> Json:
        ec2 = self.ec2_backend
        if not named.get("Version"):
            raise ServiceException("MissingParameter", "The launch template version must be specified")
        template_id = named.get("LaunchTemplateId") or ec2.launch_template_name_to_ids.get(
            named["LaunchTemplateName"]
        )
        if template_id not in ec2.launch_templates:
            raise ServiceException("InvalidLaunchTemplateId.NotFound", "The launch template does not exist")
        return dict(ec2.get_launch_template(template_id).get_version(named["Version"]).data)

    def _tags(self) -> dict[str, str]:
        return _instance_tags(self._get_param("TagSpecifications", []))

    def _reservation(self, fields: Json) -> str | None:
        """The one that it names, or else an open one."""
        key = "CapacityReservationId" if _target(fields) else "InstanceMatchCriteria"
        wanted = (
            fields["InstanceType"],
            fields["Placement"]["AvailabilityZone"],
            _target(fields) or "open",
            "active",
        )
        keys = ("InstanceType", "AvailabilityZone", key, "State")
        matches = (r for r in self.cloud.reservations if tuple(map(r.get, keys)) == wanted and self._free(r))
        return (
            None if fields["InstanceLifecycle"] else next((r["CapacityReservationId"] for r in matches), None)
        )

    def _free(self, reservation: Json) -> int:
        used = sum(
            any(member.id == each.id for member in self.cloud.group(each.group_id).members)
            for each in self.cloud.fleet_instances.values()
            if each.fields["CapacityReservationId"] == reservation["CapacityReservationId"]
        )
        return max(0, int(reservation["TotalInstanceCount"]) - used)

    def _described(self, instance: FleetInstance) -> Json | None:
        """None while it is too new, and once it has long been terminated."""
        cloud, now = self.cloud, self.cloud.clock.now()
        member = next((m for m in cloud.view(instance.group_id).members if m.id == instance.id), None)
        if now < instance.created + cloud.listing_lag or (
            not member and cloud.has(Fault.STALE_READS, instance.group_id)
        ):
            return None
        if member is None:
            instance.ended = min(instance.ended, now)
            shown = instance.fields | {"State": {"Name": "terminated"}}
            return shown if now < instance.ended + _TERMINATED_TIME else None
        state = "pending" if now < cloud.pending_until(member) else "running"
        return instance.fields | {"State": {"Name": state if member.gone_at is None else "shutting-down"}}


def _security_groups(data: Json) -> Sequence[str]:
    """Those of the first network interface."""
    first: Json = next(iter(data.get("NetworkInterfaces", ())), {})
    return list(first.get("Groups") or data.get("SecurityGroupIds", ()))


def _target(fields: Json) -> str:
    named = fields["CapacityReservationSpecification"].get("CapacityReservationTarget", {})
    return str(named.get("CapacityReservationId", ""))


def _instance_tags(specifications: Any) -> dict[str, str]:
    own = (each for each in specifications if each.get("ResourceType") == "instance")
    return {tag["Key"]: tag.get("Value", "") for each in own for tag in each.get("Tags", ())}


def check_tags(tags: dict[str, str], specifications: Sequence[Json] = ()) -> None:
    if len(tags) > 50:
        raise ServiceException(
            "TagLimitExceeded", "The maximum number of tags for a resource has been reached"
        )
    if any(key.startswith("aws:") or len(key) > 128 or len(value) > 256 for key, value in tags.items()):
        raise ServiceException("InvalidParameterValue", "A tag is reserved for AWS, or is too long")
    if any(each["ResourceType"] not in _TAGGABLE for each in specifications):
        raise ServiceException("InvalidParameterValue", "A fleet cannot tag that type of resource")


def _answer(ids: list[str], code: str = "", message: str = "") -> Json:
    return {
        "Instances": [{"InstanceIds": ids}] if ids else [],
        "Errors": [{"ErrorCode": code, "ErrorMessage": message}] if code else [],
    }
