"""The library's `Odometry`, fed from ROS: tracks, the IMU, the wheels and `set_pose`."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseWithCovarianceStamped
from std_msgs.msg import Header

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.odometry.anchors import Fix
from featmatch_ros.odometry.odometry import Odometry, Pose
from featmatch_ros.odometry.status import State
from featmatch_ros.ros.base.diagnostics import Problems
from featmatch_ros.ros.base.imu_input import missing_mounting
from featmatch_ros.ros.base.logs import Throttle
from featmatch_ros.ros.base.parameters import Parameters
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.messages import pose_of, time_message
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.gaps import Gaps
from featmatch_ros.ros.odometry.mounting import Mounting, MountingFinder
from featmatch_ros.ros.odometry.outputs import Outputs
from featmatch_ros.ros.odometry.wheels import Wheels
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.imu import ImuBuffer, ImuSamples
from featmatch_ros.sensors.imu_health import SOUND
from featmatch_ros.tracking.tracks import Tracks

log = logging.getLogger(__name__)

NO_TRACKS = "no tracks arrive. Is the matcher active, and does it get images?"
MAX_PLACES = 5000  # keyframes whose poses are kept, at 3 KiB each
OPENINGS = {
    State.TRACKING: "",
    State.COASTING: "coasting: ",
    State.LOST: "tracking is lost, so no pose is published: ",
}


class Run:
    """One run of the odometry, from configure or a reset on. For one thread at a time.

    `stored_imu` is the IMU of the calibration file, if that has one. Stamps are nanoseconds.
    """

    def __init__(
        self,
        parameters: Parameters[OdometrySettings],
        transforms: Transforms,
        outputs: Outputs,
        stored_imu: ImuCalibration | None,
    ) -> None:
        settings = parameters.current
        self.problems = Problems(log)
        self.counts = Counter(poses=0, lost=0, restarts=0, inliers=0, coasting=0, relocalised=0)
        self.state = State.LOST
        self.imu_samples = ImuBuffer()
        self.imu_frame = ""
        self._log = Throttle(log)
        self._parameters = parameters
        self._transforms = transforms
        self._outputs = outputs
        self._stored_imu = self._imu = stored_imu
        self._imu_health = SOUND  # as the tracker has judged it
        self.odometry = Odometry(settings.planar, max_places=MAX_PLACES if settings.relocalise else 0)
        self._finder = MountingFinder(transforms, settings)
        self._wheels = Wheels(transforms, settings.guess_frame, settings.base_frame)
        self._gaps = Gaps(is_replay=settings.lossless)
        self._mounting: Mounting | None = None  # known from the first frame on
        self._wanted_pose: tuple[np.ndarray, np.ndarray] | None = None  # from set_pose, with its covariance
        self._coasted_until: int | None = None

    @property
    def imu_offset(self) -> int:
        """By how much the IMU's clock is ahead of the camera's."""
        return nanoseconds(self._imu.time_offset) if self._imu else 0

    def guess(self, stamp: int) -> np.ndarray | None:
        """The camera's pose [4, 4] by the wheels."""
        return _guess(self._wheels.pose(stamp), self._mounting) if self._mounting else None

    def update(
        self,
        header: Header,
        tracks: Tracks,
        fixes: Iterable[Fix] = (),
        judged: ImuCalibration | None = None,
    ) -> Pose | None:
        """Answer one frame. Its verdict on the IMU counts if the mounting that was `judged` is ours."""
        stamp = tracks.stamp_ns
        if self._gaps.last_frame is not None and stamp < self._gaps.last_frame:
            self._transforms.forget_motion()
            self._coasted_until = None
        self._coast(self._gaps.before(stamp))  # where that fails, this frame may still bridge the gap
        mounting = self._prepare(header.frame_id)
        self._imu_health = tracks.imu_health if _is_same(judged, self._imu) else SOUND
        wheels = self._wheel_pose(stamp)
        # The tracker's samples do not span frames that it has missed, and may be on a guessed mounting.
        tracks = replace(tracks, imu=self._imu_until(stamp), imu_window=None, imu_health=self._imu_health)
        pose = self.odometry.update(tracks, _guess(wheels, mounting), fixes)
        self._gaps.add(stamp, time.monotonic_ns())

        # A frame that comes after all must not take a live robot's odom back in time.
        is_overtaken = self._coasted_until is not None and stamp <= self._coasted_until
        if pose and (self._parameters.current.lossless or not is_overtaken):
            self._outputs.publish_pose(header.stamp, pose, mounting, wheels)
        self._report(header.stamp, pose, self.odometry.reason)
        if self._outputs.wants_landmarks:
            self._outputs.publish_landmarks(header.stamp, self.odometry.landmarks, mounting)
        return pose

    def coast_if_overdue(self) -> None:
        """Keep the poses coming while no tracks arrive, for as long as the IMU or the wheels carry on."""
        stamps = [self._wheels.newest_stamp]
        if self._imu and (latest := self.imu_samples.latest_ns) is not None:
            stamps.append(latest - self.imu_offset)
        if known := [stamp for stamp in stamps if stamp is not None]:
            lost_at = self._coast(self._gaps.overdue(time.monotonic_ns(), max(known)))
            if lost_at is not None:
                self._report(lost_at, None, NO_TRACKS)

    def _coast(self, stamps: Iterable[int]) -> Time | None:
        """Publish a predicted pose for each stamp. Gives the first stamp that has none, if there is one."""
        if self.state is State.LOST or self._mounting is None:
            return None
        for stamp in stamps:
            ros_stamp = time_message(stamp)
            wheels = self._wheel_pose(stamp)
            pose = self.odometry.predict_at(stamp, self._imu_until(stamp), _guess(wheels, self._mounting))
            if pose is None:
                return ros_stamp
            self._coasted_until = stamp
            self._outputs.publish_pose(ros_stamp, pose, self._mounting, wheels)
            self._report(ros_stamp, pose, NO_TRACKS)
        return None

    def _prepare(self, frame_id: str) -> Mounting:
        """Bring the mountings and the live parameters up to date."""
        settings = self._parameters.current
        self._mounting = mounting = self._finder.find(frame_id)
        self.odometry.up = mounting.up
        self.odometry.max_coast = settings.max_coast
        self.odometry.covariance_scale = settings.covariance_scale
        self._apply_wanted_pose()
        if self._stored_imu is None and self.imu_samples.latest_ns is not None:
            camera_from_imu = self._finder.camera_from(self.imu_frame)
            if camera_from_imu is None:
                self.problems.report(
                    "mounting", missing_mounting(self._finder.frame, self.imu_frame), log_interval=60
                )
            elif self._imu is None or not np.allclose(camera_from_imu, self._imu.camera_from_imu):
                self._imu = ImuCalibration(camera_from_imu)
                self.problems.clear("mounting")
        return mounting

    def _imu_until(self, stamp: int) -> ImuSamples | None:
        if self._imu is None or not self._imu_health.gyro_is_sound or self._gaps.last_frame is None:
            return None
        return self.imu_samples.between(self._gaps.last_frame, stamp, self._imu)

    def _wheel_pose(self, stamp: int) -> np.ndarray | None:
        settings = self._parameters.current
        pose = self._wheels.pose(stamp)
        if settings.guess_frame and pose is None:
            text = f"no wheel odometry: TF has no {settings.guess_frame} to {settings.base_frame} at present"
            self.problems.report("wheels", text, log_interval=30)
        return pose

    def _report(self, stamp: Time, pose: Pose | None, reason: str) -> None:
        self.state = pose.state if pose else State.LOST
        self.counts["inliers"] = pose.inliers if pose else 0
        self.counts["poses" if pose else "lost"] += 1
        if self.state is State.COASTING:
            self.counts["coasting"] += 1
        self._outputs.publish_status(stamp, self.state, self.counts["inliers"], reason)

        self.problems.clear("state")
        if reason:
            text = OPENINGS[self.state] + reason
            self._log.warn(text, text)
            self.problems.show("state", text, lasts=math.inf)
        if self.odometry.imu_problem:
            self.problems.report("imu", self.odometry.imu_problem, log_interval=30)
        if pose and pose.restarted:
            self.counts["restarts"] += 1
        if pose and pose.relocalised:
            self.counts["relocalised"] += 1

    def set_pose(self, message: PoseWithCovarianceStamped) -> None:
        """Declare the base's present pose, in the odom frame or in one that TF joins to it."""
        odom_frame = self._parameters.current.odom_frame
        given, covariance = pose_of(message.pose)
        odom_from_given = self._transforms.at(odom_frame, message.header.frame_id or odom_frame)
        if odom_from_given is None:
            raise InputError(f"there is no TF from {odom_frame} to its frame, '{message.header.frame_id}'")
        to_odom = np.kron(np.eye(2), odom_from_given[:3, :3])
        pose = odom_from_given @ given
        self._wanted_pose = pose, to_odom @ covariance @ to_odom.T
        log.info("the pose is set to x %.3f, y %.3f, z %.3f", *pose[:3, 3])
        self._apply_wanted_pose()

    def _apply_wanted_pose(self) -> None:
        """A pose that was set before the first frame has to wait for the camera's mounting."""
        if self._wanted_pose is None or self._mounting is None:
            return
        pose, covariance = self._wanted_pose
        self._wanted_pose = None
        to_camera = np.linalg.inv(self._mounting.error_to_odom(pose))
        self.odometry.set_pose(self._mounting.camera_pose(pose), to_camera @ covariance @ to_camera.T)
        self._outputs.clear_path()


def _guess(wheels: np.ndarray | None, mounting: Mounting) -> np.ndarray | None:
    """The camera's pose by the wheels."""
    return None if wheels is None else wheels @ mounting.base_from_camera


def _is_same(one: ImuCalibration | None, other: ImuCalibration | None) -> bool:
    if one is None or other is None:
        return False
    return one.time_offset == other.time_offset and np.allclose(one.camera_from_imu, other.camera_from_imu)
