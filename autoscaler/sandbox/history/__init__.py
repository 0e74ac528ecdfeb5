"""Pod histories: CSV files of pods with their requests, starts and ends, and how they are replayed."""
