"""Karpenter's EC2NodeClass as a pattern."""
