import numpy as np
import pytest

from featmatch_ros import Odometry, Tracker
from featmatch_ros.frontend.estimation.se3 import rotation_vector
from support.rigs import PINHOLE, RIGS, image, pose, shot


def miss(found, frame):
    """Metres and degrees."""
    error = np.linalg.inv(found.transform) @ np.linalg.inv(pose(0)) @ pose(frame)
    return np.linalg.norm(error[:3, 3]), np.degrees(np.linalg.norm(rotation_vector(error[:3, :3])))


def with_depth(base, frames):
    """None stands for a black frame."""
    tracker, odometry = Tracker(PINHOLE, share=base), Odometry()
    shots = (shot(0) if n is None else shot(n) for n in frames)
    return [
        odometry.update(tracker.update(grey * (n is not None), depth=depth))
        for n, (grey, depth) in zip(frames, shots, strict=True)
    ]


@pytest.mark.parametrize("rig", RIGS)
def test_stereo_follows_the_true_path(base, rig):
    tracker, odometry = Tracker(*RIGS[rig], share=base), Odometry()
    poses = [odometry.update(tracker.update(shot(n, rig)[0], right=shot(n, rig, 1)[0])) for n in range(8)]
    metres, degrees = miss(poses[-1], 7)
    assert metres < 0.04
    assert degrees < 0.5
    assert np.linalg.eigvalsh(poses[-1].covariance).min() > 0
    assert np.trace(poses[-1].covariance) > 2 * np.trace(poses[1].covariance)


def test_a_blackout_is_reported_as_lost_and_the_path_resumes_where_it_truly_is(base):
    poses = with_depth(base, [0, 1, None, None, 4, 5])
    assert [found is not None for found in poses] == [True, True, False, False, True, True]
    assert miss(poses[-1], 5)[0] < 0.03
    assert not poses[4].restarted


def test_in_an_unknown_place_it_resumes_from_the_last_pose_and_says_so(base):
    tracker, odometry = Tracker(PINHOLE, share=base), Odometry()
    odometry.update(tracker.update(image(0), depth=shot(0)[1]))
    elsewhere = np.ascontiguousarray(image(30)[::-1])
    poses = [odometry.update(tracker.update(elsewhere, depth=shot(30)[1][::-1])) for _ in range(8)]
    resumed = next(filter(None, poses))
    assert poses[0] is None
    assert resumed.restarted
    assert np.allclose(resumed.transform, np.eye(4))
    assert resumed.covariance[0, 0] >= 1
    assert not poses[-1].restarted


def test_one_camera_gives_no_pose(base):
    tracker, odometry = Tracker(PINHOLE, share=base), Odometry()
    assert [odometry.update(tracker.update(image(n))) for n in range(2)] == [None, None]
