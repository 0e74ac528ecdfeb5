"""AWS Auto Scaling groups, through boto3."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from nodegroups import Clock, Context, Flag, Provider

if TYPE_CHECKING:
    from nodegroups.testing import ServedCloud

__all__ = ["plugin"]


class _AwsPlugin:
    description = "AWS Auto Scaling groups and EKS managed node groups"
    requires: Mapping[str, str] = {"boto3": "aws"}
    flags: Sequence[Flag] = (
        Flag(
            "aws-use-static-instance-list",
            False,
            "Accepted with a warning: only the instance types in use are ever described.",
        ),
        Flag(
            "aws-eni-max-pods",
            False,
            "Plan new nodes with the pod limit of the VPC CNI without prefix delegation, instead of 110.",
        ),
        Flag("aws-eks", True, "Ask EKS for the labels, taints and updates of its managed node groups."),
        Flag("aws-prices", True, "Ask AWS for the on-demand and spot prices of groups that declare none."),
        Flag(
            "interruption-queue",
            "",
            "The name or URL of an SQS queue of AWS's notices, for --handle-interruptions to read.",
        ),
    )

    def create(self, context: Context) -> Provider:
        from providers.aws._provider import AwsProvider

        return AwsProvider(context)

    def mock(self, clock: Clock) -> "ServedCloud":
        from providers.aws.mock import AwsCloud

        return AwsCloud(clock)


plugin = _AwsPlugin()
