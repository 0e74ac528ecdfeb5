"""Hands each request to the service that it was signed for."""

import base64
import re
from fnmatch import fnmatchcase
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.request import Request as MotoRequest
from moto.core.responses import ActionResult
from moto.ec2.exceptions import InvalidInstanceIdError
from moto.ec2.responses import EC2Response
from moto.eks.responses import EKSResponse
from werkzeug import Request, Response

from providers.aws.mock._autoscaling import AutoScaling
from providers.aws.mock._base_service import BaseService
from providers.aws.mock._fleets import Fleets, check_tags
from providers.aws.mock._identity import Iam, Sts
from providers.aws.mock._node_classes import ssm
from providers.aws.mock._origins import resolved_image
from providers.aws.mock._prices import price_list, spot_history
from providers.aws.mock._sqs import sqs
from providers.aws.mock._state import AwsState

_SIGNED_FOR = re.compile(r"Credential=[^/]+/\d+/[^/]+/(\w+)/aws4_request")


class _Ec2(Fleets, EC2Response):  # type: ignore[misc]
    throttling = ("RequestLimitExceeded", "Request limit exceeded.")

    def describe_instance_types(self) -> Any:
        if len(self._get_param("InstanceTypes", [])) > 100:
            raise ServiceException("InvalidParameterValue", "At most 100 instance types can be named")
        found = super().describe_instance_types().result["InstanceTypes"]
        types, token = self.page(found, 100, 100, "MaxResults")
        return ActionResult({"InstanceTypes": types, "NextToken": token})

    def describe_instance_type_offerings(self) -> Any:
        zones = [self.region + zone for zone in "abc"]
        listed = [
            {"InstanceType": name, "LocationType": "availability-zone", "Location": zone}
            for zone in zones
            if zone in (self.filter("location") or zones)
            for name in sorted(self.cloud.account.types_on_sale)
        ]
        offerings, token = self.page(listed, 1000, 1000, "MaxResults")
        return ActionResult({"InstanceTypeOfferings": offerings, "NextToken": token})

    def create_launch_template(self) -> Any:
        if len(base64.b64decode(self._get_param("LaunchTemplateData", {}).get("UserData", ""))) > 16384:
            raise ServiceException("InvalidUserData.Malformed", "User data is limited to 16384 bytes.")
        for each in self._get_param("TagSpecifications", []):
            check_tags({tag["Key"]: tag.get("Value", "") for tag in each["Tags"]})
        return super().create_launch_template()

    def describe_launch_template_versions(self) -> Any:
        reply = super().describe_launch_template_versions()
        for version in reply.result["LaunchTemplateVersions"] if self._get_param("ResolveAlias") else ():
            data = version["LaunchTemplateData"]
            image = resolved_image(self.cloud.account, data.get("ImageId", ""))
            version["LaunchTemplateData"] = data | {"ImageId": image}
        return reply

    def get_instance_types_from_instance_requirements(self) -> Any:
        wanted, architectures = self._get_param("InstanceRequirements"), self._get_param("ArchitectureTypes")
        matches = [
            {"InstanceType": found["InstanceType"]}
            for found in self.ec2_backend.instance_types
            if set(architectures) & set(found["ProcessorInfo"]["SupportedArchitectures"])
            and _meets(found, wanted)
        ]
        types, token = self.page(matches, 1000, 1000, "MaxResults")
        return ActionResult({"InstanceTypes": types, "NextToken": token})

    def describe_spot_price_history(self) -> Any:
        names = self._get_param("InstanceTypes", []) or self.filter("instance-type")
        history = spot_history(self.cloud, names, self._get_param("ProductDescriptions", []))
        prices, token = self.page(history, 1000, 1000, "MaxResults")
        return ActionResult({"SpotPriceHistory": prices, "NextToken": token or ""})

    def describe_instances(self) -> Any:
        """Of a machine in an Auto Scaling group, only its id, type, image, capacity type and group."""
        named = set(self._get_param("InstanceIds", []))
        ids = named or set(self.filter("instance-id"))
        in_groups = [
            {
                "InstanceId": member.id,
                "InstanceType": self.cloud.origins[member.id].listed["InstanceType"],
                "ImageId": self.cloud.origins[member.id].image,
                "InstanceLifecycle": "spot" if self.cloud.is_spot(group, member) else None,
                "Tags": [{"Key": "aws:autoscaling:groupName", "Value": group.id}],
            }
            for group in self.cloud.groups.values()
            for member in group.members
            if member.id not in self.cloud.fleet_instances
        ]
        filters = self._get_param("Filters", [])
        instances = [
            each
            for each in (*in_groups, *self.fleet_instances())
            if (not ids or each["InstanceId"] in ids) and all(_has_tag(each, wanted) for wanted in filters)
        ]
        if unknown := named - {instance["InstanceId"] for instance in instances}:
            raise InvalidInstanceIdError(sorted(unknown))
        shown, token = self.page(instances, 1000, 1000, "MaxResults")
        return ActionResult({"Reservations": [{"Instances": [i]} for i in shown], "NextToken": token})

    def describe_instance_status(self) -> Any:
        """Only each machine's scheduled events."""
        codes = set(self.filter("event.code"))
        statuses = [
            {"InstanceId": member.id, "Events": events}
            for group in self.cloud.groups.values()
            for member in group.staying()
            for events in [self.cloud.scheduled_events.get(member.id, [])]
            if not codes or codes & {event["Code"] for event in events}
        ]
        shown, token = self.page(statuses, 1000, 1000, "MaxResults")
        return ActionResult({"InstanceStatuses": shown, "NextToken": token})


