"""The tracker's tuning, cameras and tracks, as its kernels have them."""

import math
from dataclasses import asdict
from functools import lru_cache

import numpy as np

from featmatch_ros.compiled import entry, native
from featmatch_ros.geometry import consensus, lenses
from featmatch_ros.geometry.camera import MAX_ROUND_TRIP, MODELS, Camera
from featmatch_ros.geometry.se3 import angle_of, rotation_by
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking import corners, emitter
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cuda.structs import LENS, LENS_COEFFICIENTS
from featmatch_ros.tracking.state import HISTORY, TrackState

IDENTITY = np.eye(3)
LENSES = {  # by the names of their macros
    "LENS_RADIAL_TANGENTIAL": lenses.RadialTangential,
    "LENS_EQUIDISTANT": lenses.Equidistant,
    "LENS_UNIFIED": lenses.Unified,
    "LENS_EXTENDED_UNIFIED": lenses.ExtendedUnified,
    "LENS_DOUBLE_SPHERE": lenses.DoubleSphere,
}
# The members of `Track`, in the order of `TrackState`'s columns.
COLUMNS = "id", "age", "point", "velocity", "normalised", "normalised_velocity", "history", "depth"


def kernel_macros(config: TrackerConfig) -> dict[str, float]:
    """The config's numbers and the geometry's constants, under the names of the kernels' macros."""
    macros: dict[str, float] = {
        "MIN_POINTS": MIN_POINTS,
        "CORNER_MARGIN": corners.MARGIN,
        "DOT_ROWS": emitter.GRID[0],
        "DOT_COLUMNS": emitter.GRID[1],
        "DOT_RADIUS": emitter.RADIUS,
        "CONSENSUS_SAMPLE": consensus.SAMPLE,
        "MAX_ROUND_TRIP": MAX_ROUND_TRIP,
        "MIN_RAY_SLOPE": 1 / math.tan(lenses.MAX_ANGLE),
        **{name: number for number, name in enumerate(LENSES)},
    }
    for group, record in asdict(config).items():
        numbers = record if isinstance(record, dict) else record._asdict()
        macros |= {f"{group}_{name}".upper(): value for name, value in numbers.items()}
    return macros


def _untilt(about_x: float, about_y: float) -> np.ndarray:
    """The homography [3, 3] that undoes OpenCV's tilted sensor, whose angles these are."""
    turn = rotation_by(0, -about_y, 0) @ rotation_by(-about_x, 0, 0)
    onto_sensor = np.array([[turn[2, 2], 0, -turn[0, 2]], [0, turn[2, 2], -turn[1, 2]], [0, 0, 1]])
    return np.linalg.inv(onto_sensor @ turn)


@lru_cache(16)
def lens_of(camera: Camera | None) -> np.ndarray:
    """The `Lens` of lens.cuh."""
    if camera is None:
        return np.zeros((), LENS)
    model = list(LENSES.values()).index(MODELS[camera.model].lens)
    coefficients = np.pad(camera.distortion, (0, LENS_COEFFICIENTS - len(camera.distortion)))
    intrinsics = camera.focal_length, camera.fx, camera.fy, camera.cx, camera.cy
    return np.array((model, *intrinsics, coefficients, _untilt(*coefficients[-2:])), LENS)


def rotation_members(rotation: np.ndarray | None) -> dict[str, object]:
    """The members of a request that give the gyro's rotation."""
    if rotation is None:
        return {"has_rotation": False, "rotation": IDENTITY, "turn": 0}
    return {"has_rotation": True, "rotation": rotation, "turn": angle_of(rotation)}


def write_tracks(rows: np.ndarray, tracks: TrackState) -> None:
    """Into the first rows of an array of `Track`."""
    for member, column in zip(COLUMNS, tracks, strict=True):
        rows[member][: tracks.size] = column


def tracks_in(words: np.ndarray, count: int) -> TrackState:
    """A copy of the first rows of an array of `Track`, which is given as int32 [CAPACITY, words]."""
    return TrackState(*native(unpack_tracks)(words, count))


@entry(np.zeros((2, 2), np.int32), 0)
def unpack_tracks(words: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """The columns of `TrackState`."""
    reals, wide = words.view(np.float32), words.view(np.int64)
    ids, ages, depths = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.float32)
    pairs, history = np.empty((4, count, 2), np.float32), np.empty((count, HISTORY, 2), np.float32)
    for i in range(count):
        ids[i], ages[i], depths[i] = wide[i, 0], words[i, 2], reals[i, 3]
        for axis in range(2):
            for k in range(4):
                pairs[k, i, axis] = reals[i, 4 + 2 * k + axis]
            for back in range(HISTORY):
                history[i, back, axis] = reals[i, 12 + 2 * back + axis]
    return ids, ages, pairs[0], pairs[1], pairs[2], pairs[3], history, depths
