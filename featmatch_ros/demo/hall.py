"""A hall with racks that a ground robot drives round, with exact poses and depth.

It has x right, y down and z forward, and the robot's cameras at y = 0. All walls stand from the floor to the
ceiling, so which one a ray meets depends on its bearing alone.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.demo.scene import TILE, pixel_rays, texture
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.se3 import exp, rigid

FLOOR, CEILING = 1.0, -2.2  # their y
FLOOR_SHADE, CEILING_SHADE = 90, 200
TEXELS_PER_METRE = 80
STRIP = 256  # texels from the ceiling to the floor
BLURS = 6  # each twice as wide as the last, so that far walls do not flicker
BEARINGS = 8192
RADIUS = 1.5  # of a route's corners

Point = tuple[float, float]  # x and z


class Wall(NamedTuple):
    """Walls of the same `look` and length cannot be told apart."""

    start: Point
    end: Point
    look: str = ""  # empty for one of its own


def box(lower: Point, upper: Point, left: str = "", right: str = "") -> list[Wall]:
    """Four walls. `left` and `right` are the looks of those at the lower and the upper x."""
    (x0, z0), (x1, z1) = lower, upper
    return [
        Wall(lower, (x0, z1), left),
        Wall((x1, z0), upper, right),
        Wall(lower, (x1, z0)),
        Wall((x0, z1), upper),
    ]


class Hall:
    """At most 400 m of walls, which must enclose the cameras."""

    def __init__(self, walls: Sequence[Wall], seed: int = 0) -> None:
        self._starts = np.array([wall.start for wall in walls], np.float32)
        spans = np.array([wall.end for wall in walls], np.float32) - self._starts
        self._lengths = np.linalg.norm(spans, axis=1)
        self._directions = spans / self._lengths[:, None]
        offsets = np.cumsum([0, *self._lengths]).astype(np.float32)
        looks = [wall.look for wall in walls]
        self._offsets = offsets[[looks.index(look) if look else index for index, look in enumerate(looks)]]
        random = np.random.default_rng(seed)
        count = math.ceil(offsets[-1] * TEXELS_PER_METRE * STRIP / TILE**2)
        tiles = np.vstack([texture(random, int(random.integers(100, 170))) for _ in range(count)])
        strips = [np.hstack(np.vsplit(tiles, len(tiles) // STRIP))]
        while len(strips) < BLURS:
            strips.append(cv2.GaussianBlur(strips[-1], (0, 0), 2 ** len(strips) / 2.5))
        self._atlas = np.vstack(strips)

    def _meet(
        self, origin: np.ndarray, x: np.ndarray, z: np.ndarray, walls: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Where rays meet their walls: in their own lengths, in metres along the wall, and how squarely."""
        (offset_x, offset_z), (along_x, along_z) = (self._starts - origin).T, self._directions.T
        across = x * along_z[walls] - z * along_x[walls]
        with np.errstate(all="ignore"):
            depths = (offset_x * along_z - offset_z * along_x)[walls] / across
            return depths, (offset_x[walls] * z - offset_z[walls] * x) / across, np.abs(across)

    def render(self, camera: Camera, rig_pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The grey image and the depth in metres that a camera sees while its rig is at `rig_pose`."""
        pose = (rig_pose @ camera.pose).astype(np.float32)
        origin, height = pose[[0, 2], 3], pose[1, 3]
        bearings = (np.arange(BEARINGS, dtype=np.float32)[:, None] + 0.5) * (2 * math.pi / BEARINGS) - math.pi
        depths, along, _ = self._meet(
            origin, np.sin(bearings), np.cos(bearings), np.arange(len(self._starts))
        )
        nearest = np.where(
            (depths > 0) & (along > -1e-3) & (along < self._lengths + 1e-3), depths, np.inf
        ).argmin(1)

        rays = pixel_rays(camera).astype(np.float32)
        x, y, z = np.einsum("ij,nj->in", pose[:3, :3], rays).reshape(3, camera.height, camera.width)
        walls = nearest[((np.arctan2(x, z) + math.pi) * (BEARINGS / 2 / math.pi)).astype(int) % BEARINGS]
        depth, along, across = self._meet(origin, x, z, walls)
        level = height + depth * y
        texels = (
            np.abs(depth) * TEXELS_PER_METRE / camera.focal_length / np.sqrt(across.clip(0.05))
        )  # a pixel's
        blur = np.log2(texels.clip(1, 2 ** (BLURS - 1.001)))
        columns = (self._offsets[walls] + along) * TEXELS_PER_METRE
        rows = ((level - CEILING) * TEXELS_PER_METRE).clip(0, STRIP - 1) + np.floor(blur) * STRIP
        sharp, soft = (cv2.remap(self._atlas, columns, rows + more, cv2.INTER_LINEAR) for more in (0, STRIP))
        image = sharp + (soft.astype(np.float32) - sharp) * (blur % 1)

        beyond = np.maximum(level - FLOOR, CEILING - level) * camera.focal_length / depth  # in pixels
        image += (np.where(y > 0, FLOOR_SHADE, CEILING_SHADE) - image) * (beyond + 0.5).clip(0, 1)
        with np.errstate(all="ignore"):
            depth = np.where(beyond > 0, (np.where(y > 0, FLOOR, CEILING) - height) / y, depth)
        return cv2.GaussianBlur(image.round().astype(np.uint8), (3, 3), 0.5), depth.astype(np.float32)


class Route:
    """A closed way along points, with its corners rounded. It starts at the first, which is no corner."""

    def __init__(self, points: Sequence[Point]) -> None:
        legs = [np.subtract(end, start) for start, end in pairwise([*points, points[0]])]
        headings = np.unwrap([math.atan2(*leg) for leg in legs])
        turns = np.diff(headings, prepend=headings[0], append=headings[-1])
        cuts = RADIUS * np.tan(np.abs(turns) / 2)
        straights = np.linalg.norm(legs, axis=1) - cuts[:-1] - cuts[1:]
        self._pieces = []  # each one's first pose, length, and turn for each metre
        pose = rigid(np.array([0, headings[0], 0]), np.array([points[0][0], 0, points[0][1]]))
        for straight, turn in zip(straights, turns[1:], strict=True):
            for length, curvature in ((straight, 0.0), (RADIUS * abs(turn), np.sign(turn) / RADIUS)):
                self._pieces.append((pose, length, curvature))
                pose = _driven(pose, length, curvature)
        self.length = float(sum(length for _, length, _ in self._pieces))

    def pose(self, metres: float) -> np.ndarray:
        """The rig's [4, 4] after so long a way, in any lap."""
        metres %= self.length
        for start, length, curvature in self._pieces:
            if metres <= length:
                return _driven(start, metres, curvature)
            metres -= length
        return self._pieces[0][0].copy()


def _driven(pose: np.ndarray, metres: float, curvature: float) -> np.ndarray:
    return np.asarray(pose @ exp(metres * np.array([0, 0, 1, 0, curvature, 0])))


def ring(width: float = 14.0, length: float = 24.0, seed: int = 0) -> tuple[Hall, Route]:
    """A corridor 4 m wide round one block, and a lap along its middle that starts at the origin."""
    near, far = -length / 2, length / 2
    walls = box((-2, near - 2), (width + 2, far + 2)) + box((2, near + 2), (width - 2, far - 2))
    return Hall(walls, seed), Route([(0, 0), (0, far), (width, far), (width, near), (0, near)])


def twin_aisles(length: float = 12.0, pitch: float = 3.6, seed: int = 0) -> tuple[Hall, Route]:
    """Two aisles that look the same, `pitch` apart, and a way that goes up each of them in turn."""
    near, far, rack = -2.0, length + 2, 0.6
    walls = box((-2 * pitch, near - 2), (3 * pitch, far + 2))
    for index, looks in enumerate([("", "left"), ("right", "left"), ("right", "")]):
        middle = (index - 0.5) * pitch
        walls += box((middle - rack, 0), (middle + rack, length), *looks)
    first = [(-0.5 * pitch, near), (0, near), (0, far), (-1.4 * pitch, far), (-1.4 * pitch, near)]
    second = [(pitch, near), (pitch, far), (-1.4 * pitch, far), (-1.4 * pitch, near)]
    return Hall(walls, seed), Route(first + second)
