"""Compute Engine on loopback, for the real SDK to talk to."""

from providers.gcp.mock._cloud import GceCloud

__all__ = ["GceCloud"]
