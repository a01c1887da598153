from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros.ros.matcher.arrival_stamps import ArrivalStamps, at_real_speed
from support.robot import ideal_tracks


def pairs(arrivals, is_lossless=False):
    """The frames that get the same stamp, of (seconds, topic, frame) whose own stamps are 0."""
    stamps, moments = ArrivalStamps(is_lossless), {}
    for seconds, topic, frame in sorted(arrivals):
        moments.setdefault(stamps.stamp(topic, 0, seconds), []).append(frame)
    return [frames for frames in moments.values() if len(frames) == 2]


@pytest.mark.parametrize("lag", [-0.004, 0.004])
@pytest.mark.parametrize("lost_side", ["left", "right"])
def test_a_lost_image_puts_no_later_pair_out_of_step(lag, lost_side):
    arrivals = [(n / 30 + lag * (side == "right"), side, n) for n in range(9) for side in ("left", "right")]
    arrived = [each for each in arrivals if each[1:] != (lost_side, 4)]
    assert pairs(arrived) == [[n, n] for n in range(9) if n != 4]


def test_where_none_gets_lost_one_side_may_come_much_later():
    arrivals = [(n / 30 + lag, side, n) for n in range(9) for side, lag in (("left", 0), ("right", 0.2))]
    assert pairs(arrivals, is_lossless=True) == [[n, n] for n in range(9)]


@pytest.mark.parametrize(
    ("is_lossless", "waited", "speed"), [(False, 0.08, 10), (False, 0.21, 5), (True, 0.1, 0)]
)
def test_velocities_follow_the_rate_of_arrival_and_are_unknown_in_a_replay(is_lossless, waited, speed):
    stamps, tracks = ArrivalStamps(is_lossless), ideal_tracks(0)
    for now in (0, 0.1, 0.19, 0.3, 0.4):
        stamps.stamp("left", 0, now)
    a_pixel_a_frame = np.full(tracks.points.shape, 30.0)
    right = replace(tracks.right, undistorted_velocities=a_pixel_a_frame)
    timed = at_real_speed(replace(tracks, velocities=a_pixel_a_frame, right=right), waited, stamps.period)
    assert np.allclose([timed.velocities, timed.right.undistorted_velocities], speed)


def test_real_stamps_are_kept_even_a_first_of_0():
    stamps = ArrivalStamps(is_lossless=False)
    given = [0, 0, 5, 5, 0, 0]
    assert [stamps.stamp("lr"[n % 2], own, n / 60) for n, own in enumerate(given)] == given
