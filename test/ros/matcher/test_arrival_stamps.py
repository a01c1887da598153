import pytest

from featmatch_ros.ros.matcher.arrival_stamps import ArrivalStamps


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


def test_real_stamps_are_kept_even_a_first_of_0():
    stamps = ArrivalStamps(is_lossless=False)
    given = [0, 0, 5, 5, 0, 0]
    assert [stamps.stamp("lr"[n % 2], own, n / 60) for n, own in enumerate(given)] == given
