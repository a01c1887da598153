import cv2
import numpy as np
import pytest

from featmatch_ros.geometry import consensus
from featmatch_ros.geometry.consensus import follows_depth, follows_rotation, moves_with_scene
from featmatch_ros.geometry.se3 import rotation_matrix
from support.two_views import FOCAL, MOTIONS, two_views

ONES = np.ones(200)


def test_only_the_voters_choose_the_motion():
    before, after, _ = two_views("general")
    after[:130] = two_views("forward")[1][:130]
    kept = moves_with_scene(before, after, 1.0, ONES, voters=np.arange(200) >= 130)
    assert kept[:130].mean() < 0.1
    assert kept[130:].mean() > 0.97


def test_a_second_refit_keeps_more_of_a_noisy_scene(monkeypatch):
    def kept():
        scenes = (two_views("general", seed, noise=0.6)[:2] for seed in range(10))
        return sum(moves_with_scene(*scene, 1.0, ONES).sum() for scene in scenes)

    with_two = kept()
    monkeypatch.setattr(consensus, "REFITS", 1)
    assert with_two > kept()


def test_where_usac_raises_the_first_model_stands(monkeypatch):
    find = cv2.findFundamentalMat
    methods = []

    def without_usac(before, after, method, *limits):
        methods.append(method)
        if method == cv2.USAC_FAST:
            raise cv2.error("(-215:Assertion failed) !model.empty()")
        return find(before, after, method, *limits)

    monkeypatch.setattr(cv2, "findFundamentalMat", without_usac)
    before, after, _ = two_views("plane")
    after[:105] += np.random.default_rng(2).uniform(-60, 60, (105, 2))
    kept = moves_with_scene(before, after, 1.0, ONES)
    assert cv2.USAC_FAST in methods
    assert kept[:105].mean() < 0.1
    assert kept[105:].mean() > 0.9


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
