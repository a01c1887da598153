"""Keeps a tracker's calibration in step with camera_info, TF or a file, and says what is missing."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sensor_msgs.msg import CameraInfo

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.io.calibration.camera_info import from_camera_info, is_rectified_topic, rectified_choice
from featmatch_ros.io.calibration.checks import check_intrinsics
from featmatch_ros.io.calibration.info_history import InfoHistory
from featmatch_ros.io.calibration.rig import beside
from featmatch_ros.io.calibration.tf_links import DepthSource, TfLinks
from featmatch_ros.io.depth import DepthRegistration, at_size
from featmatch_ros.ros.base.imu_input import missing_mounting
from featmatch_ros.ros.base.stored_cameras import stored_cameras
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.matcher.topics import Topics
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)

TF_RECHECK = 30  # frames between two searches for a transform that is missing but not needed


class Seen(NamedTuple):
    """What an image says about its camera."""

    size: tuple[int, int]  # width and height
    frame_id: str


def _camera_of(
    info: CameraInfo | None, rectified: bool, size: tuple[int, int] | None = None
) -> Camera | None:
    """None for a camera_info that is missing or unusable."""
    with suppress(InputError):
        return None if info is None else from_camera_info(info, rectified, size)
    return None


class LiveCalibration:
    """One camera's or stereo pair's calibration. Any thread may call `offer`; the worker does the rest."""

    def __init__(
        self, camera: str, topics: Topics, settings: MatcherSettings, transforms: Transforms
    ) -> None:
        self._transforms = transforms
        self._camera_frame = settings.camera_frame.replace("{camera}", camera)
        self._sides = topics.infos
        self._depth_topic = topics.depth_info
        self._depth_name = topics.depth
        self._is_depth_aligned = settings.aligned_depth
        self._histories = {topic: InfoHistory() for topic in (*topics.infos, topics.depth_info) if topic}
        self._infos: dict[str, CameraInfo | None] = {}  # those that hold for the frame at hand
        stated = {"auto": None, "rectified": True, "raw": False}[settings.image_geometry]
        rectified = rectified_choice(topics.images[0], stated)
        self._rectified = bool(rectified)
        if settings.right_calibration and not settings.calibration:
            raise InputError("right_calibration is set, but calibration, the left camera's, is not")
        files = [path for path in (settings.calibration, settings.right_calibration) if path]
        images = [topics.images[0], topics.images[-1]][: len(topics.infos)]
        self._stored = stored_cameras(files, settings.cameras, camera, rectified, images).cameras
        self._applied: object = None  # the sizes and messages from which the tracker was last calibrated
        self._right: Seen | None = None  # the last right image
        self._missing = ""
        self._links = TfLinks(self._lookup, "")
        self._asked: dict[tuple[str, str], np.ndarray | None] = {}  # of TF, by those links
        self._frames = 0
        self._left: Camera | None = None
        self._depth_seen: object = None  # the frame and the camera_info for which the next two hold
        self._registration: DepthRegistration | None = None
        self._depth_problem = ""
        self.imu_problem = ""  # why an IMU that sends samples cannot be used

    @property
    def topics(self) -> list[str]:
        """The camera_info topics to read."""
        return list(self._histories)

    @property
    def _needed(self) -> list[str]:
        return [*self._sides[len(self._stored) :], *filter(None, [self._depth_topic])]

    @property
    def silent_topics(self) -> list[str]:
        """Those that are needed, and on which nothing has arrived."""
        return [topic for topic in self._needed if not self._histories[topic]]

    def is_info_due(self, stamp_ns: int) -> bool:
        """Whether a camera_info for this frame is still to come. It may say that the lens has changed."""
        return any(self._histories[topic].is_due(stamp_ns) for topic in self._needed)

    @property
    def depth_scale(self) -> float:
        """The depth images' units per metre, if a file gives them. Else 0."""
        return self._stored[0].labels.depth_scale if self._stored else 0.0

    @property
    def imu_time_offset(self) -> float:
        """Seconds by which the IMU's clock is ahead of the camera's. Only a file can give that."""
        imu = self._stored[0].imu if self._stored else None
        return imu.time_offset if imu else 0.0

    def offer(self, topic: str, info: CameraInfo) -> None:
        """Take in a topic's next camera_info."""
        self._histories[topic].add(info)

    def _camera(self, side: int, size: tuple[int, int]) -> Camera:
        if side < len(self._stored):
            camera = self._stored[side]
            if not camera.width:
                check_intrinsics(camera, *size)
        elif (info := self._infos[self._sides[side]]) is None:
            raise InputError(
                f"nothing has arrived on {self._sides[side]}. Remap it, or set calibration to a file"
            )
        else:
            camera = from_camera_info(info, self._rectified, size)
        camera.require_size(*size)
        return camera

    def apply(
        self, tracker: Tracker, stamp_ns: int, left: Seen, right: Seen | None, imu_frame: str | None
    ) -> str:
        """Calibrate for this frame's images, and give what is missing, if anything is.

        `imu_frame` is None until the IMU has sent a sample.
        """
        self._right = right or self._right
        self._frames += 1
        self._infos = {topic: history.at(stamp_ns) for topic, history in self._histories.items()}
        state = left, self._right, imu_frame, [self._infos[topic] for topic in self._sides]
        if state != self._applied or self._has_tf_changed():
            self._applied = state
            self._asked = {}
            self._depth_seen = None
            right_frame = self._right.frame_id if self._right else ""
            self._links = TfLinks(self._lookup, left.frame_id, right_frame, self._camera_frame)
            self._missing = self._calibrate(tracker, left.size, imu_frame)
        return self._missing

    def _lookup(self, target: str, source: str) -> np.ndarray | None:
        self._asked[target, source] = found = self._transforms.mounting(target, source)
        return found

    def _has_tf_changed(self) -> bool:
        """A transform that was found is at hand. To search for one means reading all of /tf."""
        is_needed = bool(self._missing or self.imu_problem or self._depth_problem)
        searches = is_needed or self._frames % TF_RECHECK == 0
        asked = [(pair, found) for pair, found in self._asked.items() if searches or found is not None]
        return any(self._transforms.mounting(*pair) is not found for pair, found in asked)

    def _calibrate(self, tracker: Tracker, size: tuple[int, int], imu_frame: str | None) -> str:
        mounting = self._stored[0].imu if self._stored else None
        if imu_frame is not None and mounting is None:
            mounting = self._links.imu_mounting(imu_frame)
            self.imu_problem = "" if mounting else missing_mounting(self._links.frame, imu_frame)
        try:
            self._left = left = replace(self._camera(0, size), imu=mounting)
        except InputError as error:
            self._left = None
            tracker.calibrate(None)
            return f"no usable calibration, so tracks are pixels only: {error}"
        try:
            right = self._camera(1, self._right.size) if self._right else None
            if right and len(self._stored) == 1 and (published := self._published(size)):
                right = beside(left, published, right)
            tracker.calibrate(left, right and self._links.right_camera(left, right, len(self._stored) < 2))
        except InputError as error:
            tracker.calibrate(left)
            return f"no usable stereo calibration, so tracks have no depth: {error}"
        return ""

    def _published(self, size: tuple[int, int]) -> Camera | None:
        return _camera_of(self._infos[self._sides[0]], self._rectified, size)

    def registered(self, depth: np.ndarray, frame_id: str, shape: tuple[int, ...]) -> np.ndarray:
        """Depth [h, w] in the pixels of the left image, which has `shape`. Call `apply` first."""
        if self._left is None:
            return at_size(depth, shape)
        info = self._infos.get(self._depth_topic)
        if (seen := (frame_id, info)) != self._depth_seen:
            self._depth_seen = seen
            published = self._published((shape[1], shape[0]))
            own = _camera_of(info, is_rectified_topic(self._depth_name))
            if not self._depth_topic:  # it lies beside the image, and shares its camera_info
                own = published or self._left
            try:
                source = DepthSource(self._depth_name, frame_id, own, self._is_depth_aligned)
                self._registration = self._links.depth_registration(self._left, published, source)
                self._depth_problem = ""
            except InputError as error:
                self._depth_problem = str(error)
        if self._depth_problem:
            raise InputError(self._depth_problem)
        return self._registration(depth, shape) if self._registration else at_size(depth, shape)
