import numpy as np
import pytest

from featmatch_ros.frontend.estimation.consensus import follows_depth, follows_rotation, moves_with_scene
from featmatch_ros.frontend.estimation.se3 import rotation_matrix
from support.two_views import FOCAL, MOTIONS, two_views

ONES = np.ones(200)


@pytest.mark.parametrize("motion", MOTIONS)
def test_outliers_go_and_inliers_stay(motion):
    before, after, _ = two_views(motion)
    after[:16, 1] += np.random.default_rng(1).uniform(
        6, 20, 16
    )  # all one way, which a free epipole would excuse
    kept = moves_with_scene(before, after, 1.0, ONES)
    assert kept[:16].sum() <= (2 if motion == "forward" else 0)  # there, some lie along their lines
    assert kept[16:].mean() > 0.97


@pytest.mark.parametrize("motion", MOTIONS)
def test_of_60_percent_outliers_under_5_percent_pass(motion):
    passed = []
    for seed in range(5):
        before, after, _ = two_views(motion, seed)
        after[:120] += np.random.default_rng(seed + 9).uniform(-40, 40, (120, 2))
        passed.append(moves_with_scene(before, after, 1.0, ONES))
    assert np.mean(passed, 0)[:120].mean() < 0.05
    assert np.mean(passed, 0)[120:].mean() > 0.9


@pytest.mark.parametrize("reach", [10, 50, 300])
@pytest.mark.parametrize("count", [20, 200])
def test_random_pairs_have_no_consensus(reach, count):
    random = np.random.default_rng(reach)
    before = random.uniform(-300, 300, (count, 2))
    assert not moves_with_scene(
        before, before + random.uniform(-reach, reach, (count, 2)), 1.0, ONES[:count]
    ).any()


@pytest.mark.parametrize("moving", [20, 70])
@pytest.mark.parametrize(("threshold", "passes"), [(1, False), (2.5, False), (5, True)])
def test_before_a_still_camera_the_threshold_is_the_motion_allowed(moving, threshold, passes):
    before, after, _ = two_views("still", noise=0.1)
    after[:moving, 0] += 3.5
    kept = moves_with_scene(before, after, threshold, ONES)
    assert (kept[:moving] == passes).all()
    assert kept[moving:].all()


def test_blur_in_fast_motion_widens_the_limit():
    before, after, _ = two_views("general", noise=0.9)
    assert moves_with_scene(before, after, 1.0, ONES).mean() > 0.93


def test_only_the_voters_choose_the_motion():
    before, after, _ = two_views("general")
    after[:130] = two_views("forward")[1][:130]
    kept = moves_with_scene(before, after, 1.0, ONES, voters=np.arange(200) >= 130)
    assert kept[:130].mean() < 0.1
    assert kept[130:].mean() > 0.97


@pytest.mark.parametrize("motion", MOTIONS)
def test_a_known_rotation_finds_the_scene_among_70_percent_outliers(motion):
    before, after, _ = two_views(motion)
    after[:140] += np.random.default_rng(2).uniform(-60, 60, (140, 2))
    kept = follows_rotation(before, after, rotation_matrix(np.array(MOTIONS[motion][0], float)), FOCAL, 2.0)
    assert kept[:140].mean() < 0.08
    assert kept[140:].mean() > 0.9


def test_depth_finds_a_vehicle_that_keeps_its_distance():
    before, after, depths = two_views("forward")
    after[:60] = before[:60]
    assert moves_with_scene(before, after, 1.0, ONES)[:60].mean() > 0.9  # as if it were far away
    depths *= np.random.default_rng(3).normal(1, 0.05, 200)
    kept = follows_depth(before, depths, after, FOCAL, 1.0, ONES, ONES > 0)
    assert kept[:60].mean() < 0.1
    assert kept[60:].mean() > 0.97


def test_depth_decides_nothing_between_two_halves():
    before, after, depths = two_views("general")
    after[:100] = before[:100]
    assert follows_depth(before, depths, after, FOCAL, 1.0, ONES, ONES > 0).all()
