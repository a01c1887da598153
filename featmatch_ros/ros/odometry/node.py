"""The `odometry` node: stereo or RGB-D tracks in; nav_msgs/Odometry and a TF out."""

import logging
import time

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.subscription import Subscription
from std_msgs.msg import Float64
from std_srvs.srv import Trigger

from featmatch_ros import msg
from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.odometry.status import State
from featmatch_ros.ros import fixes
from featmatch_ros.ros.base.diagnostics import SILENT_SECONDS, status_message
from featmatch_ros.ros.base.imu_input import ImuInput, Vector
from featmatch_ros.ros.base.lifecycle import ManagedNode, spin
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.outputs import Outputs
from featmatch_ros.ros.odometry.run import NO_TRACKS, Run
from featmatch_ros.sensors.imu import ImuSample

log = logging.getLogger(__name__)

COAST_CHECK = 0.05  # seconds between two looks at whether frames are overdue
PATH_PERIOD = 0.5  # seconds


class OdometryNode(ManagedNode[OdometrySettings]):
    """Everything runs on the executor's thread."""

    def __init__(self) -> None:
        super().__init__("odometry", OdometrySettings)
        self._transforms = Transforms(self)
        self._outputs: Outputs | None = None
        self._stored_imu: ImuCalibration | None = None
        self._heard_at = 0.0
        self._fixes: Subscription | None = None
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
        self._since = self.advertise(Float64, self._prefix + fixes.SINCE_TOPIC, 1)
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
        assert self._outputs is not None
        self._heard_at = time.monotonic()
        self._imu = ImuInput(self, [self._add_imu])
        if self.parameters.current.lossless:
            self._imu.prefer_reliable()
            self.every(COAST_CHECK, self._imu.prefer_reliable)
        self.subscribe(PoseWithCovarianceStamped, "set_pose", self._on_set_pose, 1)
        self.subscribe(msg.Tracks, f"{self._prefix}tracks", self._on_tracks, 100)
        self.active.callback(self._ask_for_fixes, None)
        self.every(COAST_CHECK, self._on_coast_check)
        self.every(PATH_PERIOD, self._outputs.publish_path)

    def _add_imu(self, stamp: float, gyro: Vector, accel: Vector) -> None:
        self._run.imu_samples.add(ImuSample.of(stamp, gyro, accel))
        self._run.imu_frame = self._imu.frame_id

    def _read_inboxes(self) -> None:
        self._imu.read()
        settings = self.parameters.current
        # What we publish while the wheels are silent must not hide them when they return.
        is_own = settings.guess_frame not in ("", settings.odom_frame)
        self._transforms.refresh((settings.odom_frame, settings.base_frame) if is_own else None)

    def _on_tracks(self, message: msg.Tracks) -> None:
        self._read_inboxes()
        try:
            self._run.update(message)
        except InputError as error:
            self._run.problems.report("bad", f"dropped a bad tracks message: {error}")
        self._heard_at = time.monotonic()
        self._ask_for_fixes(self._run.wants_places_since)

    def _ask_for_fixes(self, since: float | None) -> None:
        """The matcher looks for places only while there is a subscriber."""
        if since is not None:
            self._since.publish(Float64(data=since / 1e9))
        if since is not None and self._fixes is None:
            topic = self._prefix + fixes.TOPIC
            self._fixes = self.create_subscription(PoseWithCovarianceStamped, topic, self._on_fix, 100)
        elif since is None and self._fixes is not None:
            self.destroy_subscription(self._fixes)
            self._fixes = None

    def _on_fix(self, message: PoseWithCovarianceStamped) -> None:
        try:
            self._run.fixes.append(fixes.fix_of(message))
        except InputError as error:
            self._run.problems.report("fix", f"ignored a fix: {error}")

    def _on_coast_check(self) -> None:
        self._read_inboxes()
        self._run.coast_if_overdue()

    def _on_set_pose(self, message: PoseWithCovarianceStamped) -> None:
        self._read_inboxes()
        try:
            self._run.set_pose(message)
        except InputError as error:
            self._run.problems.report("set_pose", f"ignored a set_pose message: {error}", log_interval=0)

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._reset()
        response.success = True
        response.message = "the next pose is the origin"
        return response

    def diagnose(self) -> list[DiagnosticStatus]:
        """The state, the counts since the last reset, and what is wrong."""
        run = self._run
        if self._imu.problem:
            run.problems.report("imu topic", self._imu.problem, lasts=0.5, log_interval=30)
        problems = run.problems.texts()
        state = run.state
        if time.monotonic() - self._heard_at > SILENT_SECONDS and state != "coasting":
            problems = [NO_TRACKS, *(text for text in problems if NO_TRACKS not in text)]
            state = State.LOST
        values = {**run.counts, "state": state, "imu_received": self._imu.received}
        return [status_message(self.get_fully_qualified_name(), "", problems, values)]


def main() -> int:
    """The `odometry` program."""
    return spin(OdometryNode)
