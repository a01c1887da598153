"""One camera's counters, and the diagnosis that they give."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticStatus

from featmatch_ros.ros.base.diagnostics import SILENT_SECONDS, Problems, status_message
from featmatch_ros.ros.base.middleware import large_image_remedy
from featmatch_ros.sensors.cadence import Cadence

log = logging.getLogger(__name__)

DROP_CAUSES = ("busy", "bad_image", "stale_stamp", "deactivated", "fault")
MIN_BUSY = 5  # frames dropped between two reports, below which it is a hiccup and no overload


class Health:
    """Any thread may use `problems`, `count` and `published`. `received` is the reader's."""

    def __init__(self, topic: str, is_reliable: bool) -> None:
        self._topic = topic
        self._is_reliable = is_reliable
        self.problems = Problems(log, f"{topic}: ")
        self._lock = threading.Lock()
        self._counts = Counter[str]()
        self._counts_at_report = Counter[str]()
        self._latencies_ms: deque[float] = deque(maxlen=1000)
        self._last_frame = {"keypoints": 0, "matches": 0, "tracks": 0}
        self._logged_drops = 0
        self.begin()

    def begin(self) -> None:
        """The subscriptions start now."""
        self._reported_at = self._worked_at = time.monotonic()
        self._cadence = Cadence()
        self._size: int | None = None

    def count(self, name: str, number: int = 1) -> None:
        """Add to "received", "unpaired", or to one of `DROP_CAUSES`."""
        with self._lock:
            self._counts[name] += number

    def received(self, stamp: int, size: int) -> None:
        """Judge the stream by an image of `size` bytes, which has been counted. Its stamp is nanoseconds."""
        self._worked_at = time.monotonic()
        self._size = size
        gap = self._cadence.add(stamp)
        with self._lock:
            self._counts["lost_in_transport"] += gap.missing
            lost = self._counts["lost_in_transport"]
        self.problems.clear("silent")
        if gap.missing:
            cause = (
                self._transport_remedy() or "The camera skips them, or the machine or network is overloaded"
            )
            self.problems.report("lost", f"frames are going missing ({lost} so far). {cause}")
        if gap.pause:
            self.problems.report("pause", f"the stream paused: its stamps skip {gap.pause:.1f} s")

    def _transport_remedy(self) -> str:
        return "" if self._is_reliable else large_image_remedy(self._size)

    def published(self, arrived: float, keypoints: int, matches: int, tracks: int) -> None:
        """The frame that came at `arrived`, on the monotonic clock, has been answered."""
        self._worked_at = time.monotonic()
        with self._lock:
            self._counts["published"] += 1
            self._latencies_ms.append(1e3 * (time.monotonic() - arrived))
            self._last_frame = {"keypoints": keypoints, "matches": matches, "tracks": tracks}

    @property
    def has_backlog(self) -> bool:
        """Whether frames wait for their answer."""
        with self._lock:
            return self._counts["received"] > sum(self._counts[key] for key in ("published", *DROP_CAUSES))

    @property
    def is_working(self) -> bool:
        """Whether frames wait for their answer, or one has just got it."""
        return self.has_backlog or time.monotonic() - self._worked_at <= SILENT_SECONDS

    def check_drops(self) -> list[str]:
        """The error of a lossless node whose queue has overflowed. It is logged whenever its count rises."""
        dropped = self._counts["busy"]
        if not (self._is_reliable and dropped):
            return []
        text = (
            f"the queue was full, so {dropped} of {self._counts['received']} frames were dropped. "
            "Replay with featmatch play or more slowly, or raise queue_size and queue_megabytes"
        )
        if dropped != self._logged_drops:
            self._logged_drops = dropped
            log.error("%s: %s", self._topic, text)
        return [text]

    def check_silence(self, publishers: int) -> None:
        """Report it if no images arrive. `publishers` is their topic's number of them."""
        if self.is_working:
            return
        if publishers:
            remedy = f"It has a publisher; is the camera running? {self._transport_remedy()}".strip()
        else:
            remedy = "Nothing publishes it: remap it, as in image:=/cam/image_raw, or set transport"
        self.problems.report("silent", f"the input is silent, no images arrive. {remedy}", log_interval=30)

    def status(self, name: str, about: Mapping[str, object]) -> DiagnosticStatus:
        """The rates since the last call, the counts since configure, and the values of `about`."""
        now = time.monotonic()
        with self._lock:
            counts = self._counts.copy()
            latencies = sorted(self._latencies_ms) or [0.0]
        recent = counts - self._counts_at_report
        elapsed = max(1e-3, now - self._reported_at)
        self._counts_at_report = counts
        self._reported_at = now
        if recent["busy"] >= MIN_BUSY and recent["busy"] > recent["published"] and not self._is_reliable:
            self.problems.report(
                "busy",
                f"{recent['busy']} of {recent['received']} frames were dropped because the node was busy. "
                "Use preset fast, fewer keypoints or a lower frame rate; for a replay, lossless",
                log_interval=30,
            )
        values = {
            "input_hz": recent["received"] / elapsed,
            "output_hz": recent["published"] / elapsed,
            **{key: counts[key] for key in ("received", "published", "lost_in_transport", "unpaired")},
            **{f"dropped_{cause}": counts[cause] for cause in DROP_CAUSES},
            **{f"latency_p{p}_ms": latencies[len(latencies) * p // 100] for p in (50, 99)},
            **self._last_frame,
            **about,
        }
        return status_message(name, str(about["backend"]), self.problems.texts(), values, self.check_drops())
