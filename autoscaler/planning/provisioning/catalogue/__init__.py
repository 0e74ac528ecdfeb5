"""Buys from the pools that have a pattern, whose offerings run to thousands."""
