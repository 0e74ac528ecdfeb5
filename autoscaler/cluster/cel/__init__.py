"""The CEL expressions by which classes and claims select devices."""

from autoscaler.cluster.cel.selector import Selector, compile_selector, is_installed
from autoscaler.cluster.cel.values import Attribute, SelectorError, Version

__all__ = ["Attribute", "Selector", "SelectorError", "Version", "compile_selector", "is_installed"]
