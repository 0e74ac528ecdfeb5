"""The few failures that callers react to differently."""


class NodeGroupsError(Exception):
    """Base of every error of the kit. The message is written for the person who must mend it."""


class BadConfiguration(NodeGroupsError):
    """A setting is wrong or cannot be driven safely. Retrying is useless; the message has the remedy."""


class ProviderUnavailable(BadConfiguration):
    """No usable provider has this name: it is unknown, broken or ambiguous, or its SDK is missing."""


class CloudError(NodeGroupsError):
    """A call to the cloud failed. Unless it is an `OutcomeUnknown`, it changed nothing.

    Raised as it is when no subclass fits, as for a read that timed out.
    """


class OutOfCapacity(CloudError):
    """The cloud has no such machines now. Try another group."""


class OverQuota(CloudError):
    """The account may not have more of these machines. Try another group."""


class Throttled(CloudError):
    """Too many calls. Try the same thing later."""


class Denied(CloudError):
    """The credentials are wrong or lack a permission."""


class Refused(CloudError):
    """The request breaks a rule, such as the group's bounds. Repeating it will not help."""


class Conflict(CloudError):
    """The group is not as the caller saw it, or is busy with another write. Refresh and decide again."""


class OutcomeUnknown(CloudError):
    """A write may or may not have landed.

    Neither undo it nor send another: refresh until the group shows what happened.
    """
