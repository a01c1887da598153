"""Puts a known rotation between two views to use: in the prediction, and before matching."""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.matching.matches import Matches
from featmatch_ros.tracking.cpu.locate import Guide

MAX_ROLL = math.radians(15)  # beyond this the networks' descriptors lose matches
MIN_MATCHES = 8  # fewer may all be wrong, and the rotation predicts alone
MIN_FORWARD = 0.05  # z of a rotated ray; one that turns further away has left any lens's view
_NO_WARP = np.eye(2, dtype=np.float32)[None]

# Where pixels [N, 2] of one view are in another, if they are infinitely far. NaN where they have no ray.
PixelMap = Callable[[np.ndarray], np.ndarray]


def pixel_map(source: Camera, target: Camera, target_from_source: np.ndarray) -> PixelMap:
    """The map of a rotation [3, 3] between two cameras, or two frames of one."""

    def mapped(pixels: np.ndarray) -> np.ndarray:
        rotated = rays(source.undistort(pixels)) @ target_from_source.T
        return target.project(rotated[:, :2] / rotated[:, 2:].clip(MIN_FORWARD)).astype(np.float32)

    return mapped


def guide_for(points: np.ndarray, matches: Matches, rotate: PixelMap | None) -> Guide:
    """The rotation predicts the points, and the matches what it leaves: parallax, and its own error."""
    if rotate is None:
        return Guide(points, _NO_WARP, matches.points0, matches.points1)
    rotated_starts = rotate(matches.points0)
    usable = np.isfinite(rotated_starts[:, 0])
    if usable.sum() < MIN_MATCHES:
        usable[:] = False
    probes = points[:, None] + np.array([[0, 0], [1, 0], [0, 1]], np.float32)
    rotated = np.nan_to_num(rotate(probes.reshape(-1, 2)), nan=-1).reshape(probes.shape)
    jacobians = (rotated[:, 1:] - rotated[:, :1]).transpose(0, 2, 1)
    return Guide(rotated[:, 0], jacobians, rotated_starts[usable], matches.points1[usable])


def _roll(rotation: np.ndarray) -> float:
    """The angle by which a rotation [3, 3] turns the middle of the image, from x towards y."""
    return math.atan2(rotation[1, 0] - rotation[0, 1], rotation[0, 0] + rotation[1, 1])


def is_rolled(rotation: np.ndarray) -> bool:
    """Whether two views that differ by this rotation match better with the roll undone."""
    return abs(_roll(rotation)) > MAX_ROLL


def match_unrolled(grey: np.ndarray, rotation: np.ndarray, match: Callable[[np.ndarray], Matches]) -> Matches:
    """The matches from a reference to `grey`, whose camera is at `rotation` from the reference's.

    `match` gets the image rolled upright, and its keypoints are then put back in the image's own pixels.
    """
    height, width = grey.shape
    upright = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), math.degrees(_roll(rotation)), 1)
    matches = match(cv2.warpAffine(grey, upright, (width, height), borderMode=cv2.BORDER_REPLICATE))
    keypoints = rays(matches.keypoints1) @ cv2.invertAffineTransform(upright).T
    return replace(matches, features1=replace(matches.features1, keypoints=keypoints.astype(np.float32)))


def reversed_matches(matches: Matches) -> Matches:
    """The same pairs, from image 1 to image 0."""
    assert matches.features0 is not None
    return replace(
        matches, features0=matches.features1, features1=matches.features0, matches=matches.matches[:, ::-1]
    )
