"""Keeps a tracker's calibration in step with camera_info, TF or a file, and says what is missing."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sensor_msgs.msg import CameraInfo

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import MIN_BASELINE, Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.io.calibration.camera_info import from_camera_info, is_rectified_topic
from featmatch_ros.io.calibration.rig import checked_pair, warn_of_principal_point
from featmatch_ros.io.recordings.bags.topic_names import right_of
from featmatch_ros.ros.base.imu_input import missing_mounting
from featmatch_ros.ros.base.transforms import BODY_FROM_OPTICAL, Transforms
from featmatch_ros.ros.matcher.topics import Topics
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)


class Seen(NamedTuple):
    """What an image says about its camera."""

    size: tuple[int, int]  # width and height
    frame_id: str


def info_content(info: CameraInfo | None) -> tuple[object, ...] | None:
    """All but the header, in a form that can be compared."""
    if info is None:
        return None
    matrices = (bytes(matrix) for matrix in (info.k, info.d, info.r, info.p))
    return info.width, info.height, info.distortion_model, info.binning_x, info.binning_y, info.roi, *matrices


class LiveCalibration:
    """One camera's or stereo pair's calibration. Any thread may call `offer`; the worker calls `apply`."""

    def __init__(
        self, camera: str, topics: Topics, settings: MatcherSettings, transforms: Transforms
    ) -> None:
        self._transforms = transforms
        self._camera_frame = settings.camera_frame.replace("{camera}", camera)
        self._sides = topics.infos
        self._infos: dict[str, CameraInfo | None] = dict.fromkeys(topics.infos)
        self._depth_topic = topics.depth_info
        if topics.depth_info:
            self._infos[topics.depth_info] = None
        stated = {"auto": None, "rectified": True, "raw": False}[settings.image_geometry]
        self._rectified = is_rectified_topic(topics.images[0]) if stated is None else stated
        if settings.right_calibration and not settings.calibration:
            raise InputError("right_calibration is set, but calibration, the left camera's, is not")
        files = [
            path.replace("{camera}", camera)
            for path in (settings.calibration, settings.right_calibration)
            if path
        ]
        self._stored = read_rig(files, True if self._rectified else stated)
        self._applied: object = None  # the sizes and messages from which the tracker was last calibrated
        self._right: Seen | None = None  # the last right image
        self._missing = ""
        self._lacks_baseline = False  # in the cameras' own calibrations, so that TF has to give it
        self.imu_problem = ""  # why an IMU that sends samples cannot be used

    @property
    def topics(self) -> list[str]:
        """The camera_info topics to read."""
        return list(self._infos)

    @property
    def silent_topics(self) -> list[str]:
        """Those that are needed, and on which nothing has arrived."""
        needed = [*self._sides[len(self._stored) :], *filter(None, [self._depth_topic])]
        return [topic for topic in needed if self._infos[topic] is None]

    @property
    def depth_info(self) -> CameraInfo | None:
        """The camera_info beside the depth topic, if that is not the image's."""
        return self._infos.get(self._depth_topic)

    @property
    def imu_time_offset(self) -> float:
        """Seconds by which the IMU's clock is ahead of the camera's. Only a file can give that."""
        imu = self._stored[0].imu if self._stored else None
        return imu.time_offset if imu else 0.0

    def offer(self, topic: str, info: CameraInfo) -> None:
        """Keep a topic's newest camera_info."""
        self._infos[topic] = info

    def _camera(self, side: int, size: tuple[int, int]) -> Camera:
        if side < len(self._stored):
            camera = self._stored[side]
            if not camera.width:
                warn_of_principal_point(camera, size)
        elif (info := self._infos[self._sides[side]]) is None:
            raise InputError(
                f"nothing has arrived on {self._sides[side]}. Remap it, or set calibration to a file"
            )
        else:
            camera = from_camera_info(info, self._rectified, size)
        camera.require_size(*size)
        return camera

    def apply(self, tracker: Tracker, left: Seen, right: Seen | None, imu_frame: str | None) -> str:
        """Calibrate for this frame's images, and give what is missing, if anything is.

        `imu_frame` is None until the IMU has sent a sample.
        """
        self._right = right or self._right
        camera_from_imu = self._imu_mounting(self._camera_frame or left.frame_id, imu_frame)
        left_from_right = self._baseline(left) if self._lacks_baseline else None
        contents = [info_content(self._infos[topic]) for topic in self._sides]
        from_tf = [None if each is None else each.tobytes() for each in (camera_from_imu, left_from_right)]
        state = left, self._right, contents, from_tf
        if state != self._applied:
            self._applied = state
            self._missing = self._calibrate(tracker, left, camera_from_imu)
        return self._missing

    def _baseline(self, left: Seen) -> np.ndarray | None:
        """left_from_right by TF. Some drivers stamp both images with the left camera's frame."""
        frame = self._camera_frame or left.frame_id
        stamped = [self._right.frame_id] if self._right else []
        for right_frame in (
            [*right_of(frame), *stamped] if self._camera_frame else [*stamped, *right_of(frame)]
        ):
            found = self._transforms.mounting(frame, right_frame)
            if found is not None and np.linalg.norm(found[:3, 3]) >= MIN_BASELINE:
                return found
        return None

    def _imu_mounting(self, camera_frame: str, imu_frame: str | None) -> np.ndarray | None:
        """camera_from_imu by TF, where the file does not have it."""
        if imu_frame is None or (self._stored and self._stored[0].imu):
            return None
        mounting = self._transforms.mounting(camera_frame, imu_frame)
        self.imu_problem = missing_mounting(camera_frame, imu_frame) if mounting is None else ""
        return mounting

    def _calibrate(self, tracker: Tracker, seen: Seen, camera_from_imu: np.ndarray | None) -> str:
        try:
            left = self._camera(0, seen.size)
        except InputError as error:
            tracker.calibrate(None)
            return f"no usable calibration, so tracks are pixels only: {error}"
        if camera_from_imu is not None:
            left = replace(left, imu=ImuCalibration(camera_from_imu))
        try:
            tracker.calibrate(left, self._right_camera(left, seen))
        except InputError as error:
            tracker.calibrate(left)
            return f"no usable stereo calibration, so tracks have no depth: {error}"
        return ""

    def _right_camera(self, left: Camera, seen: Seen) -> Camera | None:
        if self._right is None:
            return None
        right = self._camera(1, self._right.size)
        self._lacks_baseline = bool(np.linalg.norm(right.pose[:3, 3] - left.pose[:3, 3]) < MIN_BASELINE)
        if not self._lacks_baseline:
            return right if len(self._stored) > 1 else checked_pair(left, right)
        left_from_right = self._baseline(seen)
        if left_from_right is None:
            return right  # which the tracker refuses, with the reason
        x, y, z = np.abs(left_from_right[:3, 3])
        if y > max(x, z) and "optical" not in (self._camera_frame or seen.frame_id).lower():
            log.warning(
                "TF has the right camera along y of '%s', so that is taken for a body frame", seen.frame_id
            )
            left_from_right = np.linalg.inv(BODY_FROM_OPTICAL) @ left_from_right @ BODY_FROM_OPTICAL
        log.info("the calibration has no baseline; using TF's %.4g m", np.linalg.norm(left_from_right[:3, 3]))
        return replace(right, pose=left.pose @ left_from_right)