class _Eks(BaseService, EKSResponse):  # type: ignore[misc]
    throttling = ("ThrottlingException", "Rate exceeded")


_SERVICES: dict[str, type[BaseService]] = {
    "autoscaling": AutoScaling,
    "ec2": _Ec2,
    "eks": _Eks,
    "iam": Iam,
    "sts": Sts,
}


def dispatch(cloud: AwsState, request: Request) -> Response:
    signed = _SIGNED_FOR.search(request.headers.get("Authorization", ""))
    if signed and signed[1] == "pricing":
        return price_list(cloud, request)
    if signed and signed[1] == "sqs":
        return sqs(cloud, request)
    if signed and signed[1] == "ssm":
        return ssm(cloud, request)
    if not signed or signed[1] not in _SERVICES:
        return Response(
            f"This mock takes signed requests for {', '.join(_SERVICES)}, pricing, sqs and ssm.\n", 403
        )
    again = MotoRequest.from_primitives(request.method, request.url, request.headers, request.get_data())
    again.from_wsgi_server = True
    status, headers, body = _SERVICES[signed[1]](cloud)._dispatch(again)
    return Response(body, status, headers)


def _has_tag(instance: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """True for a filter that is not about tags."""
    name, tags = wanted["Name"], {tag["Key"]: tag["Value"] for tag in instance["Tags"]}
    if name == "tag-key":
        return not tags.keys().isdisjoint(wanted["Values"])
    return not name.startswith("tag:") or tags.get(name.removeprefix("tag:")) in wanted["Values"]


def _meets(found: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """By cpu, memory, GPUs and name; other requirements are not simulated."""
    amounts = {
        "VCpuCount": found["VCpuInfo"]["DefaultVCpus"],
        "MemoryMiB": found["MemoryInfo"]["SizeInMiB"],
        "AcceleratorCount": sum(gpu["Count"] for gpu in found.get("GpuInfo", {}).get("Gpus", ())),
    }

    def named(key: str, default: list[str]) -> bool:
        return any(fnmatchcase(found["InstanceType"], pattern) for pattern in wanted.get(key, default))

    return (
        all(
            wanted[k].get("Min", 0) <= n <= wanted[k].get("Max", n) for k, n in amounts.items() if k in wanted
        )
        and named("AllowedInstanceTypes", ["*"])
        and not named("ExcludedInstanceTypes", [])
    )
