"""Cameras: pixels <-> normalised coordinates, which lie on the plane z = 1 with x right and y down."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry import lenses
from featmatch_ros.geometry.imu_calibration import ImuCalibration, is_rotation

MIN_BASELINE = 1e-4  # metres
MAX_ROUND_TRIP = 0.1  # pixels by which an undistorted point may miss its own pixel


class _Model(NamedTuple):
    lens: type[lenses.Lens]
    coefficients: int
    other_names: str = ""  # what calibration tools call it, without case, spaces or punctuation


MODELS = {
    "plumb_bob": _Model(lenses.RadialTangential, 5, "brownconrady radtan radialtangential pinhole none"),
    "rational_polynomial": _Model(lenses.RadialTangential, 8, "rational"),
    "equidistant": _Model(
        lenses.Equidistant, 4, "equi fisheye fisheyeopencv opencvfisheye kannalabrandt kannalabrandt4 kb4"
    ),
    # Tools order these models' coefficients differently, so only their own readers may name them.
    "unified": _Model(lenses.Unified, 5),
    "extended_unified": _Model(lenses.ExtendedUnified, 2),
    "double_sphere": _Model(lenses.DoubleSphere, 2),
}
TILTED_COEFFICIENTS = 14  # rational_polynomial, with OpenCV's thin prism and tilted sensor


def model_named(name: str) -> str | None:
    """The key of MODELS that a tool means by this name. No name at all is plumb_bob."""
    plain = re.sub("[^a-z0-9]", "", name.lower()) or "none"
    for model, facts in MODELS.items():
        if plain == model.replace("_", "") or plain in facts.other_names.split():
            return model
    return None


def _model_and_coefficients(name: str, given: tuple[float, ...]) -> tuple[str, tuple[float, ...]]:
    """The model's own name, and its coefficients with trailing zeros added or dropped."""
    model = model_named(name)
    if model is None:
        raise InputError(f"the distortion model '{name}' is not one of {', '.join(MODELS)}")
    if model == "plumb_bob" and any(given[5:]):
        model = "rational_polynomial"
    count = MODELS[model].coefficients
    if model == "rational_polynomial" and any(given[count:]) and len(given) in (12, TILTED_COEFFICIENTS):
        count = TILTED_COEFFICIENTS
    if any(given[count:]) or (any(given) and len(given) < min(count, 4)):
        raise InputError(f"the model {model} has {count} distortion coefficients, not {len(given)}")
    coefficients = (*given, *[0.0] * count)[:count]
    if model in ("unified", "double_sphere") and coefficients[0] <= -1:
        raise InputError(f"the model {model} needs a xi above -1, not {coefficients[0]:g}")
    return model, coefficients


class Labels(NamedTuple):
    """What a calibration says of a camera besides its geometry."""

    name: str = ""  # its key among several, as cam1 or image_02
    topic: str = ""  # of the images that it was made for
    depth_scale: float = 0.0  # units per metre in the depth images that go with them
    names_model: bool = True  # else the model is the usual one
    is_cropped: bool = False  # so the principal point may lie anywhere
    is_checked: bool = False  # the user vouches for numbers that look wrong


@dataclass(frozen=True)
class Camera:
    """One camera's calibration. A width and height of 0 fit any image.

    `model` is a key of MODELS, and `distortion` its coefficients in the order that `lenses` gives.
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
    labels: Labels = field(default=Labels(), compare=False, repr=False)

    def __post_init__(self) -> None:
        given = tuple(map(float, self.distortion))
        pose = np.array(self.pose, float)
        if not np.isfinite([self.fx, self.fy, self.cx, self.cy, *given, *pose.flat]).all():
            raise InputError("the calibration holds NaN or infinity")
        if min(self.fx, self.fy) <= 0:
            raise InputError(f"the camera is not calibrated: its focal length is {self.fx:g}, {self.fy:g}")
        if min(self.width, self.height) < 0 or bool(self.width) != bool(self.height):
            raise InputError(f"the calibration is for images of {self.width}x{self.height}")
        if pose.shape != (4, 4) or not is_rotation(pose[:3, :3]):
            raise InputError("the camera's pose is not a rotation and a translation")
        model, distortion = _model_and_coefficients(self.model, given)
        for name, value in (("model", model), ("distortion", distortion), ("pose", pose)):
            object.__setattr__(self, name, value)

    def labelled(self, **labels: Any) -> "Camera":
        """A copy with these fields of its `labels` changed."""
        return replace(self, labels=self.labels._replace(**labels))

    @cached_property
    def _lens(self) -> lenses.Lens:
        return MODELS[self.model].lens(self.distortion)

    @property
    def matrix(self) -> np.ndarray:
        """The camera matrix K [3, 3], which maps distorted coordinates to pixels."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @property
    def focal_length(self) -> float:
        """Pixels per unit of normalised coordinates on the axis: `fx`, but for the models that have a xi."""
        return self.fx * self._lens.central_scale

    @property
    def pinhole_matrix(self) -> np.ndarray:
        """The matrix [3, 3] of the camera without distortion that agrees with this one on the axis."""
        scale = self._lens.central_scale
        return np.asarray(self.matrix * (scale, scale, 1))

    def require_size(self, width: int, height: int) -> None:
        """Refuse an image of another size than the calibration's."""
        if self.width and (self.width, self.height) != (width, height):
            raise InputError(
                f"the calibration is for {self.width}x{self.height} images, but the image is "
                f"{width}x{height}. Calibrate at the size that the camera runs at"
            )

    def magnification(self, plane: np.ndarray) -> np.ndarray:
        """How much a wide lens's pixels grow on the way to normalised coordinates [N, 2]; 1 on the axis."""
        return self._lens.magnification(plane)

    def project(self, plane: np.ndarray) -> np.ndarray:
        """Normalised coordinates [N, 2] -> pixels."""
        return np.asarray(self._lens.distort(plane) * (self.fx, self.fy) + (self.cx, self.cy))

    def undistort(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels [N, 2] -> normalised coordinates; NaN where the model has no ray in front of the camera."""
        pixels = np.asarray(pixels, float)
        if not len(pixels) or (self.model != "equidistant" and not any(self.distortion)):
            return lenses.distorted_coordinates(pixels, self.matrix)
        with np.errstate(all="ignore"):
            normalised = self._lens.undistort(pixels, self.matrix)
            residuals = self.project(normalised) - pixels
            normalised[~(np.hypot(*residuals.T) < MAX_ROUND_TRIP)] = np.nan
        return normalised


def left_from_right(left: Camera, right: Camera) -> np.ndarray:
    """The transform [4, 4] of right-camera points into the left camera."""
    transform = np.asarray(np.linalg.inv(left.pose) @ right.pose)
    baseline = np.linalg.norm(transform[:3, 3])
    if baseline < MIN_BASELINE:
        raise InputError(
            f"the calibration puts both cameras in one place, with a baseline of {baseline:.2g} m. In a "
            "stereo pair's camera_info, P[3] of the right camera is -fx times the baseline"
        )
    return transform


def rays(normalised: np.ndarray) -> np.ndarray:
    """Normalised coordinates [N, 2] -> directions [N, 3] with z = 1."""
    lifted = np.ones((len(normalised), 3))
    lifted[:, 0], lifted[:, 1] = normalised.T
    return lifted
