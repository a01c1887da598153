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

    @property
    def base_origin(self) -> np.ndarray:
        """Where the base is [3], in the camera's frame."""
        return self._camera_from_base[:3, 3].copy()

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
    """Reads the mounting of the camera with this `name` from TF."""

    def __init__(self, transforms: Transforms, settings: OdometrySettings, name: str) -> None:
        self.frame_id = ""  # its images'
        self._transforms = transforms
        self._settings = settings
        self._chosen_frame = settings.camera_frame.replace("{camera}", name)
        self._log = Throttle(log)
        self._frame_from_camera = np.eye(4)  # not the identity where that is a body frame

    @property
    def frame(self) -> str:
        """The camera's name in TF."""
        return self._chosen_frame or self.frame_id

    def find(self) -> np.ndarray | None:
        """base_from_camera [4, 4]; None if TF lacks it."""
        frame = self.frame
        self._frame_from_camera = np.eye(4)
        base_from_frame = self._transforms.at(self._settings.base_frame, frame)
        if base_from_frame is None:
            return None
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
        return np.asarray(base_from_frame @ self._frame_from_camera)

    def camera_from_other(self, other: "MountingFinder") -> np.ndarray | None:
        """As `camera_from`, for another camera's optical frame."""
        found = self.camera_from(other.frame)
        return None if found is None else np.asarray(found @ other._frame_from_camera)

    def camera_from(self, other_frame: str) -> np.ndarray | None:
        """The transform [4, 4] into the optical frame of the last `find`; None if TF lacks it."""
        frame_from_other = self._transforms.at(self.frame, other_frame)
        if frame_from_other is None:
            return None
        return np.asarray(np.linalg.inv(self._frame_from_camera) @ frame_from_other)
