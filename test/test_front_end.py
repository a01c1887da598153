"""`FrontEnd` is the chain of `Tracker`, `Odometry` and `Mapper`, for any number of heads."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Frame, FrontEnd, InputError, Odometry, StaleFrameError, Tracker
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import inverse, rigid
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.imu import ImuSample
from support.rigs import RIGS, pose
from support.tracking import NETWORKS_ONLY, assert_same_tracks

FRONT = RIGS["rectified"]
TURNED = rigid(np.array([0, np.pi / 2, 0]), np.array([0.2, 0, -0.1]))
SIDE = tuple(replace(camera, pose=TURNED @ camera.pose) for camera in FRONT)
BLACK = np.zeros((240, 320), np.uint8)


@functools.cache
def images(n, heads=1):
    return tuple(scene.render(camera, pose(n))[0] for camera in (*FRONT, *SIDE)[: 2 * heads])


def samples(n):
    stamps = np.arange(20 * n - 18, 20 * n + 2) / 200
    return [(1 + stamp, *scene.imu_reading(scene.walk, stamp, np.eye(4))) for stamp in stamps]


def test_update_is_submit_and_collect_and_is_the_chain_by_hand(base):
    tracker, odometry = Tracker(*FRONT, share=base), Odometry()
    states = []
    with (
        FrontEnd(FRONT, max_places=10, share=base) as whole,
        FrontEnd(FRONT, max_places=10, share=base) as halves,
    ):
        for n in range(6):
            (left, right), stamp = (BLACK, BLACK) if n == 3 else images(n), 1 + n / 10
            halves.submit(
                Frame(nanoseconds(stamp), [left, right], imu=[ImuSample.of(*s) for s in samples(n)]),
                matches=True,
            )
            for sample in samples(n):
                whole.add_imu(*sample)
                tracker.add_imu(*sample)
            tracks = tracker.update(left, stamp, right)
            expected = odometry.update(tracks)
            tracker.correct_stereo(odometry.stereo_rotation())
            for result in (whole.update([left, right], stamp, matches=True), halves.collect()):
                assert_same_tracks(result.tracks[0], tracks)
                assert result.matches[0] is result.tracks[0].matches
                assert (result.pose and result.pose.transform.tolist()) == (
                    expected and expected.transform.tolist()
                )
                assert result.status.state is odometry.status.state
            states.append(odometry.status.state)
        assert np.array_equal(whole.mapper.trajectory().transforms, halves.mapper.trajectory().transforms)
        assert len(whole.mapper) > 0
    assert tracks.imu is not None
    assert len(set(states)) > 1
    assert np.allclose(expected.transform, inverse(pose(0)) @ pose(5), atol=0.02)


def test_each_head_has_the_tracks_that_it_would_have_alone_and_may_miss_a_frame(base):
    alone = Tracker(*FRONT, share=base), Tracker(*SIDE, share=base)
    with FrontEnd([*FRONT, *SIDE], share=base) as front_end:
        for n, missing in enumerate([None, 1, 0, None]):
            given = [None if index // 2 == missing else each for index, each in enumerate(images(n, 2))]
            result = front_end.update(given, n / 10, matches=True)
            for head, tracker in enumerate(alone):
                if head == missing:
                    assert result.tracks[head] is result.matches[head] is None
                else:
                    assert_same_tracks(
                        result.tracks[head], tracker.update(given[2 * head], n / 10, given[2 * head + 1])
                    )
                    tracker.correct_stereo(front_end.odometry.stereo_rotation(head))
            assert np.allclose(result.pose.transform, inverse(pose(0)) @ pose(n), atol=0.02)
    assert all((tracks.has_depth & (tracks.ages == 2)).sum() > 60 for tracks in result.tracks)


def test_what_any_head_refuses_changes_none(base):
    def deep(n, gain=4):
        return [each.astype(np.uint16) * gain for each in images(n, 2)]

    with FrontEnd([*FRONT, *SIDE], share=base) as front_end, FrontEnd([*FRONT, *SIDE], share=base) as spared:
        for each in (front_end, spared):
            each.update(deep(0), 1.0)
            each.update([None, None, *deep(1)[2:]], 1.1)
        bright = deep(2, gain=257)
        for error, cause, arguments in (
            (InputError, "the image is 160x120", {"images": [*bright[:3], BLACK[::2, ::2]]}),
            (InputError, "the depth image is 2x2", {"depths": [None, None, np.ones((2, 2))]}),
            (InputError, "the mask is 2x2", {"masks": [None, None, np.ones((2, 2), bool)]}),
            (StaleFrameError, "not after", {"stamp": 1.05}),
            (InputError, "finite", {"stamp": np.nan}),
            (InputError, "the guess", {"guess": np.zeros((4, 4))}),
            (InputError, "each of the 4 camera", {"images": [*bright, BLACK]}),
            (InputError, "each of the 4 camera", {"images": BLACK}),
            (InputError, "holds its own stamp", {"images": Frame(0, bright)}),
        ):
            with pytest.raises(error, match=cause):
                front_end.submit(**{"images": bright, "stamp": 1.2} | arguments)
        result, expected = (each.update(deep(2), 1.2, matches=True) for each in (front_end, spared))
    for head in range(2):
        assert_same_tracks(result.tracks[head], expected.tracks[head])
    assert np.array_equal(result.pose.transform, expected.pose.transform)


def test_all_heads_take_a_run_of_late_frames_for_a_jump_together(base):
    with FrontEnd([*FRONT, *SIDE], odometry=False, share=base) as front_end:
        front_end.update(images(0, 2), 1.0)
        for stamp in (0.8, 0.85):
            with pytest.raises(StaleFrameError):
                front_end.update(images(1, 2), stamp)
        assert [tracks.reset_count for tracks in front_end.update(images(1, 2), 0.9).tracks] == [1, 1]


def test_submit_and_collect_take_turns_and_reset_drops_the_frame(base):
    with FrontEnd(FRONT, share=base) as front_end:
        front_end.submit(images(0), 1.0)
        with pytest.raises(InputError, match="collect the last frame"):
            front_end.submit(images(1), 1.1)
        front_end.reset()
        with pytest.raises(InputError, match="no frame has been submitted"):
            front_end.collect()
        assert not front_end.update(images(1), 1.1).tracks[0].ages.any()
        front_end.submit(images(2), 1.2, tracks=False)
        result = front_end.collect()
    assert len(result.matches[0]) > 50
    assert result.tracks[0] is result.pose is result.status is None


def test_the_odometrys_prediction_carries_every_heads_tracks_where_nothing_matches(base):
    networks_only = Tracker(share=base, config=NETWORKS_ONLY)

    def lasting(odometry):
        with FrontEnd([*FRONT, *SIDE], odometry=odometry, share=networks_only) as front_end:
            for n in range(3):
                front_end.update(images(n, 2), n / 10, guess=pose(n))
            threshold = base.settings.match_threshold
            base.configure(match_threshold=1.0)
            try:
                result = front_end.update(images(8, 2), 0.8, guess=pose(8))
            finally:
                base.configure(match_threshold=threshold)
        return [np.count_nonzero(tracks.ages) for tracks in result.tracks]

    unaided, aided = lasting(odometry=False), lasting(odometry=True)
    assert min(aided) > 60
    assert min(np.subtract(aided, unaided)) > 15
