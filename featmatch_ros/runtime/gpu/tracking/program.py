"""The `.cu` files of this folder as one program, and its structs as NumPy types."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from featmatch_ros.runtime.driver.compiler import Program
from featmatch_ros.settings import MAX_KEYPOINTS

CAPACITY = MAX_KEYPOINTS  # of tracks, keypoints and matches alike
MAX_CORNERS = 8 * CAPACITY
LOCATE_THREADS = 128
BLOCK_THREADS = 256  # in the other kernels

_POINTS = np.float32, (CAPACITY, 2)
_REALS = np.float32, (CAPACITY,)
_INTEGERS = np.int32, (CAPACITY,)
_FLAGS = np.uint8, (CAPACITY,)


def _struct(*groups: tuple[str, object]) -> np.dtype:
    """Each group is the names of some members, and their type."""
    return np.dtype([(name, kind) for names, kind in groups for name in names.split()])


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
    ("rotation", (np.float32, (3, 3))),
    ("now before earlier oldest", _POINTS),
    ("depths magnifications", _REALS),
    ("ages", _INTEGERS),
)
SEED_REQUEST = _struct(
    ("image", PICTURE),
    ("mask half_size", np.uint64),
    ("track_count keypoint_count match_count mover_count budget", np.int32),
    ("cell spacing", np.float32),
    ("padding", np.int32),
    ("tracks keypoints movers starts", _POINTS),
    ("matched", _INTEGERS),
    ("scores", _REALS),
)
SEEDING = _struct(
    ("wanted with_corners candidate_count seed_count", np.int32),
    ("flow", (np.float32, (6,))),
    ("match_of", _INTEGERS),
    ("kept", _FLAGS),
    ("corners", (np.float32, (MAX_CORNERS, 2))),
    ("strengths", (np.float32, (MAX_CORNERS,))),
    ("candidates", (np.float32, (CAPACITY + MAX_CORNERS, 6))),
)
SEEDS = _struct(("count padding", np.int32), ("points", _POINTS), ("kept", _FLAGS))


def tracking_program(tuning: Mapping[str, float]) -> Program:
    """Every kernel of the tracker. The `tuning` reaches them as macros."""
    folder = Path(__file__).parent
    paths = [*sorted(folder.glob("*.cu*")), folder.parent / "kernels/types.cuh"]
    sizes = {"CAPACITY": CAPACITY, "MAX_CORNERS": MAX_CORNERS, "LOCATE_THREADS": LOCATE_THREADS}
    structs = {
        "LocateRequest": LOCATE_REQUEST,
        "FirstTry": FIRST_TRY,
        "Located": LOCATED,
        "Motion": MOTION,
        "SeedRequest": SEED_REQUEST,
        "Seeding": SEEDING,
        "Seeds": SEEDS,
    }
    return Program(
        {path.name: path.read_text(encoding="utf-8") for path in paths}, {**tuning, **sizes}, structs
    )
