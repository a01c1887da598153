"""The kernels' structs as NumPy types. The compiler asserts that each has the same layout in C++."""

import numpy as np

ARG_MAX = np.dtype([("peak", np.float32), ("column", np.int32)])
LOG_SUM_EXP = np.dtype([("peak", np.float32), ("sum", np.float32)])
MAX_LAYERS = 32
PAIR_REQUEST = np.dtype(
    [
        ("slots", np.uint64, (2,)),
        ("sizes", np.float32, (2, 2)),
        ("depth", np.int32),
        ("may_exit", np.int32),
        ("kept", np.int32, (2,)),
        ("is_new", np.int32, (2,)),
    ]
)
PAIR = np.dtype(
    [("request", PAIR_REQUEST), ("counts", np.int32, (2,)), ("unconfident", np.int32, (MAX_LAYERS,))]
)
REQUEST = np.dtype(
    [
        ("candidate_count", np.int32),
        ("shortlist_count", np.int32),
        ("threshold", np.float32),
        ("mask_width", np.int32),
        ("mask_height", np.int32),
        ("alignment", np.int32),
        ("mask", np.uint64),
        ("slot", np.uint64),
        ("keypoints_on_host", np.uint64),
        ("slot_image", np.uint64),
        ("padding", np.int32, (50,)),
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
