"""Which unit a column of times is in."""

import logging
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from featmatch_ros.errors import InputError

log = logging.getLogger(__name__)

UNIX_SECONDS = 9 * 10**8, 4 * 10**9  # 1998 to 2096
MAX_STAMP_NS = 1 << 62
LONGEST_FRAME_PERIOD = 4.0  # seconds
LONGEST_IMU_PERIOD = 0.2


class Unit(NamedTuple):
    """A unit of time, and the ways in which a header writes it."""

    name: str
    per_second: int
    pattern: str


SECONDS = Unit("seconds", 1, "s|secs?|seconds?")
MILLISECONDS = Unit("milliseconds", 10**3, r"ms|msecs?|millis\w*")
MICROSECONDS = Unit("microseconds", 10**6, r"[uµμ]s|usecs?|micros\w*")
NANOSECONDS = Unit("nanoseconds", 10**9, r"ns|nsecs?|nanos\w*")
UNITS = SECONDS, MILLISECONDS, MICROSECONDS, NANOSECONDS


def _stated_unit(header: str) -> Unit | None:
    """As in `timestamp [ns]` or `time_ms`."""
    if "timecode format" in header:  # mkvmerge's, which a Raspberry Pi's --save-pts writes
        return MILLISECONDS
    for unit in UNITS:
        if re.search(
            rf"(?<!exposure.)(time|stamp|\bt)s?[\s_\[(/]+(in )?({unit.pattern})\b", header, re.IGNORECASE
        ):
            return unit
    return None


def _unit(times: Sequence[Decimal], usual: Unit, source: object, header: str, longest_period: float) -> Unit:
    steps = [float(later - earlier) for earlier, later in pairwise(sorted(times)) if later > earlier]
    step = median_low(steps) if steps else None

    def gives_period(unit: Unit, shortest: float, longest: float) -> bool:
        return step is None or shortest <= step / unit.per_second < longest

    stated = _stated_unit(header)
    for unit in UNITS:
        is_unix_time = UNIX_SECONDS[0] < median_low(times) / unit.per_second < UNIX_SECONDS[1]
        longest = longest_period if stated else 250 * longest_period
        if is_unix_time and gives_period(unit, 1e-4, longest):
            return unit
    if stated and gives_period(stated, 1e-5, 3600):
        return stated
    if gives_period(usual, 1e-4, longest_period):
        return usual
    for unit in UNITS:  # they lie a factor of 1000 apart, so only one can fit
        if step and gives_period(unit, longest_period / 1000, longest_period):
            log.warning(
                "taking the times in %s as %s, which gives %.4g Hz. A first line such as "
                "'# timestamp [s]' states the unit",
                source,
                unit.name,
                unit.per_second / step,
            )
            return unit
    return usual


def _roughness(times: Sequence[Decimal]) -> Decimal:
    """How far the steps of sorted times lie from their median, in all."""
    steps = [later - earlier for earlier, later in pairwise(sorted(times))]
    usual = median_low(steps)
    return sum((abs(step - usual) for step in steps), Decimal(0))


def _padded(times: Sequence[Decimal]) -> Sequence[Decimal]:
    """Mends times that were printed as seconds, a point and a count of nano-, micro- or milliseconds.

    Such a count lacks its leading zeros, whereas a decimal fraction may lack its trailing ones. So if
    the lengths differ and none starts with a zero, the reading with the steadier rate is taken.
    """
    fractions = [f"{time:f}".partition(".")[2] for time in times]
    widths = set(map(len, fractions))
    if len(widths) < 2 or 0 in widths or max(widths) not in (3, 6, 9) or min(times) < 0:
        return times
    if any(digits[0] == "0" and digits != "0" for digits in fractions):
        return times
    counted = [
        int(time) + Decimal(digits).scaleb(-max(widths))
        for time, digits in zip(times, fractions, strict=True)
    ]
    return counted if _roughness(counted) < _roughness(times) else times


def in_nanoseconds(
    times: Sequence[Decimal],
    usual: Unit,
    source: object,
    header: str = "",
    longest_period: float = LONGEST_FRAME_PERIOD,
) -> list[int]:
    """Times in an unknown unit -> nanoseconds.

    The unit is the first that gives a plausible rate among: the one that makes them Unix times, the
    header's, the format's `usual` one, and any other. The last is a guess, and is logged with `source`.
    """
    if not times:
        return []
    times = _padded(times)
    factor = 10**9 // _unit(times, usual, source, header, longest_period).per_second
    if max(map(abs, times)) * factor >= MAX_STAMP_NS:
        raise InputError(f"{max(times, key=abs)} in {source} is too large for a time")
    return [int(time * factor) for time in times]
