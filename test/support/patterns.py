"""A wall that slides by behind patterns that are fixed to the camera."""

import cv2
import numpy as np

from support.images import room

WIDTH, HEIGHT = 320, 240


def wall():
    return room(640, 400) * np.float32(0.7)


def dots(count=1500, sigma=1.2, height=90, spacing=0):
    """Grey levels to add to `wall`: at random, or on a grid."""
    layer = np.zeros(wall().shape, np.float32)
    if spacing:
        layer[::spacing, ::spacing] = 1
    else:
        layer.flat[np.random.default_rng(0).integers(layer.size, size=count)] = 1
    return cv2.GaussianBlur(layer, (0, 0), sigma) * height * 2 * np.pi * sigma**2


def window(canvas, x=0.0):
    return cv2.warpAffine(canvas, np.array([[1.0, 0, -100 - x], [0, 1, -80 - x / 3]]), (WIDTH, HEIGHT))


def exposed(frames, noise=2):
    random = np.random.default_rng(1)
    return [(each + random.normal(0, noise, each.shape)).clip(0, 255).astype(np.uint8) for each in frames]


def projected(pattern, lit=lambda n: True, speed=3.0, count=6):
    return exposed(window(wall(), speed * n) + window(pattern) * lit(n) for n in range(count))


def run(tracker, frames, **more):
    return [
        tracker.update(grey, 1 + n / 10, **{name: given(n) for name, given in more.items()})
        for n, grey in enumerate(frames)
    ]
