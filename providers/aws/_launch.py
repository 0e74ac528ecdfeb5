"""The machines that a group may launch, from its launch configuration, template or mixed policy."""

import json
import math
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from nodegroups import Clock, CloudError, Refused
from providers._common.shapes import Shape
from providers.aws._api import Api, Json, NotAllowed
from providers.aws._images import GIB, USUAL_DISK_GIB, Images, disk_gib, is_windows
from providers.aws._instance_types import MIB, InstanceType, InstanceTypes
from providers.aws._optional import OptionalRead, Patience, retry_delay

SOURCE_KEYS = ("LaunchConfigurationName", "LaunchTemplate", "MixedInstancesPolicy")
DISK = "ephemeral-storage"
PATIENCE = 120
_MATCHES_LIFETIME = 3600


@dataclass(frozen=True)
class Choice:
    """Instance types among which AWS chooses, with the instance requirements that they meet, if any."""

    types: list[InstanceType]
    requirements: Json | None = None


class Version(NamedTuple):
    """What a group's reference to a launch template led to."""

    number: str
    image: str = ""
    """Only where a parameter gives it."""


@dataclass
class Launch:
    """What a group may launch: its instance types and system, and whether the machines are spot."""

    choices: list[Choice] = field(default_factory=list)
    windows: bool = False
    spot: bool = False
    on_demand_base: int = 0
    on_demand_share: int = 0
    """With `spot`: how many machines are on-demand all the same, and what percentage of the rest."""
    warnings: list[str] = field(default_factory=list)
    disk_unknown: str | None = None
    """Why the size of the disk is assumed."""
    retry_after: float = math.inf
    """Seconds until a part that could not be read is worth another try."""
    versions: dict[str, Version] = field(default_factory=dict)
    """By `template_key`."""

    @property
    def image_can_move(self) -> bool:
        return any(version.image for version in self.versions.values())

    @property
    def types(self) -> list[InstanceType]:
        return [each for choice in self.choices for each in choice.types]


