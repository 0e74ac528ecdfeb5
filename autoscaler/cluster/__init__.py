"""Pods, nodes and their kin: decoded from the wire, and held as classes and arrays."""
