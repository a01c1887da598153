"""The library's `Odometry`, fed from ROS: tracks, the IMU, the wheels and `set_pose`."""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseWithCovarianceStamped
from std_msgs.msg import Header

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.anchors import Fix
from featmatch_ros.odometry.odometry import Odometry, Pose
from featmatch_ros.odometry.status import State
from featmatch_ros.ros.base.diagnostics import Problems
from featmatch_ros.ros.base.logs import Throttle
from featmatch_ros.ros.base.parameters import Parameters
from featmatch_ros.ros.base.stored_cameras import StoredCameras
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.messages import pose_of, time_message
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.gaps import OVERDUE, Gaps
from featmatch_ros.ros.odometry.heads import Head, Heads
from featmatch_ros.ros.odometry.imu_source import ImuSource
from featmatch_ros.ros.odometry.mounting import Mounting
from featmatch_ros.ros.odometry.outputs import Outputs
from featmatch_ros.ros.odometry.tracks_input import blind
from featmatch_ros.ros.odometry.wheels import Wheels
from featmatch_ros.sensors.clock import MAX_LATENESS, SECOND
from featmatch_ros.tracking.tracks import Tracks

log = logging.getLogger(__name__)

NO_TRACKS = "no tracks arrive. Is the matcher active, and does it get images?"
MAX_PLACES = 5000  # keyframes whose poses are kept, at 3 KiB each
MAX_BURST = 20  # poses at the IMU's rate that a live node catches up on
OPENINGS = {
    State.TRACKING: "",
    State.COASTING: "coasting: ",
    State.LOST: "tracking is lost, so no pose is published: ",
}