class LaunchReader:
    """The reader of a group's launch configuration, launch template or mixed policy."""

    def __init__(self, api: Api, clock: Clock, instance_types: InstanceTypes) -> None:
        self._api, self._instance_types = api, instance_types
        self._images = Images(api, clock)
        self._patience = Patience(clock, PATIENCE)
        self._matches: OptionalRead[str, list[str]] = OptionalRead(clock, _MATCHES_LIFETIME)

    def read(self, source: Json) -> Launch:
        """`source` holds a group's `SOURCE_KEYS`."""
        launch = Launch()
        if policy := source.get("MixedInstancesPolicy"):
            self._add_policy(launch, policy)
        elif template := source.get("LaunchTemplate"):
            data = self._add_template(launch, template, [{}])
            launch.spot = data.get("InstanceMarketOptions", {}).get("MarketType") == "spot"
        elif name := source.get("LaunchConfigurationName"):
            action = "autoscaling:DescribeLaunchConfigurations"
            for found in self._api.items(action, "LaunchConfigurations", LaunchConfigurationNames=[name]):
                launch.spot = bool(found.get("SpotPrice"))
                self._add(launch, found, self._image(launch, found), [{}])
        if not launch.types:
            raise Refused("; ".join(launch.warnings) or "its launch settings lead to no instance type")
        return launch

    def _add_policy(self, launch: Launch, policy: Json) -> None:
        base = policy["LaunchTemplate"]["LaunchTemplateSpecification"]
        by_template: dict[str, list[Json]] = {}
        for override in policy["LaunchTemplate"].get("Overrides") or [{}]:
            template = override.get("LaunchTemplateSpecification", base)
            by_template.setdefault(template_key(template), []).append(override)
        for key, overrides in by_template.items():
            try:
                self._add_template(launch, json.loads(key), overrides)
            except NotAllowed as error:
                if not all("InstanceType" in override for override in overrides):
                    raise
                self._do_without(launch, error)
                self._add(launch, {}, error, overrides)
        distribution = policy.get("InstancesDistribution", {})
        if (share := distribution.get("OnDemandPercentageAboveBaseCapacity", 100)) < 100:
            launch.on_demand_base, launch.on_demand_share = distribution.get("OnDemandBaseCapacity", 0), share
        launch.spot = share < 100

    def _add_template(self, launch: Launch, template: Json, overrides: list[Json]) -> Json:
        data = self._template_data(launch, template)
        self._add(launch, data, self._image(launch, data, template), overrides)
        return data

    def _add(self, launch: Launch, data: Json, image: Json | CloudError, overrides: list[Json]) -> None:
        """Add the machines of one launch template or configuration, `data`."""
        known = {} if isinstance(image, CloudError) else image
        launch.windows |= is_windows(known)
        if (disk := disk_gib(data.get("BlockDeviceMappings", ()), known)) is None:
            launch.disk_unknown = "its image has no EBS root volume" if known else str(image)
        sources = [o if o.keys() & {"InstanceType", "InstanceRequirements"} else data for o in overrides]
        names = [source["InstanceType"] for source in sources if source.get("InstanceType")]
        choices = [Choice(self._find(launch, names))] if names else []
        for source in sources:
            if not source.get("InstanceType") and (requirements := source.get("InstanceRequirements")):
                choices.append(Choice(self._matching(launch, requirements, image), requirements))
        for choice in choices:
            sized = [each.with_cpu_options(data.get("CpuOptions", {})) for each in choice.types]
            sized = [each.with_resource(DISK, (disk or USUAL_DISK_GIB) * GIB) for each in sized]
            launch.choices.append(Choice(sized, choice.requirements))

    def _find(self, launch: Launch, names: list[str]) -> list[InstanceType]:
        found = self._instance_types.find(names)
        if unknown := [name for name in names if name not in found]:
            launch.warnings.append(f"{self._api.region} has no instance type {', '.join(unknown)}")
        return list(found.values())

    def _template_data(self, launch: Launch, template: Json, *, resolve: bool = False) -> Json:
        """Its version is noted in `launch`."""
        found = template_version(self._api, template, resolve=resolve)
        data = dict(found.get("LaunchTemplateData", {}))
        image = data["ImageId"] if resolve and data.get("ImageId", "").startswith("ami-") else ""
        launch.versions[template_key(template)] = Version(str(found.get("VersionNumber", "")), image)
        return data

    def _image(self, launch: Launch, data: Json, template: Json | None = None) -> Json | CloudError:
        image_id = data.get("ImageId", "")
        try:
            if template and image_id.startswith(
                "resolve:"
            ):  # only then: it takes leave to read the parameter
                image_id = self._template_data(launch, template, resolve=True).get("ImageId", "")
            return self._images.describe(image_id)
        except CloudError as error:
            self._do_without(launch, error)
            return error

    def _do_without(self, launch: Launch, error: CloudError) -> None:
        """Go on without the part that failed, or raise while it is worth waiting for."""
        if not self._patience.has_run_out(error):
            raise error
        if not isinstance(error, Refused):
            launch.retry_after = min(launch.retry_after, retry_delay(error))

    def _matching(self, launch: Launch, requirements: Json, image: Json | CloudError) -> list[InstanceType]:
        """The types that meet `requirements`, or else one with the least that these allow."""
        failure = image
        if not isinstance(image, CloudError):
            question = {
                "ArchitectureTypes": [image["Architecture"]],
                "VirtualizationTypes": [image["VirtualizationType"]],
                # This call does not support the price thresholds.
                "InstanceRequirements": {k: v for k, v in requirements.items() if "Price" not in k},
            }
            try:
                names = self._matches.get(json.dumps(question), partial(self._ask_for_matches, question))
            except CloudError as error:
                self._do_without(launch, failure := error)
            else:
                return self._find(launch, names)
        launch.warnings.append(f"planning with the minimums of its instance requirements: {failure}")
        return [InstanceType(_least_allowed(requirements))]

    def _ask_for_matches(self, question: Json) -> list[str]:
        action = "ec2:GetInstanceTypesFromInstanceRequirements"
        return [match["InstanceType"] for match in self._api.items(action, "InstanceTypes", **question)]


def template_version(api: Api, template: Json, *, resolve: bool = False) -> Json:
    """What a group's reference to a launch template stands for. `resolve` looks up its image's parameter."""
    key = "LaunchTemplateId" if template.get("LaunchTemplateId") else "LaunchTemplateName"
    selection = {key: template[key], "Versions": [template.get("Version") or "$Default"]}
    if resolve:
        selection["ResolveAlias"] = True
    return next(api.items("ec2:DescribeLaunchTemplateVersions", "LaunchTemplateVersions", **selection), {})


def template_key(template: Json) -> str:
    """A group's reference to a launch template, as a key."""
    return json.dumps(template, sort_keys=True)


def _least_allowed(requirements: Json) -> Shape:
    nvidia = requirements.get("AcceleratorManufacturers") == ["nvidia"]
    return Shape(
        name="",
        cpu=requirements["VCpuCount"]["Min"],
        memory=requirements["MemoryMiB"]["Min"] * MIB,
        gpus=requirements.get("AcceleratorCount", {}).get("Min", 1) if nvidia else 0,
        arch="",
    )
