from functools import partial

import numpy as np
import pytest

from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.recordings.streams import Shot, Stream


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
