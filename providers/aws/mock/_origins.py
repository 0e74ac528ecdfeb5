"""What each machine was launched from. Moto would show its group's present settings instead."""

from base64 import b64decode, b64encode
from typing import Any, NamedTuple

from providers.aws.mock._account import Account

_BY_PARAMETER = "resolve:ssm:"


class Origin(NamedTuple):
    listed: dict[str, Any]
    """Its fields in the listing of its group."""
    image: str


def next_origin(account: Account, settings: Any, instance_type: str) -> Origin:
    """That of the next machine of a group in moto. A mixed policy launches its first override."""
    listed: dict[str, Any] = {"InstanceType": instance_type}
    if settings.ec2_launch_template is None:
        listed["LaunchConfigurationName"] = settings.launch_config.name
        return Origin(listed, settings.launch_config.image_id)
    version = _next_version(account, settings)
    listed["LaunchTemplate"] = _specification(version)
    if image := _first_override(settings).get("ImageId"):
        return Origin(listed | {"ImageId": image}, image)
    return Origin(listed, resolved_image(account, version.image_id))


def resolved_image(account: Account, image: str) -> str:
    name = image.removeprefix(_BY_PARAMETER)
    return account.parameters.get(name, image) if image.startswith(_BY_PARAMETER) else image


def renew_launch_settings(account: Account, settings: Any) -> None:
    """Point a group at a new version of a launch template of its own, since groups may share theirs."""
    if settings.ec2_launch_template is None:
        data = {"InstanceType": settings.instance_type, "ImageId": settings.image_id}
    else:
        data = dict(_next_version(account, settings).data)
    data["UserData"] = b64encode(b64decode(data.get("UserData") or "") + b"# changed\n").decode()
    name = f"{settings.name}-nodes"
    if name in account.ec2.launch_template_name_to_ids:
        version = account.ec2.get_launch_template_by_name(name).create_version(data, "")
    else:
        version = account.ec2.create_launch_template(name, "", data, {}).latest_version()
    settings.ec2_launch_template, settings.launch_configuration_name = version.template, None
    settings.launch_template_version = settings.provided_launch_template_version = str(version.number)
    if policy := settings.mixed_instances_policy:
        policy["LaunchTemplate"]["LaunchTemplateSpecification"] = _specification(version)
        _first_override(settings).pop("LaunchTemplateSpecification", None)


def _next_version(account: Account, settings: Any) -> Any:
    if not (own := _first_override(settings).get("LaunchTemplateSpecification")):
        return settings.ec2_launch_template.get_version(settings.launch_template_version)
    template_id = (
        own.get("LaunchTemplateId") or account.ec2.launch_template_name_to_ids[own["LaunchTemplateName"]]
    )
    return account.ec2.get_launch_template(template_id).get_version(own.get("Version") or "$Default")


def _first_override(settings: Any) -> dict[str, Any]:
    policy = settings.mixed_instances_policy or {"LaunchTemplate": {}}
    first: dict[str, Any] = (policy["LaunchTemplate"].get("Overrides") or [{}])[0]
    return first


def _specification(version: Any) -> dict[str, str]:
    return {
        "LaunchTemplateId": version.template.id,
        "LaunchTemplateName": version.template.name,
        "Version": str(version.number),
    }
