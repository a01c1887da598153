"""Where the camera sits on the robot, and its poses as those of the robot."""

import logging
import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.se3 import adjoint, inverse
from featmatch_ros.io.calibration.tf_links import BASE_FRAME, BODY_FROM_OPTICAL, UPRIGHT
from featmatch_ros.odometry import world
from featmatch_ros.odometry.drift import Estimate
from featmatch_ros.odometry.odometry import Pose
from featmatch_ros.ros.base.logs import Throttle
from featmatch_ros.ros.base.transforms import TransformTree
from featmatch_ros.ros.node_settings import OdometrySettings

log = logging.getLogger(__name__)

RIGID = 2e-3  # metres and radians by which TF may move a sensor that counts as fixed
Z_AXIS = np.array([0.0, 0.0, 1.0])


class BasePose(NamedTuple):
    """A pose as robot_localization reads it."""

    transform: np.ndarray  # odom_from_base [4, 4]
    covariance: np.ndarray  # [6, 6], along odom's fixed axes
    twist: np.ndarray  # [6], on the base's axes
    twist_covariance: np.ndarray


def on_fixed_axes(transform: np.ndarray) -> np.ndarray:
    """[6, 6]: a small motion along a pose's own axes -> along those of the frame that it is given in."""
    turn = np.zeros((6, 6))
    turn[:3, :3] = turn[3:, 3:] = transform[:3, :3]
    return turn


class Mounting:
    """The camera on the base at one moment. It converts between the library's terms and ROS's.

    The library gives the optical frame in the first optical frame, with covariances along the current
    optical axes. `origin` is that first frame in odom [4, 4]; by default the base was then at odom's origin.
    `joint_twist` [6] is the camera's own motion against the base, on the base's axes.
    Where TF has no mounting, `stand_in` names the camera's own frame, which takes the base's place.
    """

    def __init__(
        self,
        base_from_camera: np.ndarray,
        origin: np.ndarray | None = None,
        joint_twist: np.ndarray | None = None,
        stand_in: str = "",
    ) -> None:
        self.base_from_camera = base_from_camera
        self.origin = base_from_camera if origin is None else origin
        self.joint_twist = np.zeros(6) if joint_twist is None else joint_twist
        self.stand_in = stand_in
        self._camera_from_base = inverse(base_from_camera)
        self.to_base = adjoint(base_from_camera)  # [6, 6]
        self.up = self.origin[2, :3].copy()  # odom's z on the axes of the first optical frame
        self.base_origin = self._camera_from_base[:3, 3].copy()  # in the camera's frame
        self.is_level = bool(np.abs(base_from_camera[2] - self.origin[2]).max() < RIGID)  # as it was at first

    def base_pose(self, camera_pose: np.ndarray) -> np.ndarray:
        """odom_from_base [4, 4]."""
        return np.asarray(self.origin.dot(camera_pose).dot(self._camera_from_base))

    def of_camera(self, base_pose: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A pose [4, 4] and its covariance [6, 6] in the library's terms; the inverse of `of_base`."""
        to_camera = np.linalg.inv(on_fixed_axes(base_pose) @ self.to_base)
        return inverse(self.origin) @ base_pose @ self.base_from_camera, to_camera @ covariance @ to_camera.T

    def of_base(self, pose: Pose, floor: float | None = None) -> BasePose:
        """The library's pose as the base's. With `floor`, it is confined to the plane at that z of odom."""
        to_base = self.to_base
        found = Estimate(
            self.base_pose(pose.transform),
            to_base.dot(pose.covariance).dot(to_base.T),
            to_base.dot(pose.twist) - self.joint_twist,
            to_base.dot(pose.twist_covariance).dot(to_base.T),
        )
        if floor is not None:
            found = world.confined(found, Z_AXIS, floor)
        turn = on_fixed_axes(found.transform)
        covariance = turn.dot(found.covariance).dot(turn.T)
        return BasePose(found.transform, covariance, found.twist, found.twist_covariance)


class MountingFinder:
    """Reads the mounting of the camera with this `name` from TF. Stamps are nanoseconds."""

    def __init__(self, transforms: TransformTree, settings: OdometrySettings, name: str) -> None:
        self.frame_id = ""  # its images'
        self.frame_from_camera = np.eye(4)  # not the identity where that is a body frame
        self._transforms = transforms
        self._settings = settings
        self._chosen_frame = settings.camera_frame.replace("{camera}", name)
        self._log = Throttle(log)
        self._last: dict[str, np.ndarray] = {}  # base_from_frame, by the frame

    @property
    def frame(self) -> str:
        """The camera's name in TF."""
        return (self._chosen_frame or self.frame_id).lstrip("/")

    def find(self, stamp: int) -> np.ndarray | None:
        """base_from_camera [4, 4]; None if TF has never had it. A joint that is silent stands still."""
        frame, base, transforms = self.frame, self._settings.base_frame, self._transforms
        found = transforms.carried_to(base, frame, stamp)
        if found is None:
            found = transforms.at(base, frame)
        if found is None:
            found = self._last.get(frame)
        if frame not in self._last or not transforms.moves(base, frame):  # a head may tilt up later
            self._judge_frame(found)
        if found is None:
            return None
        self._last = {frame: found}
        return np.asarray(found @ self.frame_from_camera)

    def _judge_frame(self, base_from_frame: np.ndarray | None) -> None:
        """Tell a body frame by its z. Without the base, one whose name has another prefix will do."""
        frame = self.frame
        if base_from_frame is None:
            bases = [each for each in self._transforms.lineage(frame)[1:] if each.endswith(BASE_FRAME)]
            base_from_frame = self._transforms.at(bases[0], frame) if bases else None
        said_to_be_optical = bool(self._settings.camera_frame) or "optical" in frame.lower()
        is_body = base_from_frame is not None and base_from_frame[2, 2] > UPRIGHT and not said_to_be_optical
        self.frame_from_camera = BODY_FROM_OPTICAL if is_body else np.eye(4)
        if is_body:
            self._log.warn(
                "body",
                f"the images' frame_id '{frame}' has its z up, so it is taken for a body frame and not an "
                "optical one, and the camera to look along its x. If the camera does look up, set "
                "camera_frame to that name",
                interval=math.inf,
            )

    def camera_from_other(self, other: "MountingFinder") -> np.ndarray | None:
        """As `camera_from`, for another camera's optical frame."""
        found = self.camera_from(other.frame)
        return None if found is None else np.asarray(found @ other.frame_from_camera)

    def camera_from(self, other_frame: str) -> np.ndarray | None:
        """The newest transform [4, 4] into the optical frame of the last `find`; None if TF lacks it."""
        frame_from_other = self._transforms.at(self.frame, other_frame)
        if frame_from_other is None:
            return None
        return np.asarray(inverse(self.frame_from_camera) @ frame_from_other)
