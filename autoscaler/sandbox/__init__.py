"""The loop on a simulated cluster and a virtual clock."""
