"""The kernels' structs as NumPy types. The compiler asserts that each has the same layout in C++."""

import numpy as np

from featmatch_ros.models.extractors.base import Stem

ARG_MAX = np.dtype([("peak", np.float32), ("column", np.int32)])
REQUEST = np.dtype(
    [
        ("candidate_count", np.int32),
        ("threshold", np.float32),
        ("mask_width", np.int32),
        ("mask_height", np.int32),
        ("mask", np.uint64),
        ("slot", np.uint64),
        ("keypoints_on_host", np.uint64),
        ("slot_image", np.uint64),
        ("padding", np.int32, (52,)),
    ]
)


def keypoints_struct(capacity: int) -> np.dtype:
    """`Keypoints` in features.cuh."""
    return np.dtype(
        [
            ("count", np.int32),
            ("padding", np.int32, (63,)),
            ("positions", np.float32, (capacity, 2)),
            ("scores", np.float32, (capacity,)),
        ]
    )


def features_struct(capacity: int, descriptor_size: int) -> np.dtype:
    """`Features` in features.cuh."""
    return np.dtype(
        [
            ("keypoints", keypoints_struct(capacity)),
            ("descriptors", np.float16, (capacity, descriptor_size)),
        ]
    )


def stem_weights(stem: Stem) -> np.ndarray:
    """One `StemWeights` of stem.cu, filled in."""
    first, second = stem
    hidden = len(first.bias)
    outputs = len(second.bias)
    planes = hidden // 16
    layout = [
        ("first", np.float32, (9, hidden)),
        ("first_bias", np.float32, (hidden,)),
        ("second_bias", np.float32, (outputs,)),
        ("second", np.float16, (9, planes, outputs, 16)),
    ]
    weights = np.zeros((), layout)
    weights["first"] = first.weight.reshape(hidden, 9).T
    weights["first_bias"] = first.bias
    weights["second_bias"] = second.bias
    weights["second"] = second.weight.reshape(outputs, planes, 16, 9).transpose(3, 1, 0, 2)
    return weights
