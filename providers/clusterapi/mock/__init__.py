"""A machine controller with no machines behind it: on a loopback API server, or in a test cluster."""

from providers.clusterapi.mock._cluster import ClusterCloud
from providers.clusterapi.mock._loopback import LoopbackCloud

__all__ = ["ClusterCloud", "LoopbackCloud"]
