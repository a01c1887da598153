"""Where the camera sits on the robot, and its poses as those of the robot."""

import logging
import math

import numpy as np

from featmatch_ros.geometry.se3 import adjoint
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL, UPRIGHT
from featmatch_ros.ros.base.logs import Throttle
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.node_settings import OdometrySettings

log = logging.getLogger(__name__)


class Mounting:
    """Converts between the library's terms and ROS's.

    The library gives the optical frame in the first optical frame, with covariances along the current
    optical axes. ROS gives the base in the odom frame, with a covariance along that frame's fixed axes.
    """

    def __init__(self, base_from_camera: np.ndarray) -> None:
        self.base_from_camera = base_from_camera
        self._camera_from_base = np.linalg.inv(base_from_camera)
        self.twist_to_base = adjoint(base_from_camera)  # [6, 6]

    @property
    def up(self) -> np.ndarray:
        """The base's z on the camera's axes."""
        return self.base_from_camera[2, :3].copy()

    def base_pose(self, camera_pose: np.ndarray) -> np.ndarray:
        """odom_from_base [4, 4]."""
        return np.asarray(self.base_from_camera @ camera_pose @ self._camera_from_base)

    def camera_pose(self, base_pose: np.ndarray) -> np.ndarray:
        """The inverse of `base_pose`."""
        return np.asarray(self._camera_from_base @ base_pose @ self.base_from_camera)

    def error_to_odom(self, base_pose: np.ndarray) -> np.ndarray:
        """[6, 6]: the camera's error -> that of the base's position and rotation, along odom's axes."""
        return np.asarray(np.kron(np.eye(2), base_pose[:3, :3]) @ self.twist_to_base)


class MountingFinder:
    """Reads the mounting from TF, and says so where it has to guess."""

    def __init__(self, transforms: Transforms, settings: OdometrySettings) -> None:
        self._transforms = transforms
        self._settings = settings
        self._log = Throttle(log)
        self.frame = ""  # the camera's, in TF
        self._frame_from_camera = np.eye(4)  # not the identity where that is a body frame

    def find(self, frame_id: str) -> Mounting:
        """The mounting of the camera whose images name this frame."""
        base = self._settings.base_frame
        self.frame = frame = (
            self._settings.camera_frame.replace("{camera}", self._settings.camera) or frame_id
        )
        self._frame_from_camera = np.eye(4)
        base_from_frame = self._transforms.at(base, frame)
        if base_from_frame is None:
            text = f"no TF from {base} to '{frame}', so the camera is taken to sit at {base} and look forward"
            self._log.warn("mount", text, interval=math.inf)
            return Mounting(BODY_FROM_OPTICAL)
        said_to_be_optical = bool(self._settings.camera_frame) or "optical" in frame.lower()
        if base_from_frame[2, 2] > UPRIGHT and not said_to_be_optical:
            self._frame_from_camera = BODY_FROM_OPTICAL
            self._log.warn(
                "body",
                f"the images' frame_id '{frame}' has its z up, so it is taken for a body frame and not an "
                "optical one, and the camera to look along its x. If the camera does look up, set "
                "camera_frame to that name",
                interval=math.inf,
            )
        return Mounting(base_from_frame @ self._frame_from_camera)

    def camera_from(self, other_frame: str) -> np.ndarray | None:
        """The transform [4, 4] into the optical frame of the last `find`; None if TF lacks it."""
        frame_from_other = self._transforms.at(self.frame, other_frame)
        if frame_from_other is None:
            return None
        return np.asarray(np.linalg.inv(self._frame_from_camera) @ frame_from_other)
