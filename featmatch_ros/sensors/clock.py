"""Time. A stamp is integer nanoseconds, and a duration in a formula is seconds.

Every stream tells a late message from a clock that has jumped back by the one rule of `has_jumped_back`.
"""

import math
import numbers

from featmatch_ros.errors import InputError, StaleFrameError

SECOND = 10**9
NOMINAL_RATE = 30  # Hz, of images that come without times
MAX_LATENESS = SECOND // 4
MAX_LATE_RUN = 2  # more late frames in a row, each after the one before, are a short jump


def nanoseconds(seconds: float) -> int:
    """A caller's stamp as ours. The whole seconds stay apart, or their product would lose digits."""
    if not (isinstance(seconds, numbers.Real) and math.isfinite(seconds)):
        raise InputError(f"a stamp is a finite number of seconds, not {seconds!r}")
    whole, fraction = divmod(float(seconds), 1)
    return int(whole) * SECOND + round(fraction * SECOND)


def has_jumped_back(newest_ns: float, stamp_ns: float) -> bool:
    """Whether a stamp is too old to be merely late, beside the newest of its stream."""
    return stamp_ns < newest_ns - MAX_LATENESS


class Clock:
    """Turns a stream's stamps into stamps that only rise, until it reports a jump."""

    def __init__(self) -> None:
        self._last_ns: int | None = None  # the last stamp that was accepted
        self._now_ns: int | None = None  # runs ahead of that while frames come without stamps
        self._late_run: list[int] = []  # the rising stamps of the late frames since then

    def advance(self, stamp_ns: int | None) -> tuple[int, bool]:
        """The frame's stamp, and whether time has jumped back. A stream of None or 0 runs at 30 Hz."""
        last, now = self._last_ns, self._now_ns
        if stamp_ns is None or stamp_ns == last == 0:
            self._now_ns = 0 if now is None else max(0, now + SECOND // NOMINAL_RATE)
            return self._now_ns, False
        self.check(stamp_ns)
        self._last_ns = self._now_ns = stamp_ns
        self._late_run = []
        return stamp_ns, now is not None and stamp_ns <= now

    def check(self, stamp_ns: int | None) -> None:
        """Refuse a late frame, as `advance` would. A run of them shows that the clock was set back."""
        last = self._last_ns
        if stamp_ns is None or last is None or stamp_ns > last:
            return
        if stamp_ns == last == 0 or has_jumped_back(last, stamp_ns):
            return
        run = self._late_run if self._late_run and self._late_run[-1] < stamp_ns < last else []
        if len(run) < MAX_LATE_RUN:
            self._late_run = [*run, stamp_ns]
            raise StaleFrameError(
                f"the stamp {stamp_ns / SECOND:.6f} is not after the last frame's, {last / SECOND:.6f}"
            )
