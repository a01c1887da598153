"""Test images with known geometry."""

import functools
from pathlib import Path

import cv2
import numpy as np

from featmatch_ros.demo import scene

GOLDEN = Path(__file__).parents[1] / "golden"


def golden_image(name):
    return cv2.imread(str(GOLDEN / f"{name}.png"), cv2.IMREAD_GRAYSCALE)


@functools.cache
def room(width=320, height=240, seconds=0.0):
    image = scene.render(scene.stereo_rig(width, height)[0], scene.walk(seconds))[0]
    image.flags.writeable = False
    return image


def shifted(width, height, dx, dy):
    """Two images; what is at p in the first is at p - (dx, dy) in the second."""
    canvas = room(width + dx, height + dy)
    return canvas[:height, :width], canvas[dy:, dx:]


def pairs_of(result):
    """The matched keypoints [M, 4], as the networks gave them."""
    return np.hstack([result.points0, result.keypoints1[result.matches[:, 1]]])


def shift_errors(result, dx, dy):
    return np.linalg.norm(result.points0 - result.points1 - (dx, dy), axis=1)
