"""What goes wrong in one run of `featmatch track`, and what the user is told of it."""

import logging
from collections import Counter

from featmatch_ros.front_end import Result
from featmatch_ros.io.output.summary import Summary
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.odometry.status import Reason, Status
from featmatch_ros.sensors.frame import Frame

log = logging.getLogger(__name__)


class Mishaps:
    """Counts what went wrong, and gives each of the odometry's reasons once."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.stale = 0
        self._unpaired = 0
        self._restarts = 0
        self._reasons = Counter[object]()  # frames
        self._texts: dict[object, str] = {}  # each reason's first sentence
        self._warned: set[object] = set()
        self._imu_problem = ""  # the first
        has_range = recording.depth or any(head.right is not None for head in recording.rig.heads)
        self._awaits_scale = bool(recording.imu and not has_range)  # the IMU has not yet given a first pose

    def note(self, index: int, frame: Frame, result: Result) -> None:
        """Take in the frame with this index."""
        if len(frame.images) > 1 or self._recording.depth:
            is_whole = len(frame.images) > 1 and all(image is not None for image in frame.images)
            self._unpaired += not is_whole and frame.depths[0] is None
        if result.pose:
            if self._awaits_scale:
                log.info("frame %d: the scale is known, and the poses start here", index)
            self._awaits_scale = False
            self._restarts += result.pose.restarted
        if (status := result.status) and status.reason:
            self._note_reason(index, status)

    def _note_reason(self, index: int, status: Status) -> None:
        """One camera always starts without a scale, so that is no warning."""
        if self._awaits_scale and status.reason in (Reason.NO_SCALE, Reason.NO_DEPTH):
            status = status._replace(reason=Reason.NO_SCALE)
            if status.reason not in self._reasons:
                log.info("no pose until the scale is known: %s", status.text)
        elif status.reason not in self._warned:
            self._warned.add(status.reason)
            log.warning("frame %d, %s: %s", index, status.state, status.text)
        self._texts.setdefault(status.reason, status.text)
        self._reasons[status.reason] += 1

    def note_imu(self, index: int, of_tracker: str, of_odometry: str) -> None:
        """Keep the first problem, and give the odometry's first. The tracker logs its own."""
        self._imu_problem = self._imu_problem or of_tracker or of_odometry
        if of_odometry and not of_tracker and "imu" not in self._warned:
            self._warned.add("imu")
            log.warning("frame %d, %s", index, of_odometry)

    def report(self) -> None:
        """Warn of each kind with its count."""
        counts = {
            "image(s) could not be read": self._recording.skipped,
            "frame(s) were skipped for a repeated or late stamp": self.stale,
            "frame(s) had no partner near enough in time; see --sync-tolerance": self._unpaired,
            "time(s) the path resumed after motion that was not measured": self._restarts,
        }
        for text, count in counts.items():
            if count:
                log.warning("%d %s", count, text)

    def failure(self, summary: Summary) -> str:
        """Empty, or why the odometry measured no motion. The first pose is the origin, by definition."""
        located = summary.states["tracking"]
        if located >= min(2, summary.frames):
            return ""
        cause = self._main_cause(summary.frames)
        if not located:
            return f"no frame got a pose: {cause}"
        source = " from the camera" if summary.states["coasting"] else ""
        return f"no frame got a pose{source}, apart from the origin: {cause}"

    def _main_cause(self, frames: int) -> str:
        if self._unpaired == frames and len(self._recording.rig.heads) == 1:
            return "no image has a right or depth image that can be read at the same time"
        if self._awaits_scale and self._imu_problem:
            return f"one camera has its scale from the IMU, but {self._imu_problem}"
        commonest = (self._texts[reason] for reason, _ in self._reasons.most_common(1))
        return next(commonest, "too few tracks have a depth")
