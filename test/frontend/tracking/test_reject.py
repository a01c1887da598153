import numpy as np

from featmatch_ros.demo import scene
from featmatch_ros.frontend.estimation.se3 import rotation_matrix
from featmatch_ros.frontend.tracking.state import HISTORY, Motion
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


def test_a_wrong_gyro_costs_no_tracks(steps):
    before, after, _ = two_views("general")
    for wrong in np.random.default_rng(0).normal(0, 0.03, (10, 3)):
        assert steps.reject(motion(before, after, rotation=rotation_matrix(wrong)), CAMERA, 1.0).mean() > 0.95
