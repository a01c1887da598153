"""Camera models: pixels <-> the undistorted plane z = 1, with x right and y down."""

import math
import re
from dataclasses import dataclass, field

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.imu import ImuCalibration

MAX_ANGLE = math.radians(87)  # the plane cannot hold a ray at 90 degrees from the axis
MIN_BASELINE = 1e-4
# What calibration tools call the models, without case, spaces or punctuation.
MODEL_NAMES = {
    "plumb_bob": ("plumbbob", "brownconrady", "radtan", "radialtangential", "pinhole", "none", ""),
    "rational_polynomial": ("rationalpolynomial", "rational"),
    "equidistant": ("equidistant", "equi", "fisheye", "kannalabrandt", "kannalabrandt4", "kb4"),
}
_undistort_points = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # one name in OpenCV 5


def _model_and_coefficients(name: str, given: tuple[float, ...]) -> tuple[str, tuple[float, ...]]:
    plain = re.sub("[^a-z0-9]", "", name.lower())
    model = next((model for model, names in MODEL_NAMES.items() if plain in names), None)
    if model is None:
        raise InputError(f"the distortion model '{name}' is not one of {', '.join(MODEL_NAMES)}")
    if model == "plumb_bob" and any(given[5:]):
        model = "rational_polynomial"
    count = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}[model]
    if any(given[count:]) or (any(given) and len(given) < 4):
        raise InputError(f"the model {model} has {count} distortion coefficients, not {len(given)}")
    return model, (*given, *[0.0] * count)[:count]


@dataclass(frozen=True)
class Camera:
    """One camera's calibration. A width and height of 0 fit any image.

    `pose` [4, 4] maps this camera's points into a frame that a rig's cameras share, in metres.
    `imu` is the rig's IMU as seen from this camera, if its mounting is known.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()
    pose: np.ndarray = field(default_factory=lambda: np.eye(4), compare=False)
    imu: ImuCalibration | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        given, pose = tuple(map(float, self.distortion)), np.array(self.pose, float)
        if not np.isfinite([self.fx, self.fy, self.cx, self.cy, *given, *pose.flat]).all():
            raise InputError("the calibration holds NaN or infinity")
        if min(self.fx, self.fy) <= 0:
            raise InputError(f"the camera is not calibrated: its focal length is {self.fx:g}, {self.fy:g}")
        if pose.shape != (4, 4) or not np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-2):
            raise InputError("the camera's pose is not a rotation and a translation")
        model, distortion = _model_and_coefficients(self.model, given)
        for name, value in (("model", model), ("distortion", distortion), ("pose", pose)):
            object.__setattr__(self, name, value)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def require_size(self, width: int, height: int) -> None:
        if self.width and (self.width, self.height) != (width, height):
            raise InputError(
                f"the calibration is for {self.width}x{self.height} images, but the image is "
                f"{width}x{height}. Calibrate at the size that the camera runs at"
            )

    def magnification(self, plane: np.ndarray) -> np.ndarray:
        """How much a fisheye's pixels grow on the way to points [N, 2] of the plane; 1 for other lenses."""
        return 1 + (plane * plane).sum(1) if self.model == "equidistant" else np.ones(len(plane))

    def _bent(self, angle: np.ndarray) -> np.ndarray:
        k1, k2, k3, k4 = self.distortion
        square = angle * angle
        return np.asarray(angle * (1 + square * (k1 + square * (k2 + square * (k3 + square * k4)))))

    def project(self, plane: np.ndarray) -> np.ndarray:
        """Points [N, 2] of the undistorted plane -> pixels."""
        x, y = plane.T
        r2 = x * x + y * y
        if self.model == "equidistant":
            radius = np.sqrt(r2).clip(1e-12)
            plane = plane * (self._bent(np.arctan(radius)) / radius)[:, None]
        elif any(self.distortion):
            k1, k2, p1, p2, k3, k4, k5, k6, *_ = *self.distortion, 0, 0, 0
            gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
            gain += 2 * (p1 * y + p2 * x)
            plane = np.stack([x * gain + p2 * r2, y * gain + p1 * r2], 1)
        return np.asarray(plane * (self.fx, self.fy) + (self.cx, self.cy))

    def undistort(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels [N, 2] -> the undistorted plane; NaN where the model has no ray that meets it."""
        pixels = np.asarray(pixels, float)
        plane = np.asarray((pixels - (self.cx, self.cy)) / (self.fx, self.fy))
        if not len(pixels) or (self.model != "equidistant" and not any(self.distortion)):
            return plane
        with np.errstate(all="ignore"):
            if self.model == "equidistant":
                angle = radius = np.hypot(*plane.T).clip(1e-12)
                for _ in range(6):
                    bent = self._bent(angle)
                    angle = angle - (bent - radius) * 1e-6 / (self._bent(angle + 1e-6) - bent)
                plane = plane * (np.tan(angle.clip(0, MAX_ANGLE)) / radius)[:, None]
            else:
                until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-3
                arguments = pixels[:, None], self.matrix, np.array(self.distortion)
                plane = _undistort_points(*arguments, R=None, P=None, criteria=until).reshape(-1, 2)
            miss = self.project(plane) - pixels
            plane[~(np.hypot(*miss.T) < 0.1)] = np.nan
        return plane


def left_from_right(left: Camera, right: Camera) -> np.ndarray:
    """The transform [4, 4] of right-camera points into the left camera."""
    transform = np.asarray(np.linalg.inv(left.pose) @ right.pose)
    if np.linalg.norm(transform[:3, 3]) < MIN_BASELINE:
        raise InputError(
            "the calibration puts both cameras in one place. In a stereo pair's camera_info, "
            "P[3] of the right camera is -fx times the baseline"
        )
    return transform


def rays(normalised: np.ndarray) -> np.ndarray:
    """Normalised coordinates [N, 2] -> directions [N, 3] with z = 1."""
    lifted = np.ones((len(normalised), 3))
    lifted[:, 0], lifted[:, 1] = normalised.T
    return lifted
