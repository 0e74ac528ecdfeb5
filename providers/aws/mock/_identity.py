"""Who the caller is, and IAM's simulation of its policy."""

from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult

from providers.aws.mock._base_service import BaseService
from providers.aws.mock._state import AwsState

_ROLE = "autoscaler"


class Sts(BaseService):
    """The mock's STS API, to which every caller is one role."""

    def __init__(self, cloud: AwsState) -> None:
        super().__init__(cloud)
        self.service_name, self.automated_parameter_parsing = "sts", True

    def get_caller_identity(self) -> Any:
        account = self.cloud.account.id
        return ActionResult({"Account": account, "Arn": f"arn:aws:sts::{account}:assumed-role/{_ROLE}/pod"})


class Iam(BaseService):
    """The mock's IAM API. Its policy is what `errors` denies, and `required_tag`."""

    def __init__(self, cloud: AwsState) -> None:
        super().__init__(cloud)
        self.service_name, self.automated_parameter_parsing = "iam", True

    def get_instance_profile(self) -> Any:
        name = self._get_param("InstanceProfileName")
        if (role := self.cloud.account.instance_profiles.get(name)) is None:
            return self._failure("NoSuchEntity", f"Instance Profile {name} cannot be found.")
        return ActionResult({"InstanceProfile": {"InstanceProfileName": name, "Roles": [{"RoleName": role}]}})

    def simulate_principal_policy(self) -> Any:
        if self._get_param("PolicySourceArn") != f"arn:aws:iam::{self.cloud.account.id}:role/{_ROLE}":
            raise ServiceException("InvalidInput", "PolicySourceArn must name a user, a group or a role")
        # The simulation knows a resource's tags only from the request.
        given = {e["ContextKeyName"]: e["ContextKeyValues"] for e in self._get_param("ContextEntries", [])}
        required = {f"aws:ResourceTag/{tag[0]}": [tag[1]]} if (tag := self.cloud.required_tag) else {}
        results = [
            {
                "EvalActionName": action,
                "EvalDecision": "allowed"
                if required.items() <= given.items() and self.cloud.errors.get(action) != "AccessDenied"
                else "implicitDeny",
                "MissingContextValues": sorted(required.keys() - given.keys()),
            }
            for action in self._get_param("ActionNames")
        ]
        return ActionResult({"EvaluationResults": results, "IsTruncated": False})
