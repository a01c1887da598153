"""Tells a late frame from a clock that has jumped back."""

import math
import numbers

from featmatch_ros.errors import InputError, StaleFrameError

NOMINAL_PERIOD = 1 / 30
MAX_LATENESS = 0.25  # seconds
MAX_LATE_RUN = 2  # more late frames in a row, each after the last, are a short jump


class Clock:
    def __init__(self) -> None:
        self._given = self._now = -math.inf
        self._late: list[float] = []

    def advance(self, stamp: float | None) -> tuple[float, bool]:
        """The frame's time, and whether time has jumped back. A stream of None or 0 runs at 30 Hz."""
        if stamp is not None and not (isinstance(stamp, numbers.Real) and math.isfinite(stamp)):
            raise InputError(f"a stamp is a finite number of seconds, not {stamp!r}")
        if stamp is None or stamp == self._given == 0:
            self._now = max(0, self._now + NOMINAL_PERIOD)
            return self._now, False
        if 0 <= self._given - stamp <= MAX_LATENESS:
            self._late = (
                [*self._late, stamp] if self._late and self._late[-1] < stamp < self._given else [stamp]
            )
            if len(self._late) <= MAX_LATE_RUN:
                raise StaleFrameError(
                    f"the stamp {stamp:.6f} is not after the last frame's, {self._given:.6f}"
                )
        jumped = stamp <= self._now
        self._given = self._now = float(stamp)
        self._late = []
        return self._now, jumped
