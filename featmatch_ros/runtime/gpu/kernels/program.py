"""The `.cu` files of this folder as one program, with the macros and structs for one model."""

from pathlib import Path

from featmatch_ros.errors import InputError
from featmatch_ros.models.extractors.base import Extractor
from featmatch_ros.runtime.driver.compiler import Program
from featmatch_ros.runtime.gpu.kernels.structs import (
    ARG_MAX,
    REQUEST,
    features_struct,
    keypoints_struct,
    stem_weights,
)
from featmatch_ros.runtime.parts import keypoint_capacity

# Block sizes that both the kernels and their launches depend on. They reach C++ as macros.
STEM_PATCH = 16
STEM_THREADS = 128
ASSIGNMENT_ROWS = 32
ASSIGNMENT_THREADS = 256

SHARED_BYTES = 48 << 10  # what a block may declare, on every GPU


def nms_tile(radius: int) -> int:
    """The side of the largest tile that `suppress_non_maxima` can hold in shared memory, with its halo."""
    for tile in (32, 16, 8):
        side = tile + 10 * radius  # NMS_SIDE
        if 9 * side * side <= SHARED_BYTES:  # two floats and a bool for each pixel
            return tile
    raise InputError(f"an NMS radius of {radius} is too wide for the GPU's kernel, which takes up to 6")


def kernel_program(extractor: Extractor, max_keypoints: int) -> Program:
    """Every kernel that a pipeline with this extractor launches."""
    if extractor.descriptor_size % 8:
        raise InputError(f"TensorRT needs descriptors of a multiple of 8, not {extractor.descriptor_size}")
    capacity = keypoint_capacity(max_keypoints)
    folder = Path(__file__).parent
    paths = sorted([*folder.glob("*.cu"), *folder.glob("*.cuh")])
    files = {path.name: path.read_text(encoding="utf-8") for path in paths}
    macros = {
        "NMS_RADIUS": extractor.detection.radius,
        "BORDER": extractor.detection.border,
        "REFINEMENT": int(extractor.detection.refinement),
        "MAX_KEYPOINTS": max_keypoints,
        "CAPACITY": capacity,
        "DESCRIPTOR_SIZE": extractor.descriptor_size,
        "NMS_TILE": nms_tile(extractor.detection.radius),
        "ASSIGNMENT_ROWS": ASSIGNMENT_ROWS,
        "ASSIGNMENT_THREADS": ASSIGNMENT_THREADS,
    }
    structs = {
        "Request": REQUEST,
        "Keypoints": keypoints_struct(capacity),
        "Features": features_struct(capacity, extractor.descriptor_size),
        "ArgMax": ARG_MAX,
    }
    if extractor.stem:
        macros["STEM_HIDDEN"] = len(extractor.stem.first.bias)
        macros["STEM_OUTPUTS"] = len(extractor.stem.second.bias)
        macros["STEM_PATCH"] = STEM_PATCH
        macros["STEM_THREADS"] = STEM_THREADS
        structs["StemWeights"] = stem_weights(extractor.stem).dtype
    else:
        del files["stem.cu"]
    return Program(files, macros, structs)
