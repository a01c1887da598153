"""Which fixes the odometry believes, on exact tracks. The camera walks, and is carried in the dark."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Fix, InputError, Odometry, Reason
from featmatch_ros.geometry.se3 import difference, inverse, rigid
from featmatch_ros.sensors.clock import nanoseconds
from support.synthetic import RATE, stream, walk

DARK = *range(4, 7), *range(14, 17)
NOISE = np.diag([0.02] * 3 + [0.005] * 3) ** 2


def path(seconds):
    carries = (seconds > 0.5) + (seconds > 1.5)
    return rigid(np.array([0, 0.7 * carries, 0]), np.array([-0.8 * carries, 0, 0])) @ walk(seconds)


MADE = [replace(tracks, is_keyframe=True) for tracks in stream(path, 22, dark=DARK)]


def fix(frame, place, wrong_by=0.0):
    wrong = rigid(np.zeros(3), np.array([wrong_by, 0, 0]))
    now, then = frame / RATE, place / RATE
    return Fix(nanoseconds(now), nanoseconds(then), wrong @ inverse(path(then)) @ path(now), NOISE)


def run(fixes, frames=13, odometry=None, first=0):
    """`fixes` are by the frame with which they arrive. Gives poses and reasons, by frame."""
    odometry = odometry or Odometry(max_places=50)
    poses, said = {}, {}
    for frame in range(first, frames):
        poses[frame] = odometry.update(MADE[frame], fixes=fixes.get(frame, ()))
        said[frame] = odometry.reason
    return poses, said


def error(pose):
    return np.linalg.norm(difference(pose.transform, inverse(path(0)) @ path(pose.stamp)))


def test_late_fixes_of_two_frames_move_the_pose_but_not_the_twist():
    plain, _ = run({})
    poses, said = run({10: [fix(8, 2)], 11: [fix(9, 3)]})
    assert [frame for frame, pose in poses.items() if pose and pose.relocalised] == [11]
    assert error(poses[10]) > 0.5
    assert error(poses[11]) < 0.01
    assert error(poses[12]) < 0.01
    assert "recognised" in said[11]
    assert said[12] == ""
    assert np.allclose(poses[11].twist, plain[11].twist)


def test_the_covariance_is_the_keyframes_and_the_measurements():
    odometry = Odometry(max_places=50)
    odometry.set_pose(np.eye(4), np.diag([0.3**2] * 3 + [0] * 3))
    poses, _ = run({7: [fix(7, 2)], 8: [fix(8, 2)]}, odometry=odometry)
    assert poses[8].relocalised
    assert poses[8].restarted
    variances = poses[8].covariance.diagonal()
    assert variances[:3] == pytest.approx(0.3**2 + 0.02**2, abs=1e-4)
    assert variances[3:] == pytest.approx(0.005**2, rel=0.1)


def test_the_keyframes_between_a_loss_and_its_fix_serve_after_the_next_loss():
    poses, _ = run({11: [fix(10, 2), fix(11, 2)], 19: [fix(18, 9), fix(19, 9)]}, frames=21)
    assert error(poses[18]) > 0.5
    assert error(poses[20]) < 0.01


def test_a_stretch_that_is_itself_adrift_lends_no_confidence_until_it_is_found():
    poses, _ = run({19: [fix(18, 9), fix(19, 9)], 21: [fix(20, 1), fix(21, 1)]}, frames=22)
    assert poses[19].relocalised
    assert np.trace(poses[19].covariance[:3, :3]) > 3
    assert error(poses[21]) < 0.01


@pytest.mark.parametrize(
    ("fixes", "reason"),
    [
        ([fix(9, 1), fix(9, 2)], ""),
        ([fix(9, 1), fix(10, 1), fix(10, 3, wrong_by=1)], Reason.LOOK_ALIKE.value),
        ([fix(9, 1, wrong_by=30), fix(10, 1, wrong_by=30)], Reason.OUT_OF_REACH.value),
        ([fix(9, 77), fix(10, 77)], ""),
        ([fix(9, 8, wrong_by=0.2), fix(10, 8, wrong_by=0.2)], ""),
    ],
    ids=["one frame", "two spots", "too far", "unknown place", "no loss between"],
)
def test_doubtful_fixes_change_nothing(fixes, reason):
    poses, said = run({10: fixes})
    assert said[10] == reason
    assert np.array_equal(poses[12].transform, run({})[0][12].transform)


@pytest.mark.parametrize(("noise", "jumps"), [(NOISE * 1e-6, True), (NOISE * 100, False)])
def test_where_the_old_landmarks_end_a_long_loss_the_better_pose_wins(noise, jumps):
    made = [replace(tracks, is_keyframe=True) for tracks in stream(walk, 30)]
    odometry = Odometry(max_places=50)
    for tracks in made[:3] + made[27:29]:
        assert not odometry.update(tracks).restarted
    assert odometry.wants_places_since == 0
    fixes = [Fix(nanoseconds(stamp), 0, inverse(walk(0)) @ walk(stamp), noise) for stamp in (2.8, 2.9)]
    assert odometry.update(made[29], fixes=fixes).relocalised == jumps
    assert odometry.wants_places_since is None


def test_a_declared_pose_is_not_undone_by_an_older_place():
    odometry = Odometry(max_places=50)
    run({}, frames=9, odometry=odometry)
    assert odometry.wants_places_since == 0
    odometry.set_pose(np.eye(4))
    assert odometry.wants_places_since is None
    poses, _ = run({10: [fix(9, 1), fix(10, 1)]}, odometry=odometry, first=9)
    assert not poses[10].relocalised


def test_stamps_that_start_again_name_no_place_of_the_lap_before():
    odometry = Odometry(max_places=50)
    run({}, odometry=odometry)
    poses, _ = run({10: [fix(9, 1), fix(10, 1)]}, odometry=odometry, first=7)
    assert not poses[10].relocalised


def test_only_the_last_keyframes_are_kept():
    poses, _ = run(
        {10: [fix(9, 1), fix(10, 1)], 11: [fix(10, 3), fix(11, 3)]}, odometry=Odometry(max_places=6)
    )
    assert (poses[10].relocalised, poses[11].relocalised) == (False, True)


def test_a_fix_that_cannot_be_used_is_refused():
    with pytest.raises(InputError, match="max_places"):
        Odometry().update(MADE[0], fixes=[fix(0, 0)])
    with pytest.raises(InputError, match="covariance"):
        Odometry(max_places=5).update(MADE[0], fixes=[replace(fix(0, 0), covariance=NOISE * np.nan)])
