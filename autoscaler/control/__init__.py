"""The loop: observing the groups, and carrying a plan out."""
