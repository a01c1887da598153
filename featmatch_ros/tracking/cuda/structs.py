"""The tracker's structs as NumPy types. The compiler asserts that each has the same layout in C++."""

from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np

from featmatch_ros.settings import MAX_KEYPOINTS
from featmatch_ros.tracking.state import HISTORY

CAPACITY = MAX_KEYPOINTS  # of tracks, keypoints and matches alike
MAX_CORNERS = 8 * CAPACITY
LENS_COEFFICIENTS = 14
TESTS = 3  # of the rejection

_POINT = np.float32, (2,)
_MATRIX = np.float32, (3, 3)
_POINTS = np.float32, (CAPACITY, 2)
_REALS = np.float32, (CAPACITY,)
_INTEGERS = np.int32, (CAPACITY,)
_FLAGS = np.uint8, (CAPACITY,)


class Way(IntEnum):
    """How a launch's tracks get into the target. The kernels have these as WAY_*."""

    LOCATED = 0  # they are the source's, and are looked for
    REPEATED = 1  # they are the source's, and stay in place
    GIVEN = 2  # they are the target's own, and are not judged


class Resident(IntFlag):
    """The lists of a request that are on the device already. The kernels have these as RESIDENT_*."""

    TRACKS = 1  # as the last launch has left them
    RIGHT = 2
    KEYFRAME = 4  # as the last request had it


class FollowedCounts(NamedTuple):
    """Described in frame.cuh."""

    located: int
    in_view: int
    passed: int
    movers: int


class FrameCounts(NamedTuple):
    """Described in frame.cuh."""

    kept: int
    seeds: int
    tracks: int
    right: int
    shared: int
    travelled: int


def _struct(*groups: tuple[str, object]) -> np.dtype:
    """Each group is the names of some members, and their type."""
    return np.dtype([(name, kind) for names, kind in groups for name in names.split()])


def members(struct: np.ndarray) -> dict[str, np.ndarray]:
    """A view of each member, by name."""
    return {name: struct[name] for name in struct.dtype.names or ()}


PICTURE = _struct(("pixels", np.uint64), ("width height", np.int32))
LOCATE_REQUEST = _struct(
    ("before after", PICTURE),
    ("count match_count check_edges padding", np.int32),
    ("points origins", _POINTS),
    ("warps", (np.float32, (CAPACITY, 2, 2))),
    ("starts ends", _POINTS),
)
FIRST_TRY = _struct(
    ("predictions", (np.float32, (CAPACITY, 6))),
    ("brightness_ratios", _REALS),
    ("points", _POINTS),
    ("trusted", _FLAGS),
    ("gain", np.float32),
    ("padding", np.int32),
)
LOCATED = _struct(("points", _POINTS), ("found in_view", _FLAGS))
MOTION = _struct(
    ("count has_rotation", np.int32),
    ("threshold focal turn", np.float32),
    ("rotation", _MATRIX),
    ("now before earlier oldest", _POINTS),
    ("depths magnifications", _REALS),
    ("ages", _INTEGERS),
)
FINDINGS = _struct(("passed voters", (np.uint8, (TESTS, CAPACITY))), ("vote", (np.uint8, (2,))))
SEED_REQUEST = _struct(
    ("image", PICTURE),
    ("mask", np.uint64),
    ("track_count keypoint_count match_count mover_count budget", np.int32),
    ("cell spacing", np.float32),
    ("by_flow", np.int32),
    ("tracks keypoints movers starts", _POINTS),
    ("matched", _INTEGERS),
    ("scores", _REALS),
)
SEEDING = _struct(
    ("wanted with_corners candidate_count", np.int32),
    ("padding", (np.int32, (3,))),
    ("flow", (np.float32, (6,))),
    ("match_of", _INTEGERS),
    ("kept", _FLAGS),
    ("corners", (np.float32, (MAX_CORNERS, 2))),
    ("strengths", (np.float32, (MAX_CORNERS,))),
    ("candidates", (np.float32, (CAPACITY + MAX_CORNERS, 4))),
    ("crowded_orders", (np.uint64, (CAPACITY + MAX_CORNERS,))),
    ("ranked", (np.float32, (CAPACITY + MAX_CORNERS, 2))),
)
SEEDS = _struct(("count padding", np.int32), ("points", _POINTS), ("kept", _FLAGS))
VERDICTS = _struct(("passed", _FLAGS))

