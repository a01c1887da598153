"""A fixed pattern that holds only some tracks, or only drags at them, is found in a pixel's motion."""

import dataclasses

import cv2
import numpy as np
import pytest

from featmatch_ros import Odometry, Tracker
from featmatch_ros.tracking.config import LagTuning
from featmatch_ros.tracking.lag import compare
from featmatch_ros.tracking.layers import Layers
from featmatch_ros.tracking.tracks import ViewFault
from support.patterns import HEIGHT, WIDTH, dots, exposed, projected, run, wall, window
from support.rigs import PINHOLE
from support.tracking import corners

SPARSE = {"count": 500}


def steps(results):
    """How far each track that was given out has moved since the frame before."""
    return np.concatenate([np.hypot(*each.velocities[each.ages > 0].T) / 10 for each in results])


def faults(base, frames):
    return [each.view_fault for each in run(Tracker(share=base), exposed(frames))]


def lagging_share(frames, own, noise=2):
    """Of points that follow the wall by so many pixels."""
    before, after = (Layers.of(each, LagTuning()) for each in exposed(frames, noise))
    starts = corners(exposed([window(wall())])[0])
    return compare(before, after, starts, starts - (own, own / 3), LagTuning())[0].mean()


@pytest.mark.parametrize(
    "pattern",
    [SPARSE, {"count": 4000, "height": 30}, {"count": 500, "height": -60, "sigma": 2}, {"sigma": 0.6}],
    ids=["sparse", "faint", "dirt", "hot"],
)
def test_the_first_step_of_under_a_pixel_gives_no_tracks_that_a_pattern_holds(base, pattern):
    _, second = run(Tracker(share=base), projected(dots(**pattern), speed=0.8, count=2))
    assert second.view_fault is ViewFault.FIXED
    assert not len(second)


def test_the_tracks_that_get_away_from_a_sparse_pattern_are_given_out(base):
    results = run(Tracker(share=base), projected(dots(**SPARSE), speed=1.5, count=16))
    assert len(results[-1]) > 60
    assert np.quantile(steps(results), 0.05) > 1.2


def test_the_few_that_get_away_from_a_dense_one_are_not(base):
    results = run(Tracker(share=base), projected(dots(1000, height=60), speed=1.0, count=10))
    assert not len(steps(results))


def test_a_pattern_that_comes_later_is_found(base):
    frames = projected(dots(**SPARSE), lit=lambda n: n >= 6, speed=1.5, count=16)
    results = run(Tracker(share=base), frames)
    assert results[5].view_fault is None
    assert ViewFault.FIXED in [each.view_fault for each in results[8:13]]


@pytest.mark.parametrize("speed", [0.3, 1.5, 6])
def test_a_scene_that_is_made_of_dots_is_no_pattern(base, speed):
    assert not any(faults(base, (window(wall() + dots(), speed * n) for n in range(6))))


def test_nor_is_a_far_wall_between_near_posts(base):
    columns = np.arange(WIDTH)
    posts = [(columns + 3 * n) % 110 < 55 for n in range(4)]
    frames = (np.where(posts[n], window(wall(), 150 + 3 * n), window(wall(), 1.5 * n)) for n in range(4))
    assert not any(faults(base, frames))


def test_a_standing_camera_keeps_its_tracks_while_something_passes_through_its_dots(base):
    view, columns = window(wall()), np.arange(WIDTH)
    frames = (np.where(columns < 90 - n, window(wall(), 150 + n), view) for n in range(3))
    assert not any(faults(base, (each + window(dots(**SPARSE)) for each in frames)))


def test_specks_of_nine_pixels_count_as_spots():
    points = np.array([(x, y) for x in range(30, 300, 40) for y in range(30, 220, 40)])
    (grey,) = exposed([window(wall())])
    for point in points.tolist():
        cv2.circle(grey, point, 4, (0,), -1)
    assert Layers.of(grey, LagTuning()).has_spots(points, LagTuning()).mean() > 0.4


def test_a_lamps_rolling_bands_and_noise_leave_no_track_behind():
    bands = [1 + 0.3 * np.sin((np.c_[:HEIGHT] + 4 * n) / 10) for n in range(2)]
    assert lagging_share([0.6 * window(wall()) * each for each in bands], own=0) < 0.05
    assert lagging_share([100 + 0.2 * window(wall())] * 2, own=0, noise=12) < 0.05


def test_a_track_may_be_a_little_slower_than_its_surroundings_as_a_farther_point_is():
    frames = [window(wall(), x) for x in (0, 6)]
    assert lagging_share(frames, own=5.3) < 0.1
    assert lagging_share(frames, own=4) > 0.8


def test_no_frame_is_lost_where_most_tracks_have_clearly_moved(base):
    results = run(Tracker(share=base), projected(dots(200), speed=4, count=2))
    assert results[1].view_fault is ViewFault.FIXED
    assert len(results[1]) > 60


def test_a_pose_from_tracks_beside_a_pattern_is_less_certain(base):
    frames = exposed(window(wall(), 4 * n) for n in range(12))
    results = run(Tracker(PINHOLE, share=base), frames, depth=lambda _: np.full((HEIGHT, WIDTH), 2.0))

    def last_pose(fault):
        odometry = Odometry()
        return [odometry.update(dataclasses.replace(each, view_fault=fault)) for each in results][-1]

    clean, dragged = last_pose(None), last_pose(ViewFault.FIXED)
    way = np.linalg.norm(clean.transform[:3, 3])
    assert np.trace((dragged.covariance - clean.covariance)[:3, :3]) > (0.03 * way) ** 2
