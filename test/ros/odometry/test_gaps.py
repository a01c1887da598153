from featmatch_ros.ros.odometry.gaps import Gaps

MS = 10**6


def add(gaps, stamp, now):
    """Times are milliseconds in this file."""
    gaps.add(stamp * MS, now * MS)


def overdue(gaps, now, sensor_stamp):
    return [stamp / MS for stamp in gaps.overdue(now * MS, sensor_stamp * MS)]


def after_frames(is_replay=False):
    """Frames at 20 Hz until the stamp 10,000, which arrived at 500,000 on the clock."""
    gaps = Gaps(is_replay)
    for stamp in (9850, 9900, 9950, 10_000):
        add(gaps, stamp, stamp + 490_000)
    return gaps


def test_each_missed_stamp_comes_once_and_trails_the_present():
    gaps = after_frames()
    assert overdue(gaps, 500_110, 10_110) == []
    assert overdue(gaps, 500_200, 10_200) == [10_050, 10_100]
    assert overdue(gaps, 500_240, 10_240) == [10_150]
    assert list(gaps.before(10_300 * MS)) == [10_200 * MS, 10_250 * MS]


def test_nothing_is_overdue_while_a_replay_is_paused_or_its_sensors_run_ahead():
    assert overdue(after_frames(), 900_000, 10_010) == []
    assert overdue(after_frames(), 500_010, 30_000) == []
    assert overdue(after_frames(is_replay=True), 500_900, 30_000) == []


def test_a_replay_through_a_slow_matcher_has_no_gap_until_that_stops():
    gaps = Gaps(is_replay=True)
    for frame in range(4):
        add(gaps, 10_000 + 50 * frame, now=2000 * frame)
    assert overdue(gaps, 6000 + 4000, 30_000) == []
    assert overdue(gaps, 6000 + 11_000, 30_000)[0] == 10_200


def test_a_few_dropped_frames_are_no_gap():
    assert list(after_frames().before(10_150 * MS)) == []


def test_a_late_frame_does_not_bring_stamps_back_but_a_jump_in_time_does():
    gaps = after_frames()
    assert overdue(gaps, 500_300, 10_300)[-1] == 10_200
    add(gaps, 10_050, 500_300)
    assert overdue(gaps, 500_600, 10_600) == [10_250]
    add(gaps, 2000, 501_000)
    assert overdue(gaps, 501_140, 2140) == [2050]
