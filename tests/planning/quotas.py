"""A builder of CapacityQuotas."""


def quota(name="q", labels=None, selector=None, **limits):
    selector = {"matchLabels": labels} if labels else selector
    spec = {"limits": {"resources": limits}} | ({"selector": selector} if selector else {})
    head = {"apiVersion": "autoscaling.x-k8s.io/v1alpha1", "kind": "CapacityQuota"}
    return head | {"metadata": {"name": name}, "spec": spec}
