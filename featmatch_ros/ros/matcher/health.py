"""One camera's counters, and the diagnosis that they give."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticStatus

from featmatch_ros.ros.base.diagnostics import SILENT_SECONDS, Problems, status_message
from featmatch_ros.ros.matcher.cadence import Cadence

log = logging.getLogger(__name__)

DROP_CAUSES = ("busy", "bad_image", "stale_stamp", "deactivated", "fault")
TRANSPORT_REMEDY = (
    "Large best-effort images get lost under Fast DDS's defaults: start the camera with "
    "FASTRTPS_DEFAULT_PROFILES_FILE naming this package's config/fastdds_big_images.xml"
)


class Health:
    """Any thread may use `problems`, `count` and `published`. The rest is for the executor's."""

    def __init__(self, topic: str) -> None:
        self.problems = Problems(log, f"{topic}: ")
        self._lock = threading.Lock()
        self._counts = Counter[str]()
        self._counts_at_report = Counter[str]()
        self._latencies_ms: deque[float] = deque(maxlen=1000)
        self._last_frame = {"keypoints": 0, "matches": 0, "tracks": 0}
        self.begin()

    def begin(self) -> None:
        """The subscriptions start now."""
        self._reported_at = self._received_at = time.monotonic()
        self._cadence = Cadence()

    def count(self, name: str, number: int = 1) -> None:
        """Add to "unpaired", or to one of `DROP_CAUSES`."""
        with self._lock:
            self._counts[name] += number

    def received(self, stamp: int) -> None:
        """An image with this stamp, in nanoseconds, has arrived."""
        self._received_at = time.monotonic()
        missing = self._cadence.add(stamp)
        with self._lock:
            self._counts.update(received=1, lost_in_transport=missing)
            lost = self._counts["lost_in_transport"]
        self.problems.clear("silent")
        if missing:
            self.problems.report("lost", f"frames are going missing ({lost} so far). {TRANSPORT_REMEDY}")

    def published(self, arrived: float, keypoints: int, matches: int, tracks: int) -> None:
        """The frame that came at `arrived`, on the monotonic clock, has been answered."""
        with self._lock:
            self._counts["published"] += 1
            self._latencies_ms.append(1e3 * (time.monotonic() - arrived))
            self._last_frame = {"keypoints": keypoints, "matches": matches, "tracks": tracks}

    def check_silence(self, publishers: int) -> None:
        """Report it if no images arrive. `publishers` is their topic's number of them."""
        if time.monotonic() - self._received_at <= SILENT_SECONDS:
            return
        if publishers:
            remedy = f"It has a publisher; is the camera running? {TRANSPORT_REMEDY}"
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
        values = {
            "input_hz": recent["received"] / elapsed,
            "output_hz": recent["published"] / elapsed,
            **{key: counts[key] for key in ("received", "published", "lost_in_transport", "unpaired")},
            **{f"dropped_{cause}": counts[cause] for cause in DROP_CAUSES},
            **{f"latency_p{p}_ms": latencies[len(latencies) * p // 100] for p in (50, 99)},
            **self._last_frame,
            **about,
        }
        return status_message(name, str(about["backend"]), self.problems.texts(), values)
