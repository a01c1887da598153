"""Compiles the CPU's steps before their first frame."""

import functools

import numpy as np

from featmatch_ros.compiled import prepare
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cpu import align, flow, predict


@functools.cache
def build_steps() -> None:
    """The first time on a machine this takes a quarter of a minute, and from then on half a second."""
    config, image = TrackerConfig(), np.zeros((2, 2), np.uint8)
    image.flags.writeable = False
    points, warps = np.zeros((2, 2), np.float32), np.zeros((2, 2, 2), np.float32)
    prepare(predict.predict_all, points, points, points, config.predicting)
    prepare(align.align_all, image, image, points, points, warps, False, config.aligning, 0.0)
    prepare(flow.fit_level, image, image, points, points, 0.5, config.flow)
