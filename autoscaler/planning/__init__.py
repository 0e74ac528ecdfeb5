"""Pure decisions: no clock, no I/O, and no randomness but the seeded one that is passed in."""
