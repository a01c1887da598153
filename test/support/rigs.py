"""Cameras in the rendered room."""

import functools

import numpy as np

from featmatch_ros import Camera
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid

PINHOLE, PINHOLE_RIGHT = scene.stereo_rig(320, 240)
ASKEW = rigid(np.array([0.02, -0.03, 0.02]), np.array([0.15, 0.01, 0]))
RIGS = {
    "rectified": (PINHOLE, PINHOLE_RIGHT),
    "plumb_bob": tuple(
        Camera(320, 240, 210, 211, 158, 122, "plumb_bob", (-0.2, 0.04, 0, 0), p) for p in (np.eye(4), ASKEW)
    ),
    "equidistant": tuple(
        Camera(320, 240, 180, 180, 161, 118, "equidistant", (-0.02, 0.003, 0, 0), p)
        for p in (np.eye(4), ASKEW)
    ),
}


def pose(frame):
    return scene.walk(frame / 10)


@functools.cache
def shot(frame, rig="rectified", side=0):
    """The image and its depth."""
    return scene.render(RIGS[rig][side], pose(frame))


def image(frame):
    return shot(frame)[0]


def drift(first, last, frames, camera=PINHOLE):
    """Pixels by which the tracks that two results share miss the truth."""
    _, before, after = np.intersect1d(first.ids, last.ids, return_indices=True)
    return np.hypot(
        *(scene.transfer(first.points[before], camera, *map(pose, frames)) - last.points[after]).T
    )
