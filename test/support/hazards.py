"""Everyday hazards for the odometry, rendered in the room with exact poses and an exact IMU."""

import functools
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros import ImuCalibration
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid

HAZARDS = ("clean", "lorry", "body", "crossing", "blackout", "frozen", "frozen-right")
NEED_AN_IMU = ("blackout", "frozen")  # without one, they leave frames without a pose
FRAMES = 20
STALLED = range(11, 16)  # the frames that are black or frozen
RATE = 10
IMU_RATE = 100
START = 100.0  # the first frame's stamp
IMU = ImuCalibration(rigid(np.array([1.2, -1.2, 1.2]), np.array([0.05, 0.01, -0.02])))
LEFT, RIGHT = scene.stereo_rig(320, 240)
CAMERAS = replace(LEFT, imu=IMU), RIGHT


class Shot(NamedTuple):
    stamp: float
    left: np.ndarray
    right: np.ndarray
    pose: np.ndarray  # the true left camera in the first one


def _trajectory(name):
    return (lambda _: scene.walk(0)) if name == "crossing" else scene.walk


@functools.cache
def _room(seconds):
    return tuple(scene.render(camera, scene.walk(seconds))[0] for camera in CAMERAS)


@functools.cache
def _paint():
    blocks = np.random.default_rng(7).integers(0, 256, (LEFT.height // 8, LEFT.width // 8), np.uint8)
    sharp = cv2.resize(blocks, (LEFT.width, LEFT.height), interpolation=cv2.INTER_NEAREST)
    return cv2.GaussianBlur(sharp, (3, 3), 0.8)


def _with_panel(images, corner, size, disparity):
    """A panel that faces the cameras. Its top left corner and its size are pixels of the left image."""
    (x, y), (width, height) = corner, size
    covered = []
    for image, shift in zip(images, (0, disparity), strict=True):
        placement = np.array([[1, 0, x - shift], [0, 1, y]], float)
        panel = _paint()[:height, :width]
        view = LEFT.width, LEFT.height
        inside = cv2.warpAffine(np.ones_like(panel), placement, view, flags=cv2.INTER_NEAREST)
        covered.append(np.where(inside, cv2.warpAffine(panel, placement, view), image))
    return covered


def _images(name, frame):
    images = _room(0 if name == "crossing" else frame / RATE)
    if name == "lorry":  # a fifth of the view pulls in from the right, and then keeps its distance
        return _with_panel(images, (max(105, 380 - 28 * frame), 50), (110, 140), 16)
    if name == "body":  # the robot itself fills the lowest quarter
        return _with_panel(images, (0, 180), (320, 60), 30)
    if name == "crossing":  # a third of the view passes a parked robot
        return _with_panel(images, (26 * frame - 160, 0), (106, 240), 16)
    if name == "blackout" and frame in STALLED:
        return [np.full_like(image, 3) for image in images]
    return images


def _noisy(images, random):
    return [
        (image + random.normal(0, 1, image.shape)).round().clip(0, 255).astype(np.uint8) for image in images
    ]


def with_panels(seconds, random, *panels):
    """The two images at a time of the walk. Each panel is a corner, a size and a disparity."""
    images = _room(seconds)
    for panel in panels:
        images = _with_panel(images, *panel)
    return _noisy(images, random)


def shots(name, seed=0, frames=FRAMES):
    """The frames of one of the HAZARDS, with a grey level of sensor noise."""
    random = np.random.default_rng(seed)
    trajectory = _trajectory(name)
    made = []
    for frame in range(frames):
        left, right = _noisy(_images(name, frame), random)
        if frame in STALLED and name == "frozen":
            left = made[-1].left
        if frame in STALLED and name in ("frozen", "frozen-right"):
            right = made[-1].right
        pose = np.linalg.inv(trajectory(0)) @ trajectory(frame / RATE)
        made.append(Shot(START + frame / RATE, left, right, pose))
    return made


@functools.cache
def carried():
    """It turns away from its first view, is carried to near there in 3 s of darkness, and then stands."""
    random = np.random.default_rng(0)

    def shot(seconds, pose):
        images = [scene.render(camera, pose)[0] for camera in CAMERAS]
        return Shot(START + seconds, *_noisy(images, random), pose)

    turning = [shot(k / 4, rigid(np.array([0, 0.25 * k, 0]), np.array([0.15 * k, 0, 0]))) for k in range(7)]
    aside = rigid(np.array([0, -0.1, 0]), np.array([-0.3, 0, 0.3]))
    dark = np.full_like(turning[0].left, 3)
    hidden = [Shot(START + seconds, dark, dark, aside) for seconds in (2.0, 3.0, 4.0)]
    return [*turning, *hidden, *(shot(4.5 + frame / RATE, aside) for frame in range(5))]


def imu_rows(name, frames=FRAMES):
    """(stamp, gyro, accel) from just before the first frame until just after the last."""
    times = np.arange(-1, (frames - 1) * IMU_RATE // RATE + 2) / IMU_RATE
    return [(START + t, *scene.imu_reading(_trajectory(name), t, IMU.camera_from_imu)) for t in times]
