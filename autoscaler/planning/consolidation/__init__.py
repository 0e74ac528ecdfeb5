"""Makes the fleet cheaper, by deleting nodes and by replacing them. `passes.consolidate` is the way in."""
