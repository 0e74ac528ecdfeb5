"""The cheapest fleet for some pods, and keeping to it until they run."""
