"""The loop on a real cluster."""
