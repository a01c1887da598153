"""The `odometry` node: stereo or RGB-D tracks in; nav_msgs/Odometry and a TF out."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from featmatch_ros import msg
from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.odometry.status import State
from featmatch_ros.ros.base.diagnostics import SILENT_SECONDS, status_message
from featmatch_ros.ros.base.imu_input import ImuInput
from featmatch_ros.ros.base.lifecycle import ManagedNode, spin
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.messages import tracks_of
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.outputs import Outputs
from featmatch_ros.ros.odometry.run import NO_TRACKS, Run
from featmatch_ros.ros.odometry.tracks_input import TracksInput, with_repeat
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.tracking.tracks import Tracks

log = logging.getLogger(__name__)

COAST_CHECK = 0.05  # seconds between two looks at whether frames are overdue
PATH_PERIOD = 0.5  # seconds


class Feed(NamedTuple):
    """The first camera of a configured matcher in this process."""

    topic: str  # of its tracks
    has_backlog: Callable[[], bool]
    has_player: Callable[[], bool]  # that sends nothing until a frame has been answered


class OdometryNode(ManagedNode[OdometrySettings]):
    """Runs on the executor's thread, but for the frames of a `Feed`, which come on the matcher's worker.

    Both hold the lock while they use the run, the inputs or the outputs.
    """

    own_packages = "featmatch_ros.odometry", "featmatch_ros.ros.odometry"

    def __init__(self) -> None:
        super().__init__("odometry", OdometrySettings)
        self.feed: Feed | None = None
        self.is_active = False
        self._lock = threading.RLock()
        self._transforms = Transforms(self)
        self._outputs: Outputs | None = None
        self._stored_imu: ImuCalibration | None = None
        self._heard_at = 0.0
        self._last_read: Tracks | None = None  # from a message
        self.create_service(Trigger, "~/reset", self._on_reset)

    def load(self) -> None:
        """Read the IMU's calibration, and make the publishers."""
        settings = self.parameters.current
        camera = settings.camera
        self._prefix = f"{camera}/" if camera else ""
        if len(settings.cameras) > 1:
            log.info("of the cameras, the odometry follows the first: %s", camera)
        self._stored_imu = None
        if settings.calibration:
            self._stored_imu = read_calibration(settings.calibration.replace("{camera}", camera))[0].imu
        self._outputs = Outputs(self)
        self.configured.callback(setattr, self, "_outputs", None)
        self._reset()

    def _reset(self) -> None:
        if self._outputs:
            self._transforms.forget_motion()
            self._outputs.clear_path()
            self._run = Run(self.parameters, self._transforms, self._outputs, self._stored_imu)

    def start(self) -> None:
        """Subscribe, and watch for missing frames."""
        self._heard_at = time.monotonic()
        self._imu = ImuInput(self, self._add_imu)
        if self.parameters.current.lossless:
            self._imu.prefer_reliable()
            self.every(COAST_CHECK, self._imu.prefer_reliable)
        self.subscribe(PoseWithCovarianceStamped, "set_pose", self._on_set_pose, 1)
        self._tracks = TracksInput(self, f"{self._prefix}tracks", self._on_tracks)
        self._tracks.search(has_own_publisher=self._followed_feed is not None)
        self.every(COAST_CHECK, self._on_coast_check)
        self.every(PATH_PERIOD, self._publish_path)
        self.is_active = True
        self.active.callback(self._stop)

    def _stop(self) -> None:
        with self._lock:
            self.is_active = False

    def lose_feed(self) -> None:
        """From any thread: the matcher is about to destroy its publishers."""
        with self._lock:
            self.feed = None

    @property
    def _followed_feed(self) -> Feed | None:
        feed = self.feed
        return feed if feed and feed.topic == self._tracks.topic else None

    @property
    def is_fed(self) -> bool:
        """Whether it takes the frames of `feed`. Any thread may ask."""
        return self.is_active and self._followed_feed is not None

    @contextmanager
    def lent(self) -> Iterator[Run | None]:
        """The run under the lock, if it takes the frames of `feed`. An error is this node's fault."""
        with self._lock:
            try:
                yield self._run if self.is_fed else None
            except InputError as error:
                self._run.problems.report("bad", f"dropped a frame: {error}")
            except Exception as error:  # noqa: BLE001  the matcher goes on
                self.fail(error)

    def hear(self, stamp: int, own: Header | None = None) -> None:
        """Under the lock: read what belongs to a frame. `own` is its header if it is from `feed`."""
        if own is not None:
            self._tracks.skip(own)
        if self.parameters.current.lossless:
            self._imu.await_stamp(stamp + self._run.imu_offset, 0)
        self._read_inboxes()
        self._heard_at = time.monotonic()

    def _add_imu(self, sample: ImuSample) -> None:
        self._run.imu_samples.add(sample)
        self._run.imu_frame = self._imu.frame_id

    def _read_inboxes(self) -> None:
        self._imu.read()
        settings = self.parameters.current
        # What we publish while the wheels are silent must not hide them when they return.
        is_own = settings.guess_frame not in ("", settings.odom_frame)
        self._transforms.refresh((settings.odom_frame, settings.base_frame) if is_own else None)

    def _on_tracks(self, message: msg.Tracks) -> None:
        with self._lock:
            try:
                self._last_read = tracks = with_repeat(self._last_read, tracks_of(message))
                self.hear(tracks.stamp_ns)
                self._run.update(message.header, tracks)
            except InputError as error:
                self._heard_at = time.monotonic()
                self._run.problems.report("bad", f"dropped a bad tracks message: {error}")

    def _on_coast_check(self) -> None:
        """In a replay, a frame that the matcher or the player has yet to get to is not missing."""
        with self._lock:
            feed = self._followed_feed
            self._tracks.search(has_own_publisher=feed is not None)
            self._read_inboxes()
            if not (self.parameters.current.lossless and feed and (feed.has_backlog() or feed.has_player())):
                self._run.coast_if_overdue()

    def _publish_path(self) -> None:
        assert self._outputs is not None
        with self._lock:
            self._outputs.publish_path()

    def _on_set_pose(self, message: PoseWithCovarianceStamped) -> None:
        with self._lock:
            self._read_inboxes()
            try:
                self._run.set_pose(message)
            except InputError as error:
                self._run.problems.report("set_pose", f"ignored a set_pose message: {error}", log_interval=0)

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        with self._lock:
            self._reset()
        response.success = True
        response.message = "the next pose is the origin"
        return response

    def diagnose(self) -> list[DiagnosticStatus]:
        """The state, the counts since the last reset, and what is wrong."""
        with self._lock:
            run = self._run
            feed = self._followed_feed
            is_silent = (
                not (feed and feed.has_backlog()) and time.monotonic() - self._heard_at > SILENT_SECONDS
            )
            if self._imu.problem and (is_silent or not self.parameters.current.lossless):
                run.problems.report("imu topic", self._imu.problem, lasts=0.5, log_interval=30)
            problems = run.problems.texts()
            state = run.state
            if is_silent and state is not State.COASTING:
                problems = [NO_TRACKS, *(text for text in problems if NO_TRACKS not in text)]
                state = State.LOST
            values = {**run.counts, "state": state, "imu_received": self._imu.received}
        return [status_message(self.get_fully_qualified_name(), "", problems, values)]


def main() -> int:
    """The `odometry` program."""
    return spin(lambda: [OdometryNode()])
