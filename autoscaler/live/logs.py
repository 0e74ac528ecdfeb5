"""The loop's notes as log lines."""

import sys

import structlog

from autoscaler.control.notes import Act, Note, Tell

_WARNINGS = (Act.WARN, Act.BACK_OFF, Act.UNDO)


def log_to_stderr(logging_format: str) -> Tell:
    """Both formats quote their values, so a name cannot forge a line or drive a terminal."""
    keys = ["timestamp", "level", "event", "message"]
    renderer = (
        structlog.processors.JSONRenderer()
        if logging_format == "json"
        else structlog.processors.KeyValueRenderer(key_order=keys)
    )
    logger = structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso"), renderer],
    )

    def tell(note: Note) -> None:
        log = logger.warning if note.act in _WARNINGS else logger.info
        log(note.act.value, message=str(note), **({"reason": note.reason.code} if note.reason else {}))

    return tell
