"""Compiles the estimator before its first frame."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from featmatch_ros.compiled import is_cached, prepare
from featmatch_ros.odometry import camera_update, drift, filter, propagation, wheels
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.imu_aid import NO_SAMPLES
from featmatch_ros.odometry.landmarks import Head, View
from featmatch_ros.runtime.heap import trim_heap


@functools.cache
def build_estimator() -> None:
    """The first time on a machine this takes a minute, and from then on half a second in each process."""
    state, errors, config = filter.Filter.at_origin(1), drift.Drift.none(), OdometryConfig()
    matrix, vector, ids, points = np.eye(4), np.zeros(3), np.zeros(2, np.uint32), np.zeros((2, 2), np.float32)
    head = Head(0, matrix, matrix, True, 1.0, vector, matrix, vector, ids, matrix)
    view = View(ids, points, points, points[0], np.zeros(2, bool), state.poses)
    situation = camera_update.Situation(1.0, False, False, False)
    prepare(camera_update.update, state, head, view, situation, config)
    prepare(propagation.advance, state, NO_SAMPLES, 0.0, True, 0.0, config)
    prepare(propagation.motion_back, state, 0.0)
    prepare(filter.is_finite, state)
    prepare(drift.estimate, state, errors, drift.Sight(0.0, 0.0, 0.0, 0.0), 0.0, 0.0, 0.0, config)
    prepare(wheels.fuse_wheels, state, matrix, 0.0, config)
    prepare(wheels.wheel_residual, state, matrix, 0.0, config)
    prepare(filter.renew_keyframe, state, 0, True)
    prepare(filter.metric_motion, state, 0, 0)
    prepare(filter.replace_rows, matrix, np.arange(2), matrix, matrix)


@contextmanager
def loading_estimator() -> Iterator[None]:
    """Load it from the cache on another thread, during a block that mostly waits, as for a GPU's driver.

    Compiling is left to the caller's own thread, where Ctrl-C can stop it. So is reporting a failure.
    """
    with ThreadPoolExecutor(1, "featmatch-loading") as thread:
        if not build_estimator.cache_info().currsize and is_cached(camera_update.update):
            thread.submit(build_estimator)
        yield
    trim_heap()
