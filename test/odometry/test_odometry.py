from dataclasses import replace

import numpy as np
import pytest

from benchmarks.odometry import GATE_95, Run
from featmatch_ros import InputError, Odometry, Reason, Tracker
from featmatch_ros.geometry.se3 import inverse, log, rigid, rotation_vector
from support.rigs import PINHOLE, RIGS, image, pose, shot
from support.synthetic import STREET, drive, parked, run, stream, walk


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
    assert (odometry.state, odometry.reason) == ("lost", Reason.NO_DEPTH.value)


def test_swapped_cameras_are_named(base):
    tracker, odometry = Tracker(*RIGS["rectified"], share=base), Odometry()
    assert odometry.update(tracker.update(shot(0, side=1)[0], right=image(0))) is None
    assert "swapped" in odometry.reason


@pytest.mark.parametrize("imu", [False, True])
def test_standing_still_it_does_not_wander(imu):
    result = run(stream(parked, 150, imu=imu, count=60), parked)
    assert result.errors.max() < 2e-3
    assert result.sigmas[-1] < 3e-3
    assert not any(result.reasons)


def test_points_too_far_for_a_depth_still_fix_the_rotation():
    made = stream(drive, 10, depths=(10, 1e5), baseline=0.5)
    near_only = [replace(tracks, has_right=tracks.has_depth) for tracks in made]
    with_far, without = (run(each, drive).poses[-1].twist_covariance[3:, 3:] for each in (made, near_only))
    assert np.trace(with_far) < np.trace(without)


def test_depth_in_every_second_frame_is_enough():
    made = [replace(t, left_from_right=None, has_right=t.has_right & False) for t in stream(walk, 12)]
    made[1::2] = [replace(t, has_depth=t.has_depth & False) for t in made[1::2]]
    result = run(made, walk)
    assert result.errors.max() < 5e-3
    assert not any(result.reasons)


def test_a_new_stream_goes_on_from_the_last_pose_even_if_its_clock_has_jumped_back():
    made = stream(walk, 5)
    result = run(made + [replace(tracks, reset_count=1) for tracks in made], walk)
    assert [found.restarted for found in result.poses] == [False] * 5 + [True] + [False] * 4
    assert np.allclose(result.poses[5].transform, result.poses[4].transform, atol=0.05)
    assert np.allclose(result.poses[9].twist, result.poses[4].twist, atol=0.01)


def test_the_way_back_does_not_undo_all_of_the_errors():
    def swaying(seconds):
        return rigid(np.array([0, 0.3 * np.sin(np.pi * seconds), 0]), np.zeros(3))

    poses = run(stream(swaying, 101, noise=0.02), swaying).poses
    assert np.sqrt(np.trace(poses[-1].covariance[3:, 3:])) > 8e-3


def test_uneven_stamps_widen_the_twist():
    made = stream(drive, 12, **STREET)
    uneven = run(
        [replace(t, stamp_ns=t.stamp_ns + 5_000_000 * (k % 2)) for k, t in enumerate(made)], drive
    ).poses[-1]
    error = uneven.twist[2] - log(inverse(drive(1)) @ drive(1.1))[2] / 0.1
    assert 0.4 < abs(error) < 2 * np.sqrt(uneven.twist_covariance[2, 2])


@pytest.mark.parametrize("wheels", [None, walk])
def test_the_motion_that_guides_the_tracker_is_the_next_step(wheels):
    odometry = run(stream(walk, 6), walk, wheels).odometry
    expected = odometry.motion_to(600_000_000, wheels and wheels(0.6))
    assert np.allclose(expected, inverse(walk(0.6)) @ walk(0.5), atol=1e-9 if wheels else 5e-3)
    assert odometry.motion_to(500_000_000) is None


def test_set_pose_moves_the_poses_and_the_landmarks_and_replaces_the_covariance():
    made = stream(walk, 6)
    odometry = run(made[:5], walk).odometry
    before = odometry.landmarks
    there = rigid(np.array([0, 1.0, 0]), np.array([5.0, 0, 2]))
    odometry.set_pose(there, np.diag([4, 4, 4, 0, 0, 0]))
    change = there @ inverse(walk(0.4))
    assert np.allclose(odometry.landmarks, before @ change[:3, :3].T + change[:3, 3], atol=5e-3)
    found = odometry.update(made[5])
    assert np.allclose(found.transform, change @ walk(0.5), atol=2e-3)
    assert np.allclose(found.covariance.diagonal()[:3], 4, atol=0.01)
    assert np.linalg.norm(found.twist) < 1


