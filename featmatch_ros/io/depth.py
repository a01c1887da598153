"""Depth images: their unit, and bringing them into another camera's pixels."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.io.encodings import depth_in_metres
from featmatch_ros.sensors.depth import MAX_DEPTH_STEP

# Metres, for the median of an image.
PLAUSIBLE_DEPTH = 0.05, 100.0
POSSIBLE_DEPTH = 0.005, 1000.0  # where the user has given the unit
USUAL_DEPTH = 3.0
MILLIMETRES = 1000.0  # the unit of integers, by REP 118
MAX_DEPTH_QUANTUM = 0.0064  # metres between two values at 1 m; a Kinect has 0.0029, and later cameras less
SAMPLES_A_SIDE = 32  # for that median
SAME_PIXEL = 0.5  # pixels by which two cameras may disagree and still count as one
SAME_PLACE = 1e-3  # metres, and radians
MAX_FOOTPRINT = 8  # pixels a side that one depth sample may cover


def _median(depth: np.ndarray) -> float:
    """Of the measured pixels, or 0. The farthest value is left out: simulators give it to all the sky."""
    valid = depth[np.isfinite(depth) & (depth > 0)]
    if not len(valid):
        return 0.0
    nearer = valid[valid < valid.max()]
    return float(np.median(nearer if len(nearer) else valid))


def _likelier(median: float, *scales: float) -> float:
    """Of these units per metre, the one that puts the median nearest to a usual depth."""
    return min(scales, key=lambda scale: abs(math.log(median / scale / USUAL_DEPTH)))


def _seem_millimetres(samples: np.ndarray, median: float, finer: float) -> bool:
    """Whether integers [H, W] speak for millimetres, against so many units per metre.

    A depth camera's image has holes, and its values come in steps: none under a millimetre, and growing with
    the square of the depth. A rendered image has only its median to go by.
    """
    measured = samples[depth_in_metres(samples, 1).reshape(samples.shape) > 0]
    values = np.unique(measured).astype(np.int64)
    steps, factor = np.diff(values), finer / MILLIMETRES
    if values[0] % factor == 0 and np.gcd.reduce(steps) in (0, factor):
        return False  # millimetres that were multiplied
    if measured.size == samples.size or not len(steps):
        return _likelier(median, finer, MILLIMETRES) == MILLIMETRES
    is_too_coarse = np.median(steps / values[1:] ** 2) * finer > MAX_DEPTH_QUANTUM
    return bool(steps.min() < factor - 1 or is_too_coarse or not (values % 10).any())  # or whole centimetres


class DepthUnit(NamedTuple):
    """What is known of depth images' units per metre. 0 is nothing."""

    given: float = 0.0  # by the user, or by the sensor itself
    stated: float = 0.0  # by a calibration file, which may have been written for the other encoding
    usual: float = 0.0  # for integers in this kind of recording, though some users save millimetres

    def scale_of(self, samples: np.ndarray, option: str) -> float:
        """The units per metre of this image; 0 if it has measured nothing. The user sets them by `option`."""
        step = max(1, min(samples.shape[:2]) // SAMPLES_A_SIDE)
        median = _median(depth_in_metres(samples[::step, ::step], 1)) or _median(depth_in_metres(samples, 1))
        if not median:
            return 0.0
        if self.given:
            scale = self.given
        elif samples.dtype.kind == "f":
            scale = _likelier(median, 1, self.stated or 1)
        elif self.stated > 1:
            scale = self.stated
        else:
            scale = self._usual_scale(samples, median, option) if self.usual else MILLIMETRES
        nearest, farthest = POSSIBLE_DEPTH if self.given else PLAUSIBLE_DEPTH
        if not nearest <= median / scale <= farthest:
            raise InputError(
                f"at {scale:g} units per metre the median depth is {median / scale:.4g} m, which cannot be "
                f"right. Give the units per metre with {option}: 1000 for millimetres, 100 for centimetres, "
                "1 for metres"
            )
        return scale

    def _usual_scale(self, samples: np.ndarray, median: float, option: str) -> float:
        """The layout's unit, unless the integers seem to be millimetres."""
        if not _seem_millimetres(samples, median, self.usual):
            return self.usual
        raise InputError(
            f"nothing states its unit: the median depth is {median / MILLIMETRES:.3g} m if it is in "
            f"millimetres, and {median / self.usual:.3g} m at this layout's usual {self.usual:g} units per "
            f"metre. Give {option} 1000 or {option} {self.usual:g}"
        )


def _is_scaled(size: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether two sizes have one shape, but for the rounding of the smaller."""
    small, large = sorted((size, other))
    return min(*small, *large) > 0 and abs(small[0] * large[1] - small[1] * large[0]) < max(large)


def at_size(depth: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Aligned depth [h, w] at the image's scale [H, W]. Depth of other proportions is left as it is.

    Inverse depth is interpolated, which is exact on a plane. Beside a hole or an edge it becomes 0.
    """
    height, width = shape[:2]
    if depth.shape == (height, width) or not _is_scaled(depth.shape, (height, width)):
        return depth
    with np.errstate(all="ignore"):
        inverse = np.nan_to_num(1 / depth.astype(np.float32), posinf=0).clip(0)
        step = cv2.morphologyEx(inverse, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        inverse[step >= 2 * MAX_DEPTH_STEP * inverse] = np.nan
        return np.nan_to_num(1 / cv2.resize(inverse, (width, height)), copy=False, posinf=0)


def coincide(a_from_b: np.ndarray | None) -> bool:
    """Whether two frames are known to be one."""
    return a_from_b is not None and bool(np.abs(a_from_b - np.eye(4)).max() < SAME_PLACE)


def is_registered(depth_camera: Camera, camera: Camera, camera_from_depth: np.ndarray | None) -> bool:
    """Whether a depth camera's pixels are the camera's, at any scale. An unknown transform counts as none."""
    size, own_size = (camera.width, camera.height), (depth_camera.width, depth_camera.height)
    scale, tolerance = 1.0, SAME_PIXEL
    if camera.width and depth_camera.width and size != own_size:
        if not _is_scaled(size, own_size):
            return False
        scale = depth_camera.width / camera.width
        tolerance += abs(1 - scale) / 2  # drivers scale about the first pixel's centre, or about its corner
    if np.abs(depth_camera.pinhole_matrix[:2] - scale * camera.pinhole_matrix[:2]).max() > tolerance:
        return False
    return camera_from_depth is None or coincide(camera_from_depth)


class DepthRegistration:
    """Redraws a depth camera's images as another camera would see them."""

    def __init__(self, depth_camera: Camera, camera: Camera, camera_from_depth: np.ndarray) -> None:
        self._depth_camera = depth_camera
        self._camera = camera
        self._camera_from_depth = camera_from_depth
        self._rays = np.zeros((0, 3))  # of the depth camera's pixels, along the other camera's axes
        self._radius = np.inf
        magnification = camera.focal_length / depth_camera.focal_length
        self._footprint = min(int(np.ceil(magnification)), MAX_FOOTPRINT)

    def _prepare(self, depth_shape: tuple[int, ...], shape: tuple[int, ...]) -> None:
        pixels = np.indices(depth_shape).reshape(2, -1)[::-1].T
        self._rays = rays(self._depth_camera.undistort(pixels)) @ self._camera_from_depth[:3, :3].T
        # Beyond the image's corners a distortion polynomial may fold points back into the image.
        corners = np.array([(0, 0), (shape[1], 0), (0, shape[0]), (shape[1], shape[0])])
        radius = np.hypot(*self._camera.undistort(corners).T).max()
        self._radius = radius if np.isfinite(radius) else np.inf

    def __call__(self, depth: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Metres [h, w] -> metres of the given shape [H, W]; 0 where the depth camera saw nothing."""
        camera = self._depth_camera
        if depth.shape == shape[:2] != (camera.height, camera.width) and coincide(self._camera_from_depth):
            return depth  # a driver has aligned it, and left the depth camera's camera_info beside it
        try:
            camera.require_size(depth.shape[1], depth.shape[0])
        except InputError as error:
            raise InputError(f"the depth cannot be registered: {error}") from error
        if len(self._rays) != depth.size:
            self._prepare(depth.shape, shape)
        measured = np.flatnonzero(np.isfinite(depth) & (depth > 0))
        points = self._rays[measured] * depth.ravel()[measured, None] + self._camera_from_depth[:3, 3]
        points = points[np.hypot(points[:, 0], points[:, 1]) < self._radius * points[:, 2]]
        pixels = self._camera.project(points[:, :2] / points[:, 2:])
        return _nearest_per_pixel(pixels, points[:, 2].astype(np.float32), shape, self._footprint)


def _nearest_per_pixel(
    pixels: np.ndarray, depths: np.ndarray, shape: tuple[int, ...], side: int
) -> np.ndarray:
    """A z-buffer in which each sample covers a square of `side` pixels, so that no holes open."""
    height, width = shape[:2]
    corner = np.rint(pixels - (side - 1) / 2) + side  # in a canvas with a margin of `side` above and left
    inside = ((corner >= 0) & (corner < (width + side, height + side))).all(axis=1)
    x, y = corner[inside].astype(np.intp).T
    corners = np.full((height + side, width + side), np.inf, np.float32)
    np.minimum.at(corners.reshape(-1), y * (width + side) + x, depths[inside])

    nearest = np.full((height, width), np.inf, np.float32)
    for top in range(1, side + 1):
        for left in range(1, side + 1):
            np.minimum(nearest, corners[top : top + height, left : left + width], out=nearest)
    nearest[np.isinf(nearest)] = 0
    return nearest
