import pytest

from featmatch_ros.ros.odometry.gaps import Gaps


def after_frames(is_replay=False):
    """Frames at 20 Hz until the stamp 10, which arrived at 500 on the clock."""
    gaps = Gaps(is_replay)
    for stamp in (9.85, 9.9, 9.95, 10):
        gaps.add(stamp, stamp + 490)
    return gaps


def test_each_missed_stamp_comes_once_and_trails_the_present():
    gaps = after_frames()
    assert list(gaps.overdue(500.11, 10.11)) == []
    assert list(gaps.overdue(500.2, 10.2)) == pytest.approx([10.05, 10.1])
    assert list(gaps.overdue(500.24, 10.24)) == pytest.approx([10.15])
    assert list(gaps.before(10.3)) == pytest.approx([10.2, 10.25])


def test_nothing_is_overdue_while_a_replay_is_paused_or_its_sensors_run_ahead():
    assert list(after_frames().overdue(900, 10.01)) == []
    assert list(after_frames().overdue(500.01, 30)) == []
    assert list(after_frames(is_replay=True).overdue(500.9, 30)) == []


def test_a_replay_through_a_slow_matcher_has_no_gap_until_that_stops():
    gaps = Gaps(is_replay=True)
    for frame in range(4):
        gaps.add(10 + frame / 20, now=2 * frame)
    assert list(gaps.overdue(6 + 4, 30)) == []
    assert next(gaps.overdue(6 + 11, 30)) == pytest.approx(10.2)


def test_a_few_dropped_frames_are_no_gap():
    assert list(after_frames().before(10.15)) == []


def test_a_late_frame_does_not_bring_stamps_back_but_a_jump_in_time_does():
    gaps = after_frames()
    assert list(gaps.overdue(500.3, 10.3))[-1] == pytest.approx(10.2)
    gaps.add(10.05, 500.3)
    assert list(gaps.overdue(500.6, 10.6)) == pytest.approx([10.25])
    gaps.add(2, 501)
    assert list(gaps.overdue(501.14, 2.14)) == pytest.approx([2.05])
