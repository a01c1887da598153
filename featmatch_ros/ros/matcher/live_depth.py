"""Brings depth images that a driver has not aligned into the camera."""

import logging
import math

import numpy as np
from sensor_msgs.msg import CameraInfo

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.io.calibration.camera_info import from_camera_info, is_rectified_topic
from featmatch_ros.io.depth import SAME_PLACE, DepthRegistration, is_registered
from featmatch_ros.io.recordings.bags.topic_names import is_registered_depth
from featmatch_ros.ros.base.logs import Throttle
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.matcher.live_calibration import info_content
from featmatch_ros.ros.matcher.topics import Topics


class LiveDepth:
    """Registers depth by the camera_info beside it and TF, where it needs that. For the worker's jobs."""

    def __init__(self, topics: Topics, transforms: Transforms) -> None:
        self._topics = topics
        self._transforms = transforms
        self._log = Throttle(logging.getLogger(__name__))
        self._made_from: object = None
        self._registration: DepthRegistration | None = None

    def registered(
        self,
        depth: np.ndarray,
        depth_frame: str,
        info: CameraInfo | None,
        camera: Camera | None,
        camera_frame: str,
        shape: tuple[int, ...],
    ) -> np.ndarray:
        """The depth in the pixels of `camera`, whose images have `shape`. `info` is the depth's own."""
        is_same_frame = depth_frame.lstrip("/") == camera_frame.lstrip("/")
        is_said_to_be = is_same_frame or is_registered_depth(self._topics.depth)
        if camera is None or (is_said_to_be and depth.shape == shape[:2]):
            return depth
        camera_from_depth = (
            np.eye(4) if is_said_to_be else self._transforms.mounting(camera_frame, depth_frame)
        )
        if info is None:
            if camera_from_depth is not None and not np.allclose(
                camera_from_depth, np.eye(4), atol=SAME_PLACE
            ):
                self._log.warn(
                    "no info",
                    f"TF puts the depth's frame '{depth_frame}' elsewhere than '{camera_frame}', and it has "
                    "no camera_info to be registered by. Unless it is aligned, its depths are wrong",
                    interval=math.inf,
                )
            return depth
        made_from = (
            info_content(info),
            camera,
            None if camera_from_depth is None else camera_from_depth.tobytes(),
        )
        if made_from != self._made_from:
            self._registration = self._make(info, camera, camera_from_depth)
            self._made_from = made_from
        return self._registration(depth, shape) if self._registration else depth

    def _make(
        self, info: CameraInfo, camera: Camera, camera_from_depth: np.ndarray | None
    ) -> DepthRegistration | None:
        depth_camera = from_camera_info(info, is_rectified_topic(self._topics.depth))
        if is_registered(depth_camera, camera, camera_from_depth):
            return None
        if camera_from_depth is None:
            raise InputError(
                f"it is not registered to the image: {self._topics.depth_info} describes another camera, and "
                "no TF links the two. Use aligned depth, or publish that TF"
            )
        return DepthRegistration(depth_camera, camera, camera_from_depth)
