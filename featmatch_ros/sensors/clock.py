"""Tells a late frame from a clock that has jumped back."""

import math
import numbers

from featmatch_ros.errors import InputError, StaleFrameError

NOMINAL_PERIOD = 1 / 30
MAX_LATENESS = 0.25  # seconds; a frame that is older still means that time has jumped back
MAX_LATE_RUN = 2  # more late frames in a row, each after the one before, are a short jump


class Clock:
    """Turns a stream's stamps into times that only rise, until it reports a jump."""

    def __init__(self) -> None:
        self._last_stamp = -math.inf  # the last one that was accepted
        self._now = -math.inf  # runs ahead of that while frames come without stamps
        self._late_run: list[float] = []  # the rising stamps of the late frames since then

    def advance(self, stamp: float | None) -> tuple[float, bool]:
        """The frame's time, and whether time has jumped back. A stream of None or 0 runs at 30 Hz."""
        if stamp is not None and not (isinstance(stamp, numbers.Real) and math.isfinite(stamp)):
            raise InputError(f"a stamp is a finite number of seconds, not {stamp!r}")
        if stamp is None or stamp == self._last_stamp == 0:
            self._now = max(0, self._now + NOMINAL_PERIOD)
            return self._now, False
        if 0 <= self._last_stamp - stamp <= MAX_LATENESS:
            self._refuse_unless_jump(stamp)
        jumped = stamp <= self._now
        self._last_stamp = self._now = float(stamp)
        self._late_run = []
        return self._now, jumped

    def _refuse_unless_jump(self, stamp: float) -> None:
        """A late frame is skipped, but a run of them shows that the camera's clock was set back."""
        continues_run = bool(self._late_run) and self._late_run[-1] < stamp < self._last_stamp
        if not continues_run:
            self._late_run = []
        self._late_run.append(stamp)
        if len(self._late_run) <= MAX_LATE_RUN:
            raise StaleFrameError(
                f"the stamp {stamp:.6f} is not after the last frame's, {self._last_stamp:.6f}"
            )
