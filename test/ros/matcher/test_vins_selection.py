"""What a VINS estimator is sent, on made-up tracks."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Tracks
from featmatch_ros.ros.matcher.vins_selection import VinsSelector
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.tracking.tracks import Observations


def tracks_of(ids, stamp, **changes):
    """Each track's x is its id, and 100 less in the right image."""
    count = len(ids)
    points = np.column_stack([ids, np.zeros(count)])
    tracks = Tracks(
        *[points] * 4,
        ids=np.array(ids, np.uint32),
        ages=np.ones(count, np.uint32),
        has_right=np.zeros(count, bool),
        right=Observations(*[points - (100, 0)] * 4),
        has_depth=np.zeros(count, bool),
        depths=np.zeros(count),
        stamp_ns=nanoseconds(stamp),
        is_keyframe=False,
        reset_count=0,
        focal_length=200,
        left_from_right=np.eye(4),
        matches=None,
    )
    return replace(tracks, **changes)


def ids_sent(frames, limit=150, rate=0):
    selector = VinsSelector(stereo=False)
    clouds = [selector.select(tracks_of(ids, n / 20), limit, rate) for n, ids in enumerate(frames)]
    return [cloud.ids.tolist() for cloud in clouds if cloud is not None]


def running():
    selector = VinsSelector(stereo=False)
    assert selector.restart_due
    selector.restart_due = False
    assert selector.select(tracks_of([1, 2], 10.0), 150) is not None
    return selector


def test_a_track_that_misses_a_cloud_returns_under_a_new_id_and_keeps_it():
    first, gap, back, later, _, again = ids_sent([[4, 5], [5], [4, 5, 6], [4, 5, 6], [6], [4, 6]])
    assert (first, gap) == ([4, 5], [5])
    assert back == later
    assert back[1:] == [5, 6]
    assert len({4, 5, 6, back[0], again[0]}) == 5


def test_a_track_that_the_limit_pushes_out_has_missed_a_cloud_too():
    first, _, last = ids_sent([[5, 6], [4, 5, 6], [5, 6]], limit=2)
    assert last[0] == first[0]
    assert last[1] != first[1]


def test_a_gap_between_two_clouds_is_none():
    assert ids_sent([[4, 5], [5], [4, 5]], rate=10) == [[4, 5], [4, 5]]


def test_ids_stay_apart_in_float32_on_a_long_run():
    many = list(range(2**31 - 3, 2**31 + 3))
    ids = [each for cloud in ids_sent([many, [2**31 + 9], many]) for each in cloud]
    assert len(set(np.float32(ids).tolist())) == 13


def test_an_unpaired_track_is_sent_from_its_second_frame_and_only_with_a_calibration():
    selector = VinsSelector(stereo=False)
    assert selector.select(tracks_of([1, 2], 0.0, ages=np.array([0, 0])), 150) is None
    assert selector.select(tracks_of([1, 2], 0.1, focal_length=0), 150) is None
    assert selector.select(tracks_of([1, 3], 0.2, ages=np.array([2, 0])), 150).ids.tolist() == [1]


def test_camera_1_is_sent_only_with_a_depth_and_only_to_fusion():
    seen = {"has_right": np.array([1, 1, 0, 0], bool), "has_depth": np.array([0, 1, 1, 0], bool)}
    tracks = tracks_of([1, 2, 3, 4], 0.0, **seen)
    cloud = VinsSelector(stereo=True).select(tracks, 150)
    assert cloud.ids.tolist() == [1, 2, 3, 4, 2]
    assert cloud.cameras.tolist() == [0, 0, 0, 0, 1]
    for column in (cloud.pixels, cloud.undistorted, cloud.velocities):
        assert column[:, 0].tolist() == [1, 2, 3, 4, -98]
    assert not VinsSelector(stereo=False).select(tracks, 150).cameras.any()


