"""A textured room that any camera can be rendered in, with exact poses and depth."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.geometry.se3 import rigid

GRAVITY = np.array([0, 9.81, 0])  # m/s^2; the room has y down
TEXELS_PER_METRE = 110
TILE = 1024
TILE_MARGIN = 4  # texels, so that interpolation stays inside a face's own tile


class Face(NamedTuple):
    """A rectangle across one axis of the room, which has x right, y down and z forward. In metres."""

    axis: int  # of its normal
    position: float  # along that axis
    lower: tuple[float, float]  # corner, along the axes of IN_PLANE
    upper: tuple[float, float]


# Five walls, and three free-standing panels.
FACES = [
    Face(2, 6.5, (-4.0, -2.2), (4.0, 1.6)),
    Face(0, -4.0, (-2.7, -2.2), (6.5, 1.6)),
    Face(0, 4.0, (-2.7, -2.2), (6.5, 1.6)),
    Face(1, 1.6, (-4.0, -2.7), (4.0, 6.5)),
    Face(1, -2.2, (-4.0, -2.7), (4.0, 6.5)),
    Face(2, 3.6, (-2.3, -0.3), (-1.0, 1.6)),
    Face(2, 4.8, (-0.1, -1.0), (1.3, 1.6)),
    Face(2, 3.2, (1.7, 0.2), (2.8, 1.6)),
]
SHADES = (150, 115, 175, 95, 200, 205, 80, 170)
IN_PLANE = {0: (2, 1), 1: (0, 2), 2: (0, 1)}
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def texture(random: np.random.Generator, shade: int) -> np.ndarray:
    """Ellipses, rectangles and triangles, the largest first, under noise of three scales."""
    clouds = sum(
        cv2.resize(random.normal(0, sigma, (cells, cells)), (TILE, TILE), interpolation=cv2.INTER_CUBIC)
        for cells, sigma in ((6, 12), (40, 5), (200, 4))
    )
    paint = np.full((TILE, TILE), shade, np.uint8)
    for log_size in sorted(random.uniform(2.3, 4.3, 620), reverse=True):
        centre = random.uniform(0, TILE, 2)
        extent = np.exp(log_size) * random.uniform(0.5, 1.3, 2)
        colour = (float(np.clip(shade + random.normal(0, 55), 15, 240)),)
        kind = random.random()
        if kind < 0.15:
            ellipse = tuple(centre), tuple(extent), random.uniform(0, 180)
            cv2.ellipse(paint, ellipse, colour, -1, cv2.LINE_AA)
        else:
            corners = SQUARE if kind < 0.7 else random.normal(0, 1, (3, 2))
            cv2.fillPoly(paint, [(centre + corners * extent / 2).astype(np.int32)], colour, cv2.LINE_AA)
    return cv2.GaussianBlur((paint + clouds).clip(0, 255).astype(np.uint8), (5, 5), 0.8)


@functools.cache
def _atlas() -> np.ndarray:
    """The faces' textures, one below the other."""
    random = np.random.default_rng(3)
    return np.vstack([texture(random, shade) for shade in SHADES])


def _cast(directions: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rays [N, 3] with z = 1 from a camera at `pose` -> depths [N] and atlas positions [2, N]."""
    origin = pose[:3, 3].astype(np.float32)
    along = (pose[:3, :3] @ directions.T).astype(np.float32)
    depth = np.full(len(directions), np.inf, np.float32)
    texel = np.zeros((2, len(directions)), np.float32)
    for index, (axis, position, lower, upper) in enumerate(FACES):
        with np.errstate(all="ignore"):
            distance = (position - origin[axis]) / along[axis]
            u, v = (
                origin[n] + distance * along[n] - low for n, low in zip(IN_PLANE[axis], lower, strict=True)
            )
        hit = (distance > 0) & (distance < depth) & (u > -1e-3) & (v > -1e-3)
        hit &= (u < upper[0] - lower[0] + 1e-3) & (v < upper[1] - lower[1] + 1e-3)
        depth[hit] = distance[hit]
        texel[0, hit] = u[hit] * TEXELS_PER_METRE + TILE_MARGIN
        texel[1, hit] = v[hit] * TEXELS_PER_METRE + TILE_MARGIN + index * TILE
    return depth, texel


@functools.lru_cache(4)
def pixel_rays(camera: Camera) -> np.ndarray:
    """Each pixel's direction [H * W, 3], with z = 1."""
    grid = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), 2)
    return rays(camera.undistort(grid.reshape(-1, 2)))


def render(camera: Camera, rig_pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The grey image and the depth in metres that a camera sees while its rig is at `rig_pose`."""
    depth, texel = _cast(pixel_rays(camera), rig_pose @ camera.pose)
    x, y = texel.reshape(2, camera.height, camera.width)
    image = cv2.GaussianBlur(cv2.remap(_atlas(), x, y, cv2.INTER_LINEAR), (3, 3), 0.5)
    return image, depth.reshape(image.shape)


def transfer(pixels: np.ndarray, camera: Camera, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where the points at `pixels` [N, 2] go when the camera moves between two poses."""
    directions = rays(camera.undistort(pixels))
    motion = np.linalg.inv(after) @ before
    points = (directions * _cast(directions, before)[0][:, None]) @ motion[:3, :3].T + motion[:3, 3]
    return camera.project(points[:, :2] / points[:, 2:])


def walk(seconds: float) -> np.ndarray:
    """The pose [4, 4] of a hand-held camera that wanders through the room."""
    x, y, z, pitch, yaw, roll = np.sin(seconds * np.array([0.8, 1.9, 0.45, 1.3, 0.9, 1.1]))
    return rigid(np.array([-0.04 * pitch, -0.22 * yaw, 0.05 * roll]), np.array([0.9 * x, 0.08 * y, 1.3 * z]))


def stereo_rig(width: int = 640, height: int = 400) -> tuple[Camera, Camera]:
    """Two parallel pinhole cameras, 12 cm apart."""
    intrinsics = width, height, 0.62 * width, 0.62 * width, (width - 1) / 2, (height - 1) / 2
    return Camera(*intrinsics), Camera(*intrinsics, pose=rigid(np.eye(3), np.array([0.12, 0, 0])))


def imu_reading(
    trajectory: Callable[[float], np.ndarray], seconds: float, rig_from_imu: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What an ideal IMU reads on a rig that follows `trajectory`, a smooth function like `walk`.

    Returns the angular rate in rad/s and the specific force in m/s^2, both in the IMU's axes.
    The derivatives are central differences, good to about 1e-6.
    """
    step = 1e-3
    before, now, after = (trajectory(seconds + offset) @ rig_from_imu for offset in (-step, 0, step))
    rotation = before[:3, :3].T @ after[:3, :3]
    skew = (rotation - rotation.T) / 2  # the logarithm of a small rotation
    rate = np.array([skew[2, 1], skew[0, 2], skew[1, 0]]) / (2 * step)
    acceleration = (before[:3, 3] - 2 * now[:3, 3] + after[:3, 3]) / step**2
    return rate, now[:3, :3].T @ (acceleration - GRAVITY)
