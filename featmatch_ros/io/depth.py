"""Depth images: whether their values can be right, and moving them into another camera."""

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera, rays

PLAUSIBLE_DEPTH = 0.05, 100.0  # metres, for the median of an image
SAME_PIXEL = 0.5  # pixels by which two cameras may disagree and still count as one
SAME_PLACE = 1e-3  # metres, and radians
MAX_FOOTPRINT = 8  # pixels a side that one depth sample may cover


def depth_problem(depth: np.ndarray, option: str = "depth_scale") -> str:
    """Why a depth image in metres cannot be right, or "". `option` is what the user sets the unit with."""
    sparse = depth[::4, ::4]
    valid = sparse[np.isfinite(sparse) & (sparse > 0)]
    if not len(valid):
        return ""
    median = float(np.median(valid))
    if PLAUSIBLE_DEPTH[0] <= median <= PLAUSIBLE_DEPTH[1]:
        return ""
    return (
        f"the median depth is {median:.4g} m, which cannot be right. Integers are taken as millimetres and "
        f"floats as metres, unless {option} gives the units per metre: 1000 for millimetres, 1 for metres"
    )


def coincide(a_from_b: np.ndarray | None) -> bool:
    """Whether two frames are known to be one."""
    return a_from_b is not None and bool(np.abs(a_from_b - np.eye(4)).max() < SAME_PLACE)


def is_registered(depth_camera: Camera, camera: Camera, camera_from_depth: np.ndarray | None) -> bool:
    """Whether a depth camera's pixels are already the camera's. An unknown transform counts as none."""
    sizes = {(each.width, each.height) for each in (camera, depth_camera) if each.width}
    if len(sizes) > 1:
        return False
    if np.abs(depth_camera.pinhole_matrix - camera.pinhole_matrix).max() > SAME_PIXEL:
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
