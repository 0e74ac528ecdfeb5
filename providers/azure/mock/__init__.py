"""Azure's scale set API on loopback, for tests and demos."""

from providers.azure.mock._cloud import AzureCloud

__all__ = ["AzureCloud"]
