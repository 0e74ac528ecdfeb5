"""The documents as lines for a terminal."""
