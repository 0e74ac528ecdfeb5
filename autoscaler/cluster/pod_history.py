"""The CSV file of pods that `autoscaler record` writes, and that `autoscaler simulate` replays."""

VERSION = 1
MAX_ROWS = 500_000
MAX_BYTES = 256 * 2**20
COLUMNS = (
    *("namespace", "name", "owner_kind", "workload", "cpu", "memory", "gpus", "start", "end"),
    *("recording_start", "recording_end", "history_version"),
)
"""The last three are the same in each row, so that they outlast sorting and filtering."""
