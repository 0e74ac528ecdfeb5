"""Estimated prices, from a small table of each large cloud's list prices."""

from autoscaler.control.list_prices.estimates import MachineType, estimate, gpu_model_of, machine_types

__all__ = ["MachineType", "estimate", "gpu_model_of", "machine_types"]
