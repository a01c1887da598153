import numpy as np
import pytest

from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rotation_matrix
from featmatch_ros.tracking.state import HISTORY, Motion
from support.rigs import PINHOLE, image, pose
from support.tracking import corners
from support.two_views import FOCAL, MOTIONS, two_views

CAMERA = scene.stereo_rig(round(FOCAL / 0.62), 480)[0]


def paths(poses):
    """Ideal pixels [N, frames, 2] of the room's corners, newest first, with a tracker's noise."""
    points = corners(image(0))
    seen = np.stack([scene.transfer(points, PINHOLE, pose(0), each) for each in poses[::-1]], 1)
    return seen - (PINHOLE.cx, PINHOLE.cy) + np.random.default_rng(0).normal(0, 0.08, seen.shape)


def motion(before, after, ages=0, depths=0, rotation=None):
    history = np.full((len(before), HISTORY, 2), np.nan)
    history[:, 0] = before
    return Motion(after, history, np.zeros(len(before), int) + ages, np.zeros(len(before)) + depths, rotation)


def test_a_drift_too_slow_for_two_frames_shows_over_four(steps):
    seen = paths([pose(2 * n) for n in range(HISTORY + 1)])
    seen[:8, :, 1] -= 0.8 * np.arange(HISTORY + 1)
    new = motion(seen[:, 1], seen[:, 0])
    assert steps.reject(new, PINHOLE, 1.0)[:8].sum() >= 6
    passed = steps.reject(new._replace(history=seen[:, 1:]), PINHOLE, 1.0)
    assert passed[:8].sum() <= 1
    assert passed[8:].all()


def test_an_object_that_the_last_frame_rejects_has_no_vote_on_the_whole_history(steps):
    before, after, _ = two_views("general")
    after[:60] = two_views("roll")[1][:60]
    moved = motion(before, after)
    moved.history[:90, -1] = before[:90]  # the object has most of the tracks that are that old
    passed = steps.reject(moved, CAMERA, 1.0)
    assert passed[:60].mean() < 0.1
    assert passed[60:].mean() > 0.97


def test_newcomers_cannot_outvote_the_tracks_that_have_proved_still(steps):
    before, after, _ = two_views("still")
    after[:130, 0] += 20
    passed = steps.reject(motion(before, after, ages=5 * (np.arange(200) >= 130)), CAMERA, 1.0)
    assert not passed[:130].any()
    assert passed[130:].all()


def test_tracks_that_do_not_move_as_their_depth_says_are_rejected(steps):
    before, after, depths = two_views("forward")
    after[:60] = before[:60]
    passed = steps.reject(motion(before, after, depths=depths), CAMERA, 1.0)
    assert passed[:60].mean() < 0.1
    assert passed[60:].mean() > 0.97


def test_the_gyro_tells_the_scene_from_a_larger_object_that_turns_with_the_camera(steps):
    before, after, _ = two_views("roll")
    after[:125] = before[:125]
    assert steps.reject(motion(before, after), CAMERA, 1.0)[125:].mean() < 0.1
    passed = steps.reject(
        motion(before, after, rotation=rotation_matrix(np.array(MOTIONS["roll"][0]))), CAMERA, 1.0
    )
    assert passed[:125].mean() < 0.1
    assert passed[125:].mean() > 0.97


@pytest.mark.parametrize(("age", "is_scene"), [(30, True), (3, False)])
def test_what_moves_far_behind_a_resting_majority_is_the_scene_unless_it_has_just_come(steps, age, is_scene):
    before, after, depths = two_views("general")
    is_body = np.arange(200) < 150
    after[is_body], depths[is_body] = before[is_body], 0.4
    passed = steps.reject(motion(before, after, np.where(is_body, 100, age), depths), CAMERA, 1.0)
    assert passed[is_body != is_scene].mean() > 0.95
    assert passed[is_body == is_scene].mean() < 0.1


def test_a_wrong_gyro_costs_no_tracks(steps):
    before, after, _ = two_views("general")
    for wrong in np.random.default_rng(0).normal(0, 0.03, (10, 3)):
        assert steps.reject(motion(before, after, rotation=rotation_matrix(wrong)), CAMERA, 1.0).mean() > 0.95


@pytest.mark.parametrize("kind", MOTIONS)
def test_outliers_go_and_inliers_stay(steps, kind):
    before, after, _ = two_views(kind)
    after[:16, 1] += np.random.default_rng(1).uniform(
        6, 20, 16
    )  # all one way, which a free epipole would excuse
    kept = steps.reject(motion(before, after), CAMERA, 1.0)
    assert kept[:16].sum() <= (2 if kind == "forward" else 0)  # there, some lie along their lines
    assert kept[16:].mean() > 0.97


@pytest.mark.parametrize("kind", MOTIONS)
def test_of_60_percent_outliers_under_5_percent_pass(steps, kind):
    passed = []
    for seed in range(5):
        before, after, _ = two_views(kind, seed)
        after[:120] += np.random.default_rng(seed + 9).uniform(-40, 40, (120, 2))
        passed.append(steps.reject(motion(before, after), CAMERA, 1.0))
    assert np.mean(passed, 0)[:120].mean() < 0.05
    assert np.mean(passed, 0)[120:].mean() > 0.9


@pytest.mark.parametrize("reach", [10, 50, 300])
@pytest.mark.parametrize("count", [20, 200])
def test_random_pairs_have_no_consensus(steps, reach, count):
    random = np.random.default_rng(reach)
    before = random.uniform(-300, 300, (count, 2))
    after = before + random.uniform(-reach, reach, (count, 2))
    assert not steps.reject(motion(before, after), CAMERA, 1.0).any()


@pytest.mark.parametrize("moving", [20, 70])
@pytest.mark.parametrize(("threshold", "passes"), [(1, False), (2.5, False), (5, True)])
def test_before_a_still_camera_the_threshold_is_the_motion_allowed(steps, moving, threshold, passes):
    before, after, _ = two_views("still", noise=0.1)
    after[:moving, 0] += 3.5
    kept = steps.reject(motion(before, after), CAMERA, threshold)
    assert (kept[:moving] == passes).all()
    assert kept[moving:].all()


def test_blur_in_fast_motion_widens_the_limit(steps):
    before, after, _ = two_views("general", noise=0.9)
    assert steps.reject(motion(before, after), CAMERA, 1.0).mean() > 0.93
