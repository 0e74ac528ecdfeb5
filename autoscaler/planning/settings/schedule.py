"""A window of time that comes back."""

import math
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST = 366 * 24 * 3600


class Schedule:
    """Opens whenever a cron line fires, in UTC, and stays open for so many seconds."""

    def __init__(self, line: str, seconds: float) -> None:
        # Kubernetes and Karpenter take `?` for `*`.
        self._line, self._seconds = _SHORTHANDS.get(line.strip().lower(), line.replace("?", "*")), seconds
        if not 0 < seconds <= _LONGEST:
            raise ValueError("duration must be above 0s, and at most a year")
        try:
            if len(self._line.split()) != 5:
                raise CronSimError("it needs five fields")
            CronSim(self._line, datetime.fromtimestamp(0, UTC))
        except CronSimError as error:
            problem = f"schedule {line!r} is not a cron line ({str(error).lower()})"
            raise ValueError(f"{problem}; write it like '0 9 * * 1-5'") from None

    def covers(self, now: float) -> bool:
        return self._opening(now) <= now

    def next_change(self, now: float) -> float:
        """When it opens or, if it is open, the earliest that it may close."""
        opening = self._opening(now)
        return opening + self._seconds if opening <= now else opening

    def _opening(self, now: float) -> float:
        """Of the first window that has not closed."""
        firing = next(CronSim(self._line, datetime.fromtimestamp(now - self._seconds, UTC)), None)
        return firing.timestamp() if firing else math.inf
