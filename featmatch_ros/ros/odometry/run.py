"""The library's `Odometry`, fed from ROS: tracks, the IMU, the wheels and `set_pose`."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from std_msgs.msg import Header

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.odometry.odometry import Odometry, Pose
from featmatch_ros.odometry.status import State
from featmatch_ros.ros.base.parameters import Parameters
from featmatch_ros.ros.base.stored_cameras import StoredCameras
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.answers import Answers
from featmatch_ros.ros.odometry.gaps import OVERDUE, Gaps
from featmatch_ros.ros.odometry.heads import Head, Heads
from featmatch_ros.ros.odometry.imu_source import ImuSource
from featmatch_ros.ros.odometry.mounting import Mounting
from featmatch_ros.ros.odometry.outputs import Outputs
from featmatch_ros.ros.odometry.tracks_input import blind
from featmatch_ros.ros.odometry.wheels import Wheels
from featmatch_ros.sensors.clock import MAX_LATENESS, SECOND
from featmatch_ros.tracking.tracks import Tracks, ViewFault

log = logging.getLogger(__name__)

NO_TRACKS = "no tracks arrive. Is the matcher active, and does it get images?"
TOO_LATE = f"its frames are over {MAX_LATENESS / SECOND:g} s behind the other sensors. Check its stamps"
MAX_BURST = 20  # poses at the IMU's rate that a live node catches up on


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
        self.answers = Answers(outputs, transforms, lambda: self.odometry.waypoint())
        self.problems = self.answers.problems
        self.heads = Heads(transforms, settings, stored)
        self.imu = ImuSource(self.heads, settings)
        self.wheels = Wheels(transforms, settings)
        self._parameters = parameters
        self._transforms = transforms
        self._outputs = outputs
        self._gaps = Gaps(is_replay=settings.lossless)
        self._wanted_pose: tuple[np.ndarray, np.ndarray] | None = None  # from set_pose, with its covariance
        self._start_odometry()
        self._forget_stamps()

    def _start_odometry(self) -> None:
        self.odometry = Odometry()
        self.odometry.mount([np.eye(4)] * len(self.heads.all))
        self._applied: OdometrySettings | None = None
        self._is_upright = True  # until set_pose says how the robot stands
        self._floor = 0.0  # the z of odom on which a planar robot moves
        self.answers.floor = None
        self._last_head: Head | None = None  # whose frame the odometry has had last

    def _forget_stamps(self) -> None:
        self._used_until = -math.inf  # the newest frame that the odometry has had
        self._answered_until = -math.inf  # the newest that has had a pose
        self._given_up_until = -math.inf  # the newest that the wheels have stood in for, for good
        self.answers.published_until = -math.inf
        self._missed: deque[tuple[int, np.ndarray]] = deque()  # stamps that may yet come, with their guesses
        for head in self.heads.all:
            head.stamp, head.carries_until = None, -math.inf

    def motion_to(self, number: int, stamp: int) -> np.ndarray | None:
        """A head's camera at a coming stamp from the one at its last frame [4, 4], to guide its tracker."""
        head, last, mounting = self.heads.all[number], self._last_head, self.heads.mounting_at(stamp)
        if head.body_from_camera is None or last is None or mounting is None:
            return None
        motion = self.odometry.motion_to(stamp, self._guess(stamp, mounting))
        if stamp == self.odometry.stamp_ns and head is not last:
            motion = np.eye(4)
        if motion is None or head.pose is None or last.pose is None:
            return None
        if head is not last:
            motion = motion @ inverse(last.pose.transform) @ head.pose.transform
        return np.asarray(inverse(head.body_from_camera) @ motion @ head.body_from_camera)

    def update(
        self, number: int, header: Header, tracks: Tracks, cameras: Sequence[Camera] = ()
    ) -> Pose | None:
        """Answer one head's frame. `cameras` are its tracker's, if that is in this process."""
        head, stamp = self.heads.all[number], tracks.stamp_ns
        if head.stamp is not None and stamp <= head.stamp:
            if stamp < head.stamp:
                self._transforms.forget_motion()
            self._forget_stamps()
        interval = MAX_LATENESS if head.stamp is None else stamp - head.stamp
        if head.tracks is None:
            head.stored = head.stored.of_tracks(tracks, cameras[0] if cameras else None)
            head.cameras = head.stored.cameras
        head.stamp, head.cameras = stamp, cameras or head.cameras
        own_stamp = stamp_ns(header.stamp)  # 0 where the tracker has had to make one up
        if why := self._place(head, header.frame_id, stamp):
            return self._leave_out(head, own_stamp, why)
        self._coast(self._gaps.before(stamp))  # where that fails, this frame may still bridge the gap
        self._gaps.add(stamp, time.monotonic_ns(), number)
        if stamp <= self._given_up_until or stamp < self._used_until - MAX_LATENESS:
            return self._leave_out(head, own_stamp, TOO_LATE)
        self._publish_samples(stamp)
        self._missed.clear()
        mounting = self._prepare()
        is_carried = any(stamp <= each.carries_until for each in self.heads.all if each is not head)
        if (health := self.imu.verdict(head, tracks)) != tracks.imu_health:
            tracks = replace(tracks, imu_health=health)
        is_first = head.tracks is None
        pose = self._locate(head, tracks, self._guess(stamp, mounting))

        if pose is None and tracks.view_fault is ViewFault.LIT and self.answers.state is not State.LOST:
            self.answers.publish_status(own_stamp, State.LOST, 0, self.odometry.reason)  # the next is dark
            return None
        is_located = pose is not None and pose.state is State.TRACKING
        head.carries_until = stamp + (1 + OVERDUE) * min(interval, SECOND) if is_located else -math.inf
        if pose and (stamp <= self._answered_until or (is_carried and not is_located)):
            self._report_camera(head, "" if is_first else self.odometry.reason)  # another head speaks for it
        else:
            self._answer(own_stamp, pose, mounting)
            self._report_camera(head, "")
        return pose

    def _place(self, head: Head, frame_id: str, stamp: int) -> str:
        """Mount a head for its frame. Gives why it is left out, if it is."""
        body, before = self.heads.body, self.heads.mounting
        why = self.heads.place(head, frame_id, stamp)
        if body and body is not self.heads.body:
            log.warning("%s has no mounting, so the odometry starts again with %s", body.name, head.name)
            self._start_odometry()
            self.imu.calibration = None
            self.answers.state = State.LOST
            self._outputs.clear_path()
        if (mounting := self.heads.mounting) and mounting is not before:
            self.answers.note("base", self.heads.why_not_of_base)
            if before and before.stand_in != mounting.stand_in:
                self._outputs.clear_path()
        if head.tracks is None and head.body_from_camera is not None:
            self.odometry.join(head.number, head.body_from_camera)
        return why

    def _leave_out(self, head: Head, stamp: int, why: str) -> Pose | None:
        text = f"{head.name or 'the camera'} is left out: {why}"
        head.carries_until = -math.inf
        self.problems.report(f"camera {head.name}", text, log_interval=60)
        if self.answers.state is not State.TRACKING:
            self.answers.publish_status(stamp, self.answers.state, 0, text)
        return None

    def _locate(self, head: Head, tracks: Tracks, guess: np.ndarray | None) -> Pose | None:
        """The tracker's samples do not span frames that it has missed, so the odometry gets our own."""
        stamp, given = tracks.stamp_ns, tracks
        window = self.imu.window(self.odometry.stamp_ns if self._used_until > -math.inf else stamp, stamp)
        if window and head is not self.heads.body and head.body_from_camera is not None:
            camera_from_imu = inverse(head.body_from_camera) @ window.calibration.camera_from_imu
            window = replace(window, calibration=replace(window.calibration, camera_from_imu=camera_from_imu))
        if window is None and len(tracks) and (why := self.imu.why_none_at(stamp)):
            self.problems.report("imu clock", why, log_interval=60)
        if window or tracks.imu or tracks.imu_window:
            given = replace(tracks, imu=None, imu_window=window)
        pose = self.odometry.update([given if each is head else None for each in self.heads.all], guess)
        head.tracks, head.pose, self._last_head = tracks, pose, head
        self._used_until = max(self._used_until, stamp)
        return pose

    def _report_camera(self, head: Head, reason: str) -> None:
        if reason:
            self.problems.report(f"camera {head.name}", f"{head.name}: {reason}", log_interval=30)
        else:
            self.problems.clear(f"camera {head.name}")

    def _answer(self, stamp: int, pose: Pose | None, mounting: Mounting) -> None:
        if pose:
            self._answered_until = pose.stamp_ns
            even_if_late = self._parameters.current.lossless and len(self.heads.all) == 1
            self.answers.publish(stamp, pose, mounting, even_if_late)
        self.answers.report(stamp, pose, self.odometry.reason)
        if self.odometry.imu_problem:
            self.problems.report("imu", self.odometry.imu_problem, log_interval=30)
        if self._outputs.wants_landmarks:
            self._outputs.publish_landmarks(stamp, self.odometry.landmarks, mounting)

    def publish_new_samples(self) -> None:
        """For a live node with `publish_at_imu_rate`: a pose for each sample that has arrived."""
        if (newest := self.imu.newest_stamp) is not None:
            self._publish_samples(newest + 1)

    def _publish_samples(self, until: int) -> None:
        settings, answers = self._parameters.current, self.answers
        if not settings.publish_at_imu_rate or answers.state is State.LOST:
            return
        stamps = self.imu.stamps_between(int(max(answers.published_until, self.odometry.stamp_ns)), until)
        for stamp in stamps if settings.lossless else stamps[-MAX_BURST:]:
            if self._publish_prediction(stamp, on_path=False)[0] is None:
                return

    def _publish_prediction(self, stamp: int, on_path: bool) -> tuple[Pose | None, np.ndarray | None]:
        """The pose at a stamp after the last frame, and the wheels' guess [4, 4] that it rests on."""
        if (mounting := self.heads.mounting_at(stamp)) is None:
            return None, None
        guess = self._guess(stamp, mounting)
        pose = self.odometry.predict_at(stamp, self.imu.window(self.odometry.stamp_ns, stamp), guess)
        if pose:
            self.answers.publish(stamp, pose, mounting, on_path=on_path)
        return pose, guess

    def coast_if_overdue(self) -> None:
        """Keep the poses coming while no tracks arrive, for as long as the IMU or the wheels carry on."""
        if known := [each for each in (self.wheels.newest_stamp, self.imu.newest_stamp) if each is not None]:
            lost_at = self._coast(self._gaps.overdue(time.monotonic_ns(), max(known)))
            if lost_at is not None:
                self.answers.report(lost_at, None, NO_TRACKS)

    def _coast(self, stamps: Iterable[int]) -> int | None:
        """Publish a predicted pose for each stamp. Gives the first stamp that has none, if there is one."""
        if self.answers.state is State.LOST:
            return None
        for stamp in stamps:
            self._publish_samples(stamp)
            self._give_up(stamp - MAX_LATENESS)
            pose, guess = self._publish_prediction(stamp, on_path=True)
            if pose is None:
                return stamp
            if guess is not None:
                self._missed.append((stamp, guess))
            self.answers.report(stamp, pose, NO_TRACKS)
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
        if settings.planar and not mounting.stand_in:
            if not mounting.is_level or self.answers.floor is not None:  # the camera has left its plane
                self.answers.floor = self._floor
            odometry.planar = self.answers.floor is None
        odometry.vertical = mounting.up if self._is_upright else None
        if why := self.imu.mount():
            self.problems.report("mounting", why, log_interval=60)
        else:
            self.problems.clear("mounting")
        return mounting

    def _guess(self, stamp: int, mounting: Mounting) -> np.ndarray | None:
        """The body's pose [4, 4] by the wheels. Without a mounting they say nothing of it."""
        if not self.wheels.is_expected or mounting.stand_in:
            return None
        if (pose := self.wheels.pose(stamp)) is None:
            self.problems.report("wheels", self.wheels.why_absent, log_interval=30)
            return None
        return np.asarray(pose @ mounting.base_from_camera)

    def set_pose(self, pose: np.ndarray, covariance: np.ndarray) -> None:
        """Declare the base's present pose in odom [4, 4], with its covariance [6, 6] along odom's axes."""
        self._wanted_pose = pose, covariance
        log.info("the pose is set to x %.3f, y %.3f, z %.3f", *pose[:3, 3])
        self._apply_wanted_pose()

    def _apply_wanted_pose(self) -> None:
        """A pose that was set before the first frame has to wait for the camera's mounting."""
        mounting = self.heads.mounting
        if self._wanted_pose is None or mounting is None:
            return
        pose, covariance = self._wanted_pose
        self._wanted_pose = None
        self.odometry.set_pose(*mounting.of_camera(pose, covariance))
        self._is_upright, self.odometry.vertical, self._floor = False, None, float(pose[2, 3])
        for head in self.heads.all:
            head.pose = None  # so that no tracker is guided across the jump
        self._outputs.clear_path()
