"""Offers any `Provider` to an unmodified Cluster Autoscaler, over its `externalgrpc` protocol.

It needs the `grpc` extra.
"""

from nodegroups.grpc._link import MutualTls
from nodegroups.grpc._server import Server

__all__ = ["MutualTls", "Server"]