def test_landmarks_lie_where_the_tracks_point():
    made = stream(walk, 5, noise=0.01)
    local = (run(made, walk).odometry.landmarks - walk(0.4)[:3, 3]) @ walk(0.4)[:3, :3]
    assert np.allclose(local[:, :2] / local[:, 2:], made[-1].undistorted, atol=1e-3)
    assert np.allclose(local[:, 2], made[-1].depths, rtol=0.02)


def test_planar_keeps_a_tilted_camera_on_the_ground_however_it_sways():
    tilt = rigid(np.array([-0.4, 0, 0]), np.zeros(3))
    odometry = Odometry(planar=True)
    odometry.up = tilt[:3, :3].T @ (0, -1, 0)
    found = run(stream(lambda t: walk(t) @ tilt, 15), walk, odometry=odometry).poses[-1]
    level = tilt @ found.transform @ inverse(tilt)
    assert np.allclose([level[1, 3], *rotation_vector(level[:3, :3])[::2], odometry.up @ found.twist[:3]], 0)
    assert np.allclose(level[::2, 3], walk(1.4)[::2, 3], atol=0.02)
    assert odometry.up @ found.covariance[:3, :3] @ odometry.up < 1e-5
    assert np.linalg.eigvalsh(found.twist_covariance).min() > 0


def test_covariance_scale_multiplies_the_covariances_and_nothing_else():
    plain, scaled = (
        run(stream(walk, 3), walk, odometry=Odometry(covariance_scale=k)).poses[-1] for k in (1, 4)
    )
    assert np.array_equal(plain.transform, scaled.transform)
    for name in ("covariance", "twist_covariance"):
        assert np.array_equal(4 * getattr(plain, name), getattr(scaled, name))


@pytest.mark.parametrize(
    "call",
    [
        lambda: Odometry(max_coast=-1),
        lambda: Odometry(covariance_scale=0),
        lambda: Odometry().set_pose(np.zeros((4, 4))),
        lambda: Odometry().set_pose(np.eye(4), np.full((6, 6), np.nan)),
        lambda: Odometry().update(stream(walk, 1)[0], guess=np.eye(3)),
        lambda: Odometry().update(replace(stream(walk, 1)[0], depths=np.zeros(3))),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(InputError):
        call()


@pytest.mark.parametrize("imu", [False, True])
def test_over_20_seeds_the_twists_lie_inside_their_95_percent_gate_about_that_often(imu):
    nees = []
    for seed in range(20):
        made = stream(walk, 12, noise=0.1 + seed / 100, imu=imu, seed=seed)
        nees += Run.of(made, [walk(tracks.stamp) for tracks in made]).twist_nees()
    assert np.mean(np.less(nees, GATE_95)) > 0.9
    assert 3 < np.mean(nees) < 7  # 6 is exact; a covariance twice too wide gives 3


@pytest.mark.parametrize(
    "spoil",
    [
        lambda t: replace(t, undistorted=0 * t.undistorted),
        lambda t: replace(t, undistorted=np.float32(1e30) * t.undistorted),
        lambda t: replace(t, depths=np.float32(1e-20) * t.depths),
        lambda t: replace(t, ids=0 * t.ids),
        lambda t: replace(t, stamp_ns=t.stamp_ns + 10**18),
        lambda t: replace(t, left_from_right=np.eye(4)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_absurd_tracks_do_no_lasting_harm(spoil):
    made = stream(walk, 12, count=50)
    result = run([spoil(t) if k in (0, 4, 5) else t for k, t in enumerate(made)], walk)
    assert all(found.covariance.diagonal().min() > 0 for found in filter(None, result.poses))
    assert np.allclose(result.poses[-1].twist, log(inverse(walk(1)) @ walk(1.1)) * 10, atol=0.03)
