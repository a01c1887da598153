"""Rotations and rigid transforms.

A transform `a_from_b` [4, 4] maps points of frame b into frame a. A small motion [6] is a translation and
then a rotation vector.
"""

import math

import cv2
import numpy as np


def cross_matrix(vector: np.ndarray) -> np.ndarray:
    """The matrix [v]x of a vector [3], for which [v]x w is the cross product of v and w."""
    x, y, z = vector.tolist()
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


def rotation_matrix(vector: np.ndarray) -> np.ndarray:
    """The exponential map of SO(3): the axis times the angle -> [3, 3]."""
    return np.asarray(cv2.Rodrigues(vector)[0])


def rotation_vector(rotation: np.ndarray) -> np.ndarray:
    """The logarithm of SO(3): [3, 3] -> the axis times the angle."""
    return np.asarray(cv2.Rodrigues(np.ascontiguousarray(rotation))[0].ravel())


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """A rotation, as a matrix or a rotation vector, and a translation -> [4, 4]."""
    rotation = np.asarray(rotation, float)
    transform = np.eye(4)
    transform[:3, :3] = rotation_matrix(rotation) if rotation.size == 3 else rotation.reshape(3, 3)
    transform[:3, 3] = np.ravel(translation)
    return transform


def adjoint(a_from_b: np.ndarray) -> np.ndarray:
    """The matrix [6, 6] that carries a small motion, or a twist, from frame b into frame a."""
    rotation = a_from_b[:3, :3]
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    matrix[:3, 3:] = cross_matrix(a_from_b[:3, 3]) @ rotation
    return matrix


def quaternion(rotation: np.ndarray) -> np.ndarray:
    """A rotation [3, 3] -> its unit quaternion x, y, z, w."""
    vector = rotation_vector(rotation)
    half_angle = float(np.linalg.norm(vector)) / 2
    return np.append(vector * np.sinc(half_angle / np.pi) / 2, np.cos(half_angle))


def rotation_of(x: float, y: float, z: float, w: float) -> np.ndarray:
    """A quaternion of any length -> its rotation [3, 3]."""
    sine = math.hypot(x, y, z)
    angle = 2 * math.atan2(sine, w)
    return rotation_matrix(np.array([x, y, z], float) * angle / max(sine, 1e-12))
