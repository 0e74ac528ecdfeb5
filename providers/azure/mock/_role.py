"""The caller's role in the mock: what it may do, and how Azure lists that."""

import re
from collections.abc import Sequence

from werkzeug import Request, Response

from providers.azure.mock._resources import RESOURCE_GROUP, SUBSCRIPTION
from providers.azure.mock._wire import Refusal, paged

PERMISSIONS = re.compile(
    rf"/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}"
    r"(/providers/Microsoft\.Compute/virtualMachineScaleSets/(?P<name>[^/]+)|/providers/.+)?"
    r"/providers/Microsoft\.Authorization/permissions",
    re.IGNORECASE,
)
_VERBS = {"GET": "read", "PATCH": "write", "PUT": "write", "POST": "action", "DELETE": "delete"}


class Role:
    """Every action on the subscription but those in `denied`, and every action on the sets in `owned`."""

    def __init__(self) -> None:
        self.denied: Sequence[str] = ()
        self.owned: set[str] = set()

    def require(self, method: str, path: str, name: str) -> None:
        """`path` is the request's from the provider on, in lower case, without the resource's `name`."""
        resource = re.sub(r"^locations/\w+", "locations", path.removesuffix("/latest"))
        action = f"microsoft.compute/{resource}/{_VERBS[method]}"
        if name not in self.owned and action in map(str.lower, self.denied):
            message = f"The client does not have authorization to perform action '{action}' over this scope."
            raise Refusal(403, "AuthorizationFailed", message)

    def require_linked(self, action: str) -> None:
        if action.lower() in map(str.lower, self.denied):
            message = f"The client does not have permission to perform action '{action}' on the linked scope."
            raise Refusal(403, "LinkedAuthorizationFailed", message)

    def permissions(self, request: Request, name: str) -> Response:
        """Of the resource group, or of the set `name`."""
        roles = [{"actions": ["*"], "notActions": list(self.denied)}]
        if name.lower() in self.owned:
            roles.append({"actions": ["Microsoft.Compute/virtualMachineScaleSets/*"], "notActions": []})
        return paged(request, roles, lambda role: role | {"dataActions": [], "notDataActions": []})
