"""Steers scale-in, so that the pods which a ReplicaSet drops leave whole nodes empty."""
