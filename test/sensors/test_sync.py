import pytest

from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.sensors.sync import ImuFollower, LivePartner, Partner, Synchroniser

TOLERANCE = 0.005
PATIENCE = 0.1


def stereo(right_is_published=True, needed=True):
    partners = {"right": LivePartner(lambda: right_is_published), "depth": LivePartner(lambda: False, 0.02)}
    return Synchroniser(partners, lambda _: needed)


def deliver(sync, name, seconds):
    """Each item is its own stamp in seconds."""
    sync.partners[name].add(nanoseconds(seconds), seconds, 10)


def ready(sync, now=0.0):
    return [partners for _, _, partners in sync.ready(now, TOLERANCE, PATIENCE)]


def offer(sync, seconds, now=0.0):
    sync.add(nanoseconds(seconds), seconds, now)
    return ready(sync, now)


def test_an_image_waits_for_its_partner_whichever_comes_first():
    sync = stereo()
    assert offer(sync, 10) == []
    deliver(sync, "right", 10.003)
    deliver(sync, "right", 10.1)
    assert [bundle["right"] for bundle in ready(sync) + offer(sync, 10.1)] == [10.003, 10.1]


@pytest.mark.parametrize("is_ahead", [False, True])
def test_an_item_that_lasts_stands_in_for_missing_ones_even_if_a_later_one_is_nearer(is_ahead):
    masks = LivePartner(lambda: True, lasts=1)
    for seconds in (10, 11.3)[: 1 + is_ahead]:
        masks.add(nanoseconds(seconds), seconds, 10)
    taken = [masks.take(nanoseconds(seconds), TOLERANCE) for seconds in (9.9, 10, 10.1, 10.9, 11.1)]
    assert taken == [None, 10, 10, 10, None]


def test_the_nearest_partner_is_taken_and_depth_has_a_wider_tolerance():
    sync = stereo()
    for seconds in (9.996, 10.001, 10.004):
        deliver(sync, "right", seconds)
    deliver(sync, "depth", 10.015)
    (bundle,) = offer(sync, 10)
    assert (bundle["right"], bundle["depth"]) == (10.001, 10.015)


def test_a_partner_that_has_passed_the_stamp_is_not_awaited():
    sync = stereo()
    deliver(sync, "right", 10.1)
    assert offer(sync, 10)[0]["right"] is None


def test_a_topic_without_a_publisher_is_not_awaited():
    assert offer(stereo(right_is_published=False), 10)[0]["right"] is None


def test_a_partner_that_nothing_needs_is_not_awaited():
    assert offer(stereo(needed=False), 10)[0]["right"] is None


@pytest.mark.parametrize(("rate", "every"), [(30, 1), (30, 2), (30, 5), (60, 1)])
def test_only_a_depth_that_is_due_is_awaited(rate, every):
    sync = stereo(right_is_published=False)
    for n in range(40):
        stamp = 10 + n / rate
        bundles = offer(sync, stamp)
        if n % every == 0:
            assert bundles == [] or n <= every
            deliver(sync, "depth", stamp + 0.002)
            bundles += ready(sync)
        if n > every:
            assert [bundle["depth"] for bundle in bundles] == [None if n % every else stamp + 0.002]


def test_a_partner_that_dropped_out_is_awaited_once_and_again_when_it_returns():
    sync = stereo()
    assert offer(sync, 10) == ready(sync, 0.9 * PATIENCE) == []
    assert ready(sync, PATIENCE)[0]["right"] is None
    assert len(offer(sync, 10.1)) == 1
    deliver(sync, "right", 10.1)
    assert offer(sync, 10.2) == []


@pytest.mark.parametrize("before", [11.5, 500])
def test_partners_from_before_a_jump_back_in_time_do_not_count(before):
    sync = stereo()
    deliver(sync, "right", before)
    assert offer(sync, 10) == []
    deliver(sync, "right", 10)
    assert ready(sync)[0]["right"] == 10


def test_a_slow_cameras_lost_partner_is_given_up_when_the_next_frame_is_there():
    sync = stereo()
    deliver(sync, "right", 10.5)
    assert [bundle["right"] for bundle in offer(sync, 10) + offer(sync, 10.5)] == [None, 10.5]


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
def test_recorded_pairing_outlives_jumps_and_odd_stamps(left, right):
    partner = Partner((n * 10**9, n) for n in right)
    assert [partner.take(n * 10**9, TOLERANCE) for n in left] == [n if n in right else None for n in left]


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