class Run:
    """One run of the odometry, from configure or a reset on. For one thread at a time.

    `stored` is what the calibration files hold for each head. Stamps are nanoseconds.
    """

    def __init__(
        self,
        parameters: Parameters[OdometrySettings],
        transforms: Transforms,
        outputs: Outputs,
        stored: Sequence[StoredCameras],
    ) -> None:
        settings = parameters.current
        self.problems = Problems(log)
        self.counts = Counter(poses=0, lost=0, restarts=0, inliers=0, coasting=0, relocalised=0)
        self.state = State.LOST
        self.heads = Heads(transforms, settings, stored)
        self.imu = ImuSource(self.heads, settings)
        self._log = Throttle(log)
        self._parameters = parameters
        self._transforms = transforms
        self._outputs = outputs
        self._wheels = Wheels(transforms, settings.guess_frame, settings.base_frame)
        self._gaps = Gaps(is_replay=settings.lossless)
        self._wanted_pose: tuple[np.ndarray, np.ndarray] | None = None  # from set_pose, with its covariance
        self._start_odometry()
        self._forget_stamps()

    def _start_odometry(self) -> None:
        settings = self._parameters.current
        places = MAX_PLACES if settings.relocalise else 0
        self.odometry = Odometry(settings.planar, max_places=places)
        self.odometry.mount([np.eye(4)] * len(self.heads.all))
        self._applied: OdometrySettings | None = None
        self._is_upright = True  # until set_pose says how the robot stands
        self._last_head: Head | None = None  # whose frame the odometry has had last

    def _forget_stamps(self) -> None:
        self._used_until = -math.inf  # the newest frame that the odometry has had
        self._answered_until = -math.inf  # the newest that has had a pose
        self._given_up_until = -math.inf  # the newest that the wheels have stood in for, for good
        self._published_until = -math.inf
        self._missed: deque[tuple[int, np.ndarray]] = (
            deque()
        )  # stamps that may yet come, with the wheels' guess
        for head in self.heads.all:
            head.stamp, head.carries_until = None, -math.inf

    def motion_to(self, number: int, stamp: int) -> np.ndarray | None:
        """A head's camera at a coming stamp from the one at its last frame [4, 4], to guide its tracker."""
        head, last, mounting = self.heads.all[number], self._last_head, self.heads.mounting
        if head.body_from_camera is None or last is None or mounting is None:
            return None
        motion = self.odometry.motion_to(stamp, _guess(self._wheels.pose(stamp), mounting))
        if stamp == self.odometry.stamp_ns and head is not last:
            motion = np.eye(4)
        if motion is None or head.pose is None or last.pose is None:
            return None
        if head is not last:
            motion = motion @ inverse(last.pose.transform) @ head.pose.transform
        return np.asarray(inverse(head.body_from_camera) @ motion @ head.body_from_camera)

    def update(
        self,
        number: int,
        header: Header,
        tracks: Tracks,
        fixes: Iterable[Fix] = (),
        cameras: Sequence[Camera] = (),
    ) -> Pose | None:
        """Answer one head's frame. `cameras` are its tracker's, if that is in this process."""
        head, stamp = self.heads.all[number], tracks.stamp_ns
        if head.stamp is not None and stamp <= head.stamp:
            if stamp < head.stamp:
                self._transforms.forget_motion()
            self._forget_stamps()
        interval = MAX_LATENESS if head.stamp is None else stamp - head.stamp
        head.stamp, head.cameras = stamp, cameras or head.cameras
        if why := self._place(head, header.frame_id):
            return self._leave_out(head, header.stamp, why)
        self._coast(self._gaps.before(stamp))  # where that fails, this frame may still bridge the gap
        self._gaps.add(stamp, time.monotonic_ns(), number)
        if stamp <= self._given_up_until or stamp < self._used_until - MAX_LATENESS:
            why = (
                f"its frames are over {MAX_LATENESS / SECOND:g} s behind the other sensors. Check its stamps"
            )
            return self._leave_out(head, header.stamp, why)
        self._publish_samples(stamp)
        self._missed.clear()
        mounting = self._prepare()
        wheels = self._wheel_pose(stamp)
        is_carried = any(stamp <= each.carries_until for each in self.heads.all if each is not head)
        self.imu.adopt_unit(tracks.imu_window)
        tracks = replace(tracks, imu_health=self.imu.verdict(head, tracks.imu_health))
        pose = self._locate(head, tracks, _guess(wheels, mounting), fixes)

        is_located = pose is not None and pose.state is State.TRACKING
        head.carries_until = stamp + (1 + OVERDUE) * min(interval, SECOND) if is_located else -math.inf
        self.problems.clear(f"camera {head.name}")
        if pose and (stamp <= self._answered_until or (is_carried and not is_located)):
            self._note_other_head(head, pose)
        else:
            self._answer(header.stamp, pose, mounting, wheels)
        return pose

    def _place(self, head: Head, frame_id: str) -> str:
        """Mount a head for its frame. Gives why it is left out, if it is."""
        body = self.heads.body
        why = self.heads.place(head, frame_id)
        if body and body is not self.heads.body:
            log.warning("%s has no mounting, so the odometry starts again with %s", body.name, head.name)
            self._start_odometry()
            self.imu.calibration = None
            self.state = State.LOST
            self._outputs.clear_path()
        if head.tracks is None and head.body_from_camera is not None:
            self.odometry.join(head.number, head.body_from_camera)
        return why

    def _leave_out(self, head: Head, stamp: Time, why: str) -> Pose | None:
        text = f"{head.name or 'the camera'} is left out: {why}"
        head.carries_until = -math.inf
        self.problems.report(f"camera {head.name}", text, log_interval=60)
        if self.state is not State.TRACKING:
            self._outputs.publish_status(stamp, self.state, 0, text)
        return None

    def _locate(
        self,
        head: Head,
        tracks: Tracks,
        guess: np.ndarray | None,
        fixes: Iterable[Fix] = (),
    ) -> Pose | None:
        """The tracker's samples do not span frames that it has missed, so the odometry gets our own."""
        stamp = tracks.stamp_ns
        window = self.imu.window(self.odometry.stamp_ns if self._used_until > -math.inf else stamp, stamp)
        if window and head is not self.heads.body and head.body_from_camera is not None:
            camera_from_imu = inverse(head.body_from_camera) @ window.calibration.camera_from_imu
            window = replace(window, calibration=replace(window.calibration, camera_from_imu=camera_from_imu))
        given = replace(tracks, imu=None, imu_window=window)
        pose = self.odometry.update(
            [given if each is head else None for each in self.heads.all], guess, fixes
        )
        if pose and pose.relocalised:
            self._forget_poses()
        head.tracks, head.pose, self._last_head = tracks, pose, head
        self._used_until = max(self._used_until, stamp)
        return pose

    def _forget_poses(self) -> None:
        """For when the pose jumps, so that no tracker is guided across that."""
        for head in self.heads.all:
            head.pose = None

    def _note_other_head(self, head: Head, pose: Pose) -> None:
        """A frame has corrected the estimate at most, and another head speaks for its moment."""
        self.counts["relocalised"] += pose.relocalised
        if self.odometry.reason:
            self.problems.report(
                f"camera {head.name}", f"{head.name}: {self.odometry.reason}", log_interval=30
            )

    def _answer(self, stamp: Time, pose: Pose | None, mounting: Mounting, wheels: np.ndarray | None) -> None:
        if pose:
            self._answered_until = pose.stamp_ns
            settings = self._parameters.current
            self._publish(stamp, pose, mounting, wheels, settings.lossless and len(self.heads.all) == 1)
            self._outputs.add_to_path(stamp, pose, mounting)
        self._report(stamp, pose, self.odometry.reason)
        if self._outputs.wants_landmarks:
            self._outputs.publish_landmarks(stamp, self.odometry.landmarks, mounting)

    def _publish(
        self,
        stamp: Time,
        pose: Pose,
        mounting: Mounting,
        wheels: np.ndarray | None,
        even_if_late: bool = False,
    ) -> None:
        """A pose that has been overtaken must not take a live robot's odom back in time."""
        if even_if_late or pose.stamp_ns > self._published_until:
            self._published_until = max(self._published_until, pose.stamp_ns)
            self._outputs.publish_pose(stamp, pose, mounting, wheels)

    def publish_new_samples(self) -> None:
        """For a live node with `publish_at_imu_rate`: a pose for each sample that has arrived."""
        if (newest := self.imu.newest_stamp) is not None:
            self._publish_samples(newest + 1)

    def _publish_samples(self, until: int) -> None:
        settings, mounting = self._parameters.current, self.heads.mounting
        if not settings.publish_at_imu_rate or self.state is State.LOST or mounting is None:
            return
        stamps = self.imu.stamps_between(int(max(self._published_until, self.odometry.stamp_ns)), until)
        for stamp in stamps if settings.lossless else stamps[-MAX_BURST:]:
            pose, wheels = self._predict(stamp, mounting)
            if pose is None:
                return
            self._publish(time_message(stamp), pose, mounting, wheels)

    def _predict(self, stamp: int, mounting: Mounting) -> tuple[Pose | None, np.ndarray | None]:
        """The pose at a stamp after the last frame, and the wheels' [4, 4]."""
        wheels = self._wheel_pose(stamp)
        window = self.imu.window(self.odometry.stamp_ns, stamp)
        return self.odometry.predict_at(stamp, window, _guess(wheels, mounting)), wheels

    def coast_if_overdue(self) -> None:
        """Keep the poses coming while no tracks arrive, for as long as the IMU or the wheels carry on."""
        if known := [each for each in (self._wheels.newest_stamp, self.imu.newest_stamp) if each is not None]:
            lost_at = self._coast(self._gaps.overdue(time.monotonic_ns(), max(known)))
            if lost_at is not None:
                self._report(lost_at, None, NO_TRACKS)

    def _coast(self, stamps: Iterable[int]) -> Time | None:
        """Publish a predicted pose for each stamp. Gives the first stamp that has none, if there is one."""
        mounting = self.heads.mounting
        if self.state is State.LOST or mounting is None:
            return None
        for stamp in stamps:
            self._publish_samples(stamp)
            self._give_up(stamp - MAX_LATENESS)
            ros_stamp = time_message(stamp)
            pose, wheels = self._predict(stamp, mounting)
            if pose is None:
                return ros_stamp
            if (guess := _guess(wheels, mounting)) is not None:
                self._missed.append((stamp, guess))
            self._publish(ros_stamp, pose, mounting, wheels)
            self._outputs.add_to_path(ros_stamp, pose, mounting)
            self._report(ros_stamp, pose, NO_TRACKS)
        return None

    def _give_up(self, until: int) -> None:
        """Take missed frames for blind ones. One prediction could not follow the wheels round a long way."""
        head = self._last_head
        while self._missed and self._missed[0][0] <= until and head and head.tracks is not None:
            stamp, guess = self._missed.popleft()
            self._locate(head, blind(head.tracks, stamp), guess)
            self._given_up_until, head.pose = stamp, None  # its tracker's last frame is older

    def _prepare(self) -> Mounting:
        """Give the odometry the mountings and the live parameters."""
        settings, odometry, mounting = self._parameters.current, self.odometry, self.heads.mounting
        assert mounting is not None
        if settings is not self._applied:
            self._applied = settings
            odometry.max_coast = settings.max_coast
            odometry.covariance_scale = settings.covariance_scale
            odometry.config = settings.config
        odometry.up, odometry.pivot = mounting.up, mounting.base_origin
        self._apply_wanted_pose()
        odometry.vertical = mounting.up if self._is_upright else None
        if why := self.imu.mount():
            self.problems.report("mounting", why, log_interval=60)
        else:
            self.problems.clear("mounting")
        return mounting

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
        mounting = self.heads.mounting
        if self._wanted_pose is None or mounting is None:
            return
        pose, covariance = self._wanted_pose
        self._wanted_pose = None
        to_camera = np.linalg.inv(mounting.error_to_odom(pose))
        self.odometry.set_pose(mounting.camera_pose(pose), to_camera @ covariance @ to_camera.T)
        self._is_upright, self.odometry.vertical = False, None
        self._forget_poses()
        self._outputs.clear_path()


def _guess(wheels: np.ndarray | None, mounting: Mounting) -> np.ndarray | None:
    """The camera's pose by the wheels."""
    return None if wheels is None else wheels @ mounting.base_from_camera
