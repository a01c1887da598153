"""Rotations and rigid transforms. A transform `a_from_b` [4, 4] maps points of frame b into frame a."""

import math

import cv2
import numpy as np


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """A rotation, as a matrix or an axis times its angle, and a translation -> [4, 4]."""
    transform, rotation = np.eye(4), np.asarray(rotation, float)
    transform[:3, :3] = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation.reshape(3, 3)
    transform[:3, 3] = np.ravel(translation)
    return transform


def rotation_vector(rotation: np.ndarray) -> np.ndarray:
    """[3, 3] -> the axis times the angle."""
    return np.asarray(cv2.Rodrigues(np.ascontiguousarray(rotation))[0].ravel())


def quaternion(rotation: np.ndarray) -> np.ndarray:
    """[3, 3] -> x, y, z, w."""
    vector = rotation_vector(rotation)
    half = float(np.linalg.norm(vector)) / 2
    return np.append(vector * np.sinc(half / np.pi) / 2, np.cos(half))


def rotation_of(x: float, y: float, z: float, w: float) -> np.ndarray:
    """A quaternion -> [3, 3]."""
    sine = math.hypot(x, y, z)
    return np.asarray(
        cv2.Rodrigues(np.array([x, y, z], float) * 2 * math.atan2(sine, w) / max(sine, 1e-12))[0]
    )
