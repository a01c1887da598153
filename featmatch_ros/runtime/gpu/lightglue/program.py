"""The `.cu` files of this folder as one program, with its blocks sized for one GPU."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from featmatch_ros.models.lightglue.weights import HEAD_SIZE, HEADS, WIDTH, LightGlueWeights
from featmatch_ros.runtime.driver.compiler import Program
from featmatch_ros.runtime.gpu.kernels.program import pair_headers
from featmatch_ros.runtime.gpu.lightglue.weights import OUTPUT, UNIT, input_struct

LINEAR_THREADS = 256
# These reach attention.cu as macros, and it describes them.
ATTENTION_THREADS = 128
WARP_QUERIES = 32
WARP_KEYS = 64
KEY_STAGES = 3


class Tiling(NamedTuple):
    """How the work is divided among blocks."""

    rows: int  # keypoints in a block of the linear layers
    key_warps: int  # warps of the attention that share their queries

    @property
    def queries(self) -> int:
        """In one block of the attention."""
        warps = ATTENTION_THREADS // 32
        return WARP_QUERIES * warps // self.key_warps

    @property
    def attention_bytes(self) -> int:
        """Of shared memory: the `KeyTile`s."""
        key_and_value = 2 * HEAD_SIZE * 2  # in FP16
        return KEY_STAGES * self.key_warps * WARP_KEYS * key_and_value

    @property
    def linear_bytes(self) -> int:
        """Of shared memory: one `LinearMemory`."""
        row = 2 * WIDTH * 2 + 16  # two states in FP16, and a word of padding
        position = 8
        return self.rows * (row + position)


def choose_tiling(capacity: int, multiprocessors: int) -> Tiling:
    """The smallest blocks that all run at once, or else the largest, which read the least."""
    points = 2 * capacity
    rows = next((rows for rows in (16, 32) if points // rows <= multiprocessors), 64)
    small = Tiling(rows, key_warps=2)
    if HEADS * points // small.queries <= multiprocessors:
        return small
    return Tiling(rows, key_warps=1)


def activations_struct(capacity: int) -> np.dtype:
    """`Activations` in tensors.cuh."""
    return np.dtype(
        [
            ("states", np.float16, (capacity, WIDTH)),
            ("messages", np.float16, (capacity, WIDTH)),
            ("projections", np.float16, (3, capacity, WIDTH)),
            ("positions", np.float32, (capacity, 2)),
        ]
    )


def layer_program(weights: LightGlueWeights, capacity: int, tiling: Tiling) -> Program:
    """The kernels for these weights, on slots of this capacity."""
    headers = pair_headers(capacity, weights.descriptor_size)
    paths = sorted(Path(__file__).parent.glob("*.cu*"))
    files = {path.name: path.read_text(encoding="utf-8") for path in paths}
    macros = {
        "ROWS": tiling.rows,
        "KEY_WARPS": tiling.key_warps,
        "ATTENTION_THREADS": ATTENTION_THREADS,
        "WARP_QUERIES": WARP_QUERIES,
        "WARP_KEYS": WARP_KEYS,
        "KEY_STAGES": KEY_STAGES,
        "HAS_INPUT_LAYER": int(weights.input is not None),
    }
    structs = {
        "Activations": activations_struct(capacity),
        "InputWeights": input_struct(weights),
        "UnitWeights": UNIT,
        "OutputWeights": OUTPUT,
    }
    return Program({**headers.files, **files}, {**headers.macros, **macros}, {**headers.structs, **structs})