LENS = _struct(
    ("model", np.int32),
    ("focal_length fx fy cx cy", np.float32),
    ("k", (np.float32, (LENS_COEFFICIENTS,))),
    ("untilt", _MATRIX),
)
TRACK = _struct(
    ("id", np.int64),
    ("age", np.int32),
    ("depth", np.float32),
    ("point velocity normalised normalised_velocity", _POINT),
    ("history", (np.float32, (HISTORY, 2))),
)
KEYPOINTS = _struct(("total positions", np.uint64), ("scale", _POINT))
HINTS = _struct(
    ("match_count padding", np.int32),
    ("origins", _POINTS),
    ("warps", (np.float32, (CAPACITY, 2, 2))),
    ("starts ends", _POINTS),
)
GUIDE = _struct(
    ("first second", KEYPOINTS), ("matches scores hints", np.uint64), ("by_flow padding", np.int32)
)
FLOW = _struct(("ends", _POINTS))
REFINE_REQUEST = _struct(("before after", PICTURE), ("guide", GUIDE), ("match_threshold reach", np.float32))
REFINING = _struct(("request", REFINE_REQUEST), ("keypoints", _INTEGERS))
FRAME_SETUP = _struct(
    ("before after right", PICTURE),
    ("in_time in_stereo", GUIDE),
    ("mask", np.uint64),
    ("first_id", np.int64),
    ("lens right_lens", LENS),
    ("way track_count keyframe_count right_count mover_count budget has_rotation resident", np.int32),
    ("rotation", _MATRIX),
    ("turn", np.float32),
    ("rig_rotation", _MATRIX),
    ("rig_translation correction", (np.float32, (3,))),
    ("interval match_threshold outlier_threshold epipolar_threshold cell spacing", np.float32),
    ("padding", np.int32),
)
SIGHTING = _struct(("id", np.int64), ("point normalised", _POINT))
SIGHTINGS = _struct(("in_keyframe in_right in_right_normalised", _POINT))
FRAME_REQUEST = _struct(
    ("setup", FRAME_SETUP),
    ("tracks", (TRACK, (CAPACITY,))),
    ("in_keyframe in_right", (SIGHTING, (CAPACITY,))),
    ("movers", _POINTS),
)
FOLLOWED_COUNTS = _struct((" ".join(FollowedCounts._fields), np.int32))
FRAME_COUNTS = _struct((" ".join(FrameCounts._fields), np.int32))
FRAME_RESULT = _struct(
    ("followed_counts", FOLLOWED_COUNTS),
    ("counts", FRAME_COUNTS),
    ("followed movers tracks right", (TRACK, (CAPACITY,))),
    ("candidates", _POINTS),
    ("has_right", _FLAGS),
)
FOLLOWING = _struct(
    ("sightings", (SIGHTINGS, (CAPACITY,))),
    ("normalised", _POINTS),
    ("judged passed kept", (np.uint16, (CAPACITY,))),
)

BY_NAME = {
    "LocateRequest": LOCATE_REQUEST,
    "FirstTry": FIRST_TRY,
    "Located": LOCATED,
    "Motion": MOTION,
    "Findings": FINDINGS,
    "SeedRequest": SEED_REQUEST,
    "Seeding": SEEDING,
    "Seeds": SEEDS,
    "Lens": LENS,
    "Track": TRACK,
    "Keypoints": KEYPOINTS,
    "Hints": HINTS,
    "Guide": GUIDE,
    "Flow": FLOW,
    "RefineRequest": REFINE_REQUEST,
    "Refining": REFINING,
    "FrameSetup": FRAME_SETUP,
    "Sighting": SIGHTING,
    "Sightings": SIGHTINGS,
    "FrameRequest": FRAME_REQUEST,
    "FollowedCounts": FOLLOWED_COUNTS,
    "FrameCounts": FRAME_COUNTS,
    "FrameResult": FRAME_RESULT,
    "Following": FOLLOWING,
}
