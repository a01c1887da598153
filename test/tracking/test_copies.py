"""Where no motion chooses among a texture's copies, their looks do, or none is taken."""

import cv2
import numpy as np
import pytest

from featmatch_ros import Odometry, Tracker
from featmatch_ros.tracking.config import LookAlikeTuning
from featmatch_ros.tracking.copies import sure_in_stereo, sure_in_time
from featmatch_ros.tracking.guide import KnownMotion
from featmatch_ros.tracking.look_alikes import keep_disparities
from featmatch_ros.tracking.state import Picture, TrackState
from featmatch_ros.tracking.tracks import StereoFault
from support.images import room
from support.rigs import PINHOLE, PINHOLE_RIGHT, shot
from support.tracking import corners

BASELINE = PINHOLE_RIGHT.pose[0, 3]
RIG = KnownMotion(PINHOLE, PINHOLE_RIGHT, np.eye(3), np.array([-BASELINE, 0, 0]))


def pair(disparity, unique, shift=0.0, period=24):
    """Two views of a wall, of whose pattern the share `unique` does not repeat."""
    random = np.random.default_rng(round(10 * shift))
    tile = np.random.default_rng(0).uniform(0, 255, (period, period))
    tiles = cv2.GaussianBlur(np.tile(tile, (400 // period + 1, 640 // period + 1))[:400, :640], (0, 0), 1.5)
    wall = 128 + 3 * (tiles - 128) + unique * (room(640, 400) - 128.0)
    views = (
        cv2.warpAffine(wall, np.array([[1, 0, -100.0 - shift - x], [0, 1, -80]]), (320, 240))
        for x in (0, disparity)
    )
    return [(view + random.normal(0, 1.5, view.shape)).clip(0, 255).astype(np.uint8) for view in views]


@pytest.mark.parametrize("disparity", [9.3, 33.5, 61.8])
def test_the_search_finds_the_true_copy_and_leaves_out_points_whose_copy_is_out_of_view(disparity):
    left, right = pair(disparity, unique=0.15)
    starts, ends = sure_in_stereo(
        Picture(left), Picture(right), corners(left, margin=4), RIG, LookAlikeTuning()
    )
    assert len(starts) > 20
    assert np.abs(starts - ends - (disparity, 0)).max() < 1.5


@pytest.mark.parametrize("count", [0, 3, 150])
def test_a_room_is_left_to_the_networks(count):
    left, right = (shot(0, side=side)[0] for side in (0, 1))
    given = Picture(left), Picture(right), corners(left)[:count]
    assert sure_in_stereo(*given, RIG, LookAlikeTuning()) is None
    assert sure_in_time(*given, LookAlikeTuning()) is None


@pytest.mark.parametrize("disparity", [33.5, 61.8])
def test_every_depth_on_tiles_is_right_also_where_tracks_leave_the_right_image(base, disparity):
    tracker = Tracker(PINHOLE, PINHOLE_RIGHT, share=base)
    for frame in range(8):
        left, right = pair(disparity, unique=0.15, shift=3.0 * frame)
        tracks = tracker.update(left, frame / 10, right)
        disparities = PINHOLE.fx * BASELINE / tracks.depths[tracks.has_depth]
        assert len(disparities) > 60
        assert tracks.has_right[tracks.has_depth].all()
        assert np.abs(disparities - disparity).max() < 1


@pytest.mark.parametrize("step", [15.5, 40.0])
def test_a_first_step_of_over_half_a_period_is_found(base, step):
    tracker = Tracker(PINHOLE, share=base)
    for frame in range(2):
        tracks = tracker.update(pair(0, unique=0.15, shift=step * frame)[0], frame)
    velocities = tracks.velocities[tracks.ages == 1]
    assert len(velocities) > 60
    assert np.abs(np.add(velocities, (step, 0))).max() < 1


def test_no_track_comes_back_on_another_copy_after_a_blackout(base):
    tracker = Tracker(PINHOLE, share=base)
    views = [pair(0, unique=0, shift=shift)[0] for shift in (0, 3, 6, 9, 62, 65)]
    views[3][:] = 0
    _, _, last, _, _, later = (tracker.update(grey, n / 10) for n, grey in enumerate(views))
    assert min(len(last), len(later)) > 100
    assert not np.isin(later.ids, last.ids).any()


def test_disparities_that_go_on_need_no_search_unless_many_have_slipped():
    left = TrackState.new(0, np.zeros((40, 2)), None)._replace(velocities=np.full((40, 2), 30.0))

    def keeps(carried, slipped):
        velocities = np.zeros((40, 2))
        velocities[:carried] = 32
        velocities[:slipped, 0] += 240
        return keep_disparities(left, left._replace(velocities=velocities), 0.1, LookAlikeTuning())

    assert keeps(carried=30, slipped=2)
    assert not keeps(carried=30, slipped=10)
    assert not keeps(carried=5, slipped=0)


def test_copies_that_are_all_alike_give_no_depth_and_no_pose(base):
    tracker, odometry = Tracker(PINHOLE, PINHOLE_RIGHT, share=base), Odometry()
    for frame in range(3):
        left, right = pair(33.5, unique=0, shift=3.0 * frame)
        tracks = tracker.update(left, frame / 10, right)
        assert not tracks.has_depth.any()
        assert odometry.update(tracks) is None
    assert odometry.status.reason is StereoFault.REPEATING
    assert tracker.update(shot(0)[0], 0.3, shot(0, side=1)[0]).has_depth.sum() > 60
