"""The equations of each camera model, between normalised and distorted coordinates.

A ray (X, Y, Z) has the normalised coordinates (x, y) = (X / Z, Y / Z), with r^2 = x^2 + y^2.
Its distorted coordinates are its pixel, less the principal point, over the focal lengths.
All are [N, 2]. Where a model has no inverse, `undistort` gives NaN or a wrong point; `Camera` checks it.
"""

import math
from abc import ABC, abstractmethod

import cv2
import numpy as np

MAX_ANGLE = math.radians(87)  # from the axis; a ray at 90 degrees has no normalised coordinates
_undistort_points = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # one name in OpenCV 5


def _squared_radius(points: np.ndarray) -> np.ndarray:
    x, y = points.T
    return np.asarray(x * x + y * y)


def _normalised(sideways: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """Rays (X, Y) [N, 2] and Z [N] -> normalised coordinates; NaN beyond MAX_ANGLE."""
    in_front = np.arctan2(np.hypot(*sideways.T), forward) <= MAX_ANGLE
    return np.asarray(sideways / np.where(in_front, forward, np.nan)[:, None])


def _onto_unit_sphere(points: np.ndarray, z: np.ndarray, xi: float) -> np.ndarray:
    """Where rays (points, z) from (0, 0, -xi) leave the unit sphere, as normalised coordinates."""
    r2 = _squared_radius(points)
    length = (xi * z + np.sqrt(z * z + (1 - xi * xi) * r2)) / (z * z + r2)
    return _normalised(points * length[:, None], length * z - xi)


class Lens(ABC):
    """A model with its coefficients."""

    def __init__(self, coefficients: tuple[float, ...]) -> None:
        self.coefficients = coefficients

    @property
    def central_scale(self) -> float:
        """Distorted over normalised coordinates, on the optical axis."""
        return 1.0

    @abstractmethod
    def distort(self, normalised: np.ndarray) -> np.ndarray:
        """Normalised -> distorted coordinates."""

    @abstractmethod
    def undistort(self, pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """Pixels -> normalised coordinates, given the camera matrix [3, 3]."""

    def magnification(self, normalised: np.ndarray) -> np.ndarray:
        """How many times more of the normalised plane a pixel covers there than on the axis, radially."""
        step = 1e-4
        radius = np.hypot(*normalised.T)
        inner = self.distort(np.column_stack([radius, np.zeros(len(radius))]))
        outer = self.distort(np.column_stack([radius + step, np.zeros(len(radius))]))
        return np.asarray(self.central_scale * step / np.hypot(*(outer - inner).T))


def distorted_coordinates(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Pixels with the camera matrix [3, 3] undone."""
    return np.asarray((pixels - matrix[:2, 2]) / matrix.diagonal()[:2])


class RadialTangential(Lens):
    """OpenCV's model: k1, k2, p1, p2, k3; then k4 to k6; then four for a thin prism and two for tilt."""

    def distort(self, normalised: np.ndarray) -> np.ndarray:
        """x (1 + k1 r^2 + k2 r^4 + k3 r^6) / (1 + k4 r^2 + ...) + 2 p1 x y + p2 (r^2 + 2 x^2); y alike."""
        if not any(self.coefficients) or not len(normalised):
            return normalised
        if len(self.coefficients) > 8:  # OpenCV always adds its Jacobians, so it is kept for the rare case
            rays = np.column_stack([normalised, np.ones(len(normalised))])
            found = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), np.eye(3), np.array(self.coefficients))
            return np.asarray(found[0].reshape(-1, 2))
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.coefficients, 0, 0, 0, 0)[:8]
        x, y = normalised.T
        r2 = x * x + y * y
        gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        gain += 2 * (p1 * y + p2 * x)
        return np.stack([x * gain + p2 * r2, y * gain + p1 * r2], 1)

    def undistort(self, pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """By OpenCV's fixed-point iteration, to a thousandth of a pixel."""
        if not any(self.coefficients):
            return distorted_coordinates(pixels, matrix)
        until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-3
        found = _undistort_points(
            pixels[:, None], matrix, np.array(self.coefficients), R=None, P=None, criteria=until
        )
        return np.asarray(found.reshape(-1, 2))

    def magnification(self, normalised: np.ndarray) -> np.ndarray:
        """Taken as 1: this model is for lenses that are nearly a pinhole."""
        return np.ones(len(normalised))


class Equidistant(Lens):
    """Kannala and Brandt's fisheye model, which is also OpenCV's: k1 to k4."""

    def distort(self, normalised: np.ndarray) -> np.ndarray:
        """A ray at the angle t from the axis lands at the radius t (1 + k1 t^2 + ... + k4 t^8)."""
        k1, k2, k3, k4 = self.coefficients
        radius = np.sqrt(_squared_radius(normalised)).clip(1e-12)
        angle = np.arctan(radius)
        t2 = angle * angle
        distorted_radius = angle * (1 + t2 * (k1 + t2 * (k2 + t2 * (k3 + t2 * k4))))
        return np.asarray(normalised * (distorted_radius / radius)[:, None])

    def undistort(self, pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """By OpenCV's Newton iteration.

        OpenCV stops at a distorted radius of pi / 2, which a lens with k1 > 0 passes before 90 degrees.
        So it is given the same equation in half the angle and half the radius.
        """
        halved = distorted_coordinates(pixels, matrix) / 2
        coefficients = np.array(self.coefficients) * (4, 16, 64, 256)
        half_tangents = cv2.fisheye.undistortPoints(halved[:, None], np.eye(3), coefficients).reshape(-1, 2)
        return _normalised(2 * half_tangents, 1 - _squared_radius(half_tangents))  # tan of a double angle

    def magnification(self, normalised: np.ndarray) -> np.ndarray:
        """The derivative of tan t."""
        return 1 + _squared_radius(normalised)


class Unified(Lens):
    """Mei and Rives's model, which Kalibr calls omni: xi, and then k1, k2, p1, p2."""

    @property
    def central_scale(self) -> float:
        """1 / (1 + xi)."""
        return 1 / (1 + self.coefficients[0])

    def distort(self, normalised: np.ndarray) -> np.ndarray:
        """(x, y) / (1 + xi sqrt(1 + r^2)), and then the radial and tangential distortion."""
        denominator = 1 + self.coefficients[0] * np.sqrt(1 + _squared_radius(normalised))
        return RadialTangential(self.coefficients[1:]).distort(normalised / denominator[:, None])

    def undistort(self, pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """The two steps undone in turn."""
        projected = RadialTangential(self.coefficients[1:]).undistort(pixels, matrix)
        return _onto_unit_sphere(projected, np.ones(len(pixels)), self.coefficients[0])


def _extended_unified_z(r2: np.ndarray, alpha: float) -> np.ndarray:
    """The Z that solves alpha sqrt(r2 + Z^2) + (1 - alpha) Z = 1."""
    return np.asarray((1 - alpha * alpha * r2) / (alpha * np.sqrt(1 - (2 * alpha - 1) * r2) + 1 - alpha))


class ExtendedUnified(Lens):
    """Khomutenko, Garcia and Martinet's model: alpha, beta."""

    def distort(self, normalised: np.ndarray) -> np.ndarray:
        """(x, y) / (alpha sqrt(1 + beta r^2) + 1 - alpha)."""
        alpha, beta = self.coefficients
        denominator = alpha * np.sqrt(1 + beta * _squared_radius(normalised)) + 1 - alpha
        return np.asarray(normalised / denominator[:, None])

    def undistort(self, pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """In closed form."""
        alpha, beta = self.coefficients
        distorted = distorted_coordinates(pixels, matrix)
        return _normalised(distorted, _extended_unified_z(beta * _squared_radius(distorted), alpha))


class DoubleSphere(Lens):
    """Usenko, Demmel and Cremers's model: xi, alpha."""

    @property
    def central_scale(self) -> float:
        """1 / (1 + xi)."""
        return 1 / (1 + self.coefficients[0])

    def distort(self, normalised: np.ndarray) -> np.ndarray:
        """(x, y) / (alpha sqrt(r^2 + z^2) + (1 - alpha) z), where z = 1 + xi sqrt(1 + r^2)."""
        xi, alpha = self.coefficients
        r2 = _squared_radius(normalised)
        z = 1 + xi * np.sqrt(1 + r2)
        denominator = alpha * np.sqrt(r2 + z * z) + (1 - alpha) * z
        return np.asarray(normalised / denominator[:, None])

    def undistort(self, pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """In closed form: onto the second sphere, and from there onto the first."""
        xi, alpha = self.coefficients
        distorted = distorted_coordinates(pixels, matrix)
        return _onto_unit_sphere(distorted, _extended_unified_z(_squared_radius(distorted), alpha), xi)
