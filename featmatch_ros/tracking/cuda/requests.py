"""The tracker's tuning, cameras and tracks, as the kernels of runtime/gpu/tracking have them."""

import math
from dataclasses import asdict
from functools import lru_cache

import numpy as np

from featmatch_ros.geometry import consensus, lenses
from featmatch_ros.geometry.camera import MAX_ROUND_TRIP, MODELS, Camera
from featmatch_ros.geometry.se3 import rotation_vector
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.cpu import align, corners, follow, stereo
from featmatch_ros.tracking.cpu.steps import NumpySteps
from featmatch_ros.tracking.cuda.structs import LENS, LENS_COEFFICIENTS
from featmatch_ros.tracking.state import TrackState
from featmatch_ros.tracking.stream import Stream

ORACLE = NumpySteps()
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


def kernel_tuning() -> dict[str, float]:
    """The NumPy tracker's constants and tuning, under the names of the kernels' macros."""
    macros: dict[str, float] = {
        "MIN_POINTS": MIN_POINTS,
        "WINDOW": align.WINDOW,
        "CORE": align.CORE,
        "CROP": align.CROP,
        "BLACK_LEVEL": align.BLACK_LEVEL,
        "CORNER_MARGIN": corners.MARGIN,
        "CONSENSUS_SAMPLE": consensus.SAMPLE,
        "CHANCE": follow.CHANCE,
        "MIN_DISPARITY": stereo.MIN_DISPARITY,
        "MAX_ROUND_TRIP": MAX_ROUND_TRIP,
        "MIN_RAY_SLOPE": 1 / math.tan(lenses.MAX_ANGLE),
        **{name: number for number, name in enumerate(LENSES)},
    }
    records = asdict(ORACLE) | {"movers": asdict(Stream.moving), "keyframe": asdict(Stream.keyframing)}
    records |= {part: records["rejecting"].pop(part) for part in ("voting", "consensus")}
    for step, record in records.items():
        macros |= {f"{step}_{name}".upper(): value for name, value in record.items()}
    return macros


def has_kernel(camera: Camera | None) -> bool:
    """Whether lens.cuh has its model. It lacks OpenCV's thin prism and tilted sensor."""
    return camera is None or len(camera.distortion) <= LENS_COEFFICIENTS


@lru_cache(16)
def lens_of(camera: Camera | None) -> np.ndarray:
    """The `Lens` of lens.cuh."""
    if camera is None:
        return np.zeros((), LENS)
    model = list(LENSES.values()).index(MODELS[camera.model].lens)
    coefficients = np.pad(camera.distortion, (0, LENS_COEFFICIENTS - len(camera.distortion)))
    return np.array(
        (model, camera.focal_length, camera.fx, camera.fy, camera.cx, camera.cy, coefficients), LENS
    )


def rotation_members(rotation: np.ndarray | None) -> dict[str, object]:
    """The members of a request that give the gyro's rotation."""
    if rotation is None:
        return {"has_rotation": False, "rotation": IDENTITY, "turn": 0}
    return {"has_rotation": True, "rotation": rotation, "turn": math.hypot(*rotation_vector(rotation))}


def write_tracks(rows: np.ndarray, tracks: TrackState) -> None:
    """Into the first rows of an array of `Track`."""
    for member, column in zip(COLUMNS, tracks, strict=True):
        rows[member][: tracks.size] = column


def tracks_in(rows: np.ndarray) -> TrackState:
    """Views of an array of `Track`."""
    return TrackState(*(rows[member] for member in COLUMNS))
