"""One camera's counters, and the diagnosis that they give. Both threads use it."""

import logging
import threading
import time
from collections import Counter, deque
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from featmatch_ros.frontend.clock import MAX_LATENESS
from featmatch_ros.ros.base.logs import QUIET_SECONDS, Sparing

CAUSES = ("busy", "bad_image", "stale_stamp", "deactivated", "fault")
KNOWN_AFTER = 4  # intervals that it takes to know a camera's period
SILENT_SECONDS = 2.0
PROBLEM_SECONDS = 3.0
TRANSPORT_CURE = (
    "Large best-effort images get lost under Fast DDS's defaults: start the camera with "
    "FASTRTPS_DEFAULT_PROFILES_FILE naming this package's config/fastdds_big_images.xml"
)


def status_message(name: str, hardware: str, problems: list[str], values: dict[str, Any]) -> Any:
    return DiagnosticStatus(
        level=DiagnosticStatus.WARN if problems else DiagnosticStatus.OK,
        name=name,
        message=" | ".join(problems) or "OK",
        hardware_id=hardware,
        values=[
            KeyValue(key=key, value=f"{v:.2f}" if isinstance(v, float) else str(v))
            for key, v in values.items()
        ],
    )


class Cadence:
    """Counts the frames that never arrived, from the gaps between stamps."""

    def __init__(self) -> None:
        self._last: int | None = None
        self._intervals: deque[int] = deque(maxlen=32)

    def missing_before(self, stamp: int) -> int:
        interval = 0 if self._last is None else stamp - self._last
        if not -MAX_LATENESS * 1e9 <= interval <= 0 or self._last is None:
            self._last = stamp
        if interval <= 0:
            return 0
        self._intervals.append(interval)
        if (count := len(self._intervals)) < KNOWN_AFTER:
            return 0
        # A low quantile holds even when most intervals span a loss.
        period = sorted(self._intervals)[count // 4]
        unjudged = self._intervals if count == KNOWN_AFTER else [interval]
        return sum(max(0, int(gap / period - 0.7)) for gap in unjudged)


class Health:
    def __init__(self, topic: str) -> None:
        self._topic, self._lock, self._log = topic, threading.Lock(), Sparing(logging.getLogger(__name__))
        self._counts, self._reported = Counter[str](), Counter[str]()
        self._latencies: deque[float] = deque(maxlen=1000)
        self._latest = {"keypoints": 0, "matches": 0, "tracks": 0}
        self._problems: dict[str, tuple[float, str]] = {}
        self.begin()

    def begin(self) -> None:
        self._reported_at = self._heard_at = time.monotonic()
        self._cadence = Cadence()

    def count(self, name: str, number: int = 1) -> None:
        with self._lock:
            self._counts[name] += number

    def received(self, stamp: int) -> None:
        self._heard_at = time.monotonic()
        missing = self._cadence.missing_before(stamp)
        with self._lock:
            self._counts.update(received=1, lost_in_transport=missing)
            self._problems.pop("silent", None)
        if missing:
            self.problem(
                "lost",
                f"frames are going missing ({self._counts['lost_in_transport']} so far). {TRANSPORT_CURE}",
            )

    def published(self, arrived: float, **latest: int) -> None:
        with self._lock:
            self._counts["published"] += 1
            self._latencies.append(1e3 * (time.monotonic() - arrived))
            self._latest = latest

    def problem(
        self, kind: str, text: str, seconds: float = PROBLEM_SECONDS, quiet: float = QUIET_SECONDS
    ) -> None:
        """Shows in the diagnostics for `seconds`, and in the log at most once in `quiet`."""
        self._log.warn(kind, f"{self._topic}: {text}", quiet)
        with self._lock:
            self._problems[kind] = time.monotonic() + seconds, text

    def solved(self, kind: str) -> None:
        with self._lock:
            self._problems.pop(kind, None)

    def check_silence(self, publishers: int) -> None:
        if time.monotonic() - self._heard_at > SILENT_SECONDS:
            cure = "Nothing publishes it: remap it, as in image:=/cam/image_raw, or set transport"
            cure = f"It has a publisher; is the camera running? {TRANSPORT_CURE}" if publishers else cure
            self.problem("silent", f"the input is silent, no images arrive. {cure}", quiet=30)

    def status(self, name: str, about: dict[str, str]) -> Any:
        now = time.monotonic()
        with self._lock:
            counts, latencies = self._counts.copy(), sorted(self._latencies) or [0.0]
            problems = [text for until, text in self._problems.values() if until > now]
        recent, elapsed = counts - self._reported, max(1e-3, now - self._reported_at)
        self._reported, self._reported_at = counts, now
        values = {
            "input_hz": recent["received"] / elapsed,
            "output_hz": recent["published"] / elapsed,
            **{key: counts[key] for key in ("received", "published", "lost_in_transport", "unpaired")},
            **{f"dropped_{cause}": counts[cause] for cause in CAUSES},
            **{f"latency_p{p}_ms": latencies[len(latencies) * p // 100] for p in (50, 99)},
            **self._latest,
            **about,
        }
        return status_message(name, about["backend"], problems, values)
