"""What a group's settings say about its members: which are out of date, and what repairs them."""

import re
from dataclasses import dataclass
from typing import Self

from providers.gcp._api import Message
from providers.gcp._names import last_part, part_after

GKE_GROUP = re.compile(r"gk[e3]-.+-grp")


@dataclass(frozen=True, slots=True)
class Upkeep:
    """One group's, as far as it concerns an `Instance`."""

    template: str
    """The URL of the template to judge members by. Empty if all count as current."""
    repaired_by: str | None

    @classmethod
    def of(cls, mig: Message) -> Self:
        return cls(_wanted_template(mig), _autohealing(mig))

    def drift(self, template: str) -> str | None:
        """Of an idle member that has this template."""
        if not (self.template and template) or _identity(template) == _identity(self.template):
            return None
        return f"it has instance template {_identity(template)}, not {_identity(self.template)}"


def _wanted_template(mig: Message) -> str:
    # GKE upgrades a node pool by changing its groups' template, and then drains the nodes itself.
    if mig.update_policy.type_ != "OPPORTUNISTIC" or GKE_GROUP.fullmatch(mig.name):
        return ""
    # Our list of members may be older than an update that has reached them all.
    if mig.status.version_target.is_reached:
        return ""
    urls = [version.instance_template for version in mig.versions] or [mig.instance_template]
    return str(urls[0]) if len(urls) == 1 else ""


def _identity(url: str) -> str:
    """Without the host and the project, each of which has more than one spelling."""
    region = part_after("regions", url)
    return f"{region}/{last_part(url)}" if region else last_part(url)


def _autohealing(mig: Message) -> str | None:
    policy = mig.instance_lifecycle_policy
    action = policy.on_failed_health_check
    if action in ("", "DEFAULT_ACTION"):
        action = policy.default_action_on_failure
    check = next((each.health_check for each in mig.auto_healing_policies if each.health_check), None)
    return f"autohealing by health check {last_part(check)}" if check and action != "DO_NOTHING" else None
