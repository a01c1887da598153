"""Completes a camera's calibration from TF: its right camera's place, its IMU's mounting and its depth.

The node and the recordings differ only in the `Lookup` that they give.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import MIN_BASELINE, Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.checks import baseline_problem
from featmatch_ros.io.calibration.rig import with_right_sign
from featmatch_ros.io.depth import DepthRegistration, coincide, is_registered
from featmatch_ros.io.topic_names import instead_of_depth, is_registered_depth, right_of

log = logging.getLogger(__name__)

# A body's x is forward, y left and z up; an optical frame's x is right, y down and z forward.
BODY_FROM_OPTICAL = rigid(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))
BASE_FRAME = "base_link"  # whose z is up, by REP 105
UPRIGHT = math.cos(math.radians(50))  # a frame whose z is nearer to the base's than this is a body frame
IF_ALIGNED = "If it is aligned to the image already, give --aligned-depth, or set aligned_depth"

Lookup = Callable[[str, str], np.ndarray | None]  # (target, source) -> target_from_source [4, 4], if known


def no_transforms(target: str, source: str) -> None:
    """The `Lookup` where there is no TF."""


def _is_named_optical(frame: str) -> bool:
    return "optical" in frame.lower()


class DepthSource(NamedTuple):
    """What is known of a depth topic."""

    topic: str
    frame_id: str
    camera: Camera | None  # from its own camera_info
    is_aligned: bool = False  # the user says that it is depth in the image's pixels, whatever its labels


@dataclass(frozen=True)
class TfLinks:
    """What TF says of the sensors round one camera. Make a new one when TF has changed.

    Simulators stamp images with a body frame, which is turned into the optical one here.
    """

    lookup: Lookup
    frame_id: str  # the images'
    right_frame_id: str = ""
    optical_frame: str = ""  # the user's choice in place of `frame_id`

    @property
    def frame(self) -> str:
        """The camera's name in TF."""
        return self.optical_frame or self.frame_id

    @cached_property
    def _right(self) -> tuple[str, np.ndarray] | None:
        """The right camera's frame, and frame_from_right. Some drivers stamp both images with the left's."""
        stamped, guessed = [self.right_frame_id], right_of(self.frame)
        for name in guessed + stamped if self.optical_frame else stamped + guessed:
            found = self.lookup(self.frame, name) if name else None
            if found is not None and np.linalg.norm(found[:3, 3]) >= MIN_BASELINE:
                return name, found
        return None

    def _why_body_frame(self) -> str:
        """Empty for an optical frame. A pair is better evidence than the base: a camera may look up."""
        if _is_named_optical(self.frame):
            return ""
        x, y, z = self._right[1][:3, 3] if self._right else np.zeros(3)
        if -y > max(abs(x), abs(z)):
            return "the right camera lies along its -y"
        if x > max(abs(y), abs(z)) or self.optical_frame:
            return ""
        base_from_frame = self.lookup(BASE_FRAME, self.frame)
        return "its z points up" if base_from_frame is not None and base_from_frame[2, 2] > UPRIGHT else ""

    @cached_property
    def _camera_from_frame(self) -> np.ndarray:
        if not (reason := self._why_body_frame()):
            return np.eye(4)
        log.warning("'%s' is taken for a body frame, with the camera along its x: %s", self.frame, reason)
        return BODY_FROM_OPTICAL.T

    def _camera_from_other(self, other_frame: str, frame_from_other: np.ndarray) -> np.ndarray:
        """From the optical frame of a camera that looks the same way: along its x, if that is a body's."""
        found = self._camera_from_frame @ frame_from_other
        is_body = found[2, 0] > abs(found[2, 2]) and not _is_named_optical(other_frame)
        return np.asarray(found @ BODY_FROM_OPTICAL if is_body else found)

    def right_camera(self, left: Camera, right: Camera, is_from_info: bool) -> Camera:
        """The right camera, placed by TF if the calibration has no baseline, or one that is not in metres."""
        problem = baseline_problem(left, right)
        if not problem and np.linalg.norm(left.pose[:3, 3] - right.pose[:3, 3]) >= MIN_BASELINE:
            return with_right_sign(left, right) if is_from_info else right
        if self._right:
            name, found = self._right
            right = replace(right, pose=left.pose @ self._camera_from_other(name, found))
            if not (problem := baseline_problem(left, right)):
                metres = np.linalg.norm(found[:3, 3])
                log.info("the calibration has no usable baseline; using TF's %.4g m to %s", metres, name)
        if problem:
            raise InputError(problem)
        return right  # without any baseline the tracker refuses it, with the reason

    def imu_mounting(self, imu_frame: str) -> ImuCalibration | None:
        """None if TF does not link the two."""
        frame_from_imu = self.lookup(self.frame, imu_frame)
        return None if frame_from_imu is None else ImuCalibration(self._camera_from_frame @ frame_from_imu)

    def depth_registration(
        self, camera: Camera, published: Camera | None, depth: DepthSource
    ) -> DepthRegistration | None:
        """What moves the depth into the camera; None if it is there already, perhaps at another scale.

        `published` is the camera as its camera_info has it. A driver registers depth to that one, whatever
        calibration the user gives.
        """
        if depth.is_aligned:
            return None
        if kind := instead_of_depth(depth.topic):
            raise InputError(
                f"its name says that it holds {kind}, and not depth. Use the driver's depth images"
            )
        says_registered = is_registered_depth(depth.topic)
        is_same_frame = depth.frame_id.strip("/") == self.frame_id.strip("/")
        camera_from_depth = None
        if says_registered or (is_same_frame and self.frame_id):
            camera_from_depth = np.eye(4)
        elif (found := self.lookup(self.frame, depth.frame_id)) is not None:
            camera_from_depth = self._camera_from_other(depth.frame_id, found)
        if depth.camera is None:
            if depth.frame_id and self.frame_id and not coincide(camera_from_depth):
                raise InputError(
                    f"it is in the frame '{depth.frame_id}', not '{self.frame_id}', and has no usable "
                    f"camera_info to be registered by. Supply that and its TF. {IF_ALIGNED}"
                )
            return None
        is_same_size = (depth.camera.width, depth.camera.height) == (camera.width, camera.height)
        if is_same_size and (says_registered or (is_same_frame and not published)):
            return None
        if is_registered(depth.camera, published or camera, camera_from_depth):
            return None
        if camera_from_depth is None:
            raise InputError(
                "it is not registered to the image: its focal length, centre or size differs "
                f"(f is {depth.camera.focal_length:.1f} against {camera.focal_length:.1f}), and no TF links "
                "the two cameras. Use the driver's aligned depth, or supply that on /tf_static. " + IF_ALIGNED
            )
        log.info("%s is not registered to the image; registering it", depth.topic)
        return DepthRegistration(depth.camera, camera, camera_from_depth)