@pytest.mark.parametrize(
    ("camera_rate", "rate", "clouds"),
    [(20, 0, 200), (20, 10, 100), (20, 20, 200), (20, 50, 200), (30, 10, 100), (100, 10, 100), (20, 0.5, 5)],
)
def test_the_rate_holds_though_the_stamps_jitter(camera_rate, rate, clouds):
    stamps = np.arange(10 * camera_rate) / camera_rate
    stamps += np.random.default_rng(0).uniform(-0.002, 0.002, len(stamps))
    selector = running()
    sent = [stamp for stamp in stamps + 10.5 if selector.select(tracks_of([1], stamp), 150, rate) is not None]
    assert clouds <= len(sent) <= clouds + 1
    assert not selector.restart_due


@pytest.mark.parametrize(
    ("stamp", "reset_count", "restarts"),
    [(11.0, 0, False), (11.01, 0, True), (9.0, 0, True), (10.1, 1, True)],
)
def test_a_pause_or_a_reset_restarts_once_and_ahead_of_the_next_cloud(stamp, reset_count, restarts):
    selector = running()
    cloud = selector.select(tracks_of([1, 2], stamp, reset_count=reset_count), 150)
    assert (selector.restart_due, cloud is None) == (restarts, restarts)
    selector.restart_due = False
    assert selector.select(tracks_of([1, 2], stamp + 0.1, reset_count=reset_count), 150).ids.tolist() == [
        1,
        2,
    ]
    assert not selector.restart_due


def test_frames_without_tracks_are_a_pause():
    selector = running()
    due = []
    for stamp in (10.4, 10.8, 11.2, 11.6, 12.0, 12.4):
        selector.select(tracks_of([], stamp), 150)
        due.append(selector.restart_due)
        selector.restart_due = False
    assert due == [False, False, True, False, False, False]


def test_with_stereo_a_track_joins_with_a_depth_and_stays_without_one():
    def sent(selector, stamp, unpaired):
        paired = ~np.isin(np.arange(30), unpaired)
        cloud = selector.select(tracks_of(range(30), stamp, has_right=paired, has_depth=paired), 150)
        return cloud.pixels[cloud.cameras == 0, 0].tolist()

    selector = VinsSelector(stereo=True)
    assert sent(selector, 0.0, [3, 4]) == [x for x in range(30) if x not in (3, 4)]
    assert sent(selector, 0.1, [4, 5]) == [x for x in range(30) if x != 4]
    assert sent(selector, 0.2, range(30)) == list(range(30))  # the right camera has failed


@pytest.mark.parametrize(("wrong", "renamed"), [([], []), ([7, 30], [7, 30]), (list(range(20)), [])])
def test_a_track_whose_depth_was_wrong_starts_again_unless_too_many_disagree(wrong, renamed):
    points = np.random.default_rng(0).uniform((8, -5, 20), (15, 5, 40), (60, 3))
    points[::2, 0] *= -1
    paired = np.ones(60, bool)
    selector = VinsSelector(stereo=True)
    for stamp, moved in ((0.0, points), (0.1, points - (0, 0, 3))):
        depths = moved[:, 2].copy()
        depths[wrong] /= 3
        seen = {"undistorted": moved[:, :2] / moved[:, 2:], "depths": depths}
        cloud = selector.select(tracks_of(range(60), stamp, has_right=paired, has_depth=paired, **seen), 150)
    assert np.flatnonzero(cloud.ids[:60] != np.arange(60)).tolist() == renamed


@pytest.mark.parametrize("old", [3, 25])
def test_new_paired_tracks_fill_the_cloud_and_join_it_to_the_next_when_all_the_old_ones_end(old):
    paired = np.arange(50) != 30
    selector = VinsSelector(stereo=True)
    ages = (np.arange(50) < old).astype(int)
    first = selector.select(tracks_of(range(50), 0.0, ages=ages, has_right=paired, has_depth=paired), 40)
    second = selector.select(tracks_of(range(31, 41), 0.1), 40)
    assert first.ids[first.cameras == 0].tolist() == [x for x in range(41) if x != 30]
    assert second.ids.tolist() == list(range(31, 41))
