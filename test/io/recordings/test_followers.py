from functools import partial

import numpy as np
import pytest

from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.recordings.pairing import ImuFollower
from featmatch_ros.io.recordings.streams import Shot, Stream
from featmatch_ros.sensors.imu import ImuSample


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (
            [5, 6, 7, 1, 2, 3, 6],
            [5, 6, 7, 8, 9, 1, 2, 3, 6],
        ),  # time jumps back, and the right goes on a little
        ([1, 2, 3, 4], [1, 900, 3, 4]),
        ([1, 2, 3, 4], [1, 2, 0, 3, 4]),
        ([1, 2, 0, 3, 4], [1, 2, 3, 4]),
    ],
)
def test_pairing_outlives_jumps_and_odd_stamps(left, right):
    def stream(seconds):
        return Stream(
            "", 0, lambda: (Shot(n * 10**9, partial(np.full, (1, 1), n % 256, np.uint8)) for n in seconds)
        )

    paired = [f.right.item() for f in Recording(stream(left), stream(right)).frames() if f.right is not None]
    assert paired == [n for n in left if n in right]


@pytest.mark.parametrize(
    ("frames", "samples", "dealt"),
    [
        ([10, 20, 30], [5, 15, 17, 25, 35, 45], [[5, 15], [17, 25], [35]]),
        ([10, 20], [5, 9000, 15, -9000, 25], [[5, 15], [25]]),  # stray stamps
        ([900, 10, 20], [895, 905, 915, 5, 15, 25], [[895, 905], [5, 15], [25]]),  # the IMU's lap ends later
        ([900, 910, 10], [885, 895, 5, 15], [[885, 895], [], [5, 15]]),  # and sooner
        ([900, -5000, 920], [895, 905, 915, 925], [[895, 905], [], [915, 925]]),  # one frame's odd stamp
    ],
)
def test_imu_samples_go_to_the_frames_that_need_them(frames, samples, dealt):
    follower = ImuFollower(ImuSample(ms * 10**6, (0, 0, 0), (0, 0, 0)) for ms in samples)
    assert [[sample.stamp_ns // 10**6 for sample in follower.until(ms * 10**6)] for ms in frames] == dealt
