"""The odometry behind a calibration that is a little wrong, on exact tracks."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import FrontEnd, Reason
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.geometry.se3 import inverse, rigid, rotation_vector
from support import hazards
from support.rigs import RIGS, shot
from support.synthetic import FOCAL, STREET, Faults, drive, parked, run, stream, walk

SEEDS = range(3)


def shaky(seconds):
    return walk(seconds) @ rigid(0.1 * np.sin(np.array([6.1, 4.7, 5.3]) * seconds), np.zeros(3))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_right_camera_that_is_turned_and_late_is_measured(seed):
    random = np.random.default_rng(seed)
    degrees, late = random.uniform(-0.5, 0.5, 3), random.uniform(-0.02, 0.02)
    result = run(stream(walk, 40, seed=seed, faults=Faults(lambda _: degrees, late)), walk)
    (found,) = result.odometry.calibration.stereo
    assert np.allclose(found.degrees, degrees, atol=0.02)
    assert found.milliseconds == pytest.approx(1e3 * late, abs=1)
    assert result.errors.max() < 0.03
    assert result.honest


@pytest.mark.parametrize("degrees", [(0.5, 0, 0), (0, -0.3, 0), (0, 0, 0.6)])
def test_a_knock_in_mid_run_is_measured(degrees):
    faults = Faults(lambda seconds: np.multiply(degrees, seconds > 2))
    result = run(stream(walk, 35, faults=faults), walk)
    assert np.allclose(result.odometry.calibration.stereo[0].degrees, degrees, atol=0.03)
    assert result.errors.max() < 0.02
    assert result.honest


def test_at_rest_a_yaw_cannot_be_observed_and_stays_put():
    result = run(stream(parked, 40, count=60, faults=Faults(lambda _: (0.3, 0.2, 0))), parked)
    (found,) = result.odometry.calibration.stereo
    assert found.degrees[0] == pytest.approx(0.3, abs=0.02)
    assert abs(found.degrees[1] - 0.2) < 3 * found.degrees_sigma[1]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_imu_that_is_turned_and_late_is_measured_and_then_coasted_on(seed):
    random = np.random.default_rng(seed)
    faults = Faults(imu_degrees=random.uniform(-4, 4, 3), imu_late=random.uniform(-0.07, 0.07))
    result = run(stream(shaky, 50, imu=True, dark=range(42, 50), seed=seed, faults=faults), shaky)
    found = result.odometry.calibration.imu
    assert np.allclose(found.degrees, faults.imu_degrees, atol=0.3)
    assert found.milliseconds == pytest.approx(1e3 * faults.imu_late, abs=2)
    assert result.states[-1] == "coasting"
    assert result.errors[-1] < 0.05
    assert result.honest


def test_samples_that_come_after_their_frame_are_used():
    def late(tracks):
        window = tracks.imu_window
        there = window.start_ns / 1e9 + window.times < tracks.stamp - 0.025
        return replace(
            tracks,
            imu=None,
            imu_window=replace(
                window, **{name: getattr(window, name)[there] for name in ("times", "gyro", "accel")}
            ),
        )

    first, *others = stream(shaky, 40, imu=True, dark=range(32, 40))
    result = run([first, *map(late, others)], shaky)
    assert result.states[-1] == "coasting"
    assert result.errors[-1] < 0.05


def test_a_rolling_shutter_is_measured():
    result = run(stream(shaky, 40, imu=True, faults=Faults(readout=0.025)), shaky)
    assert result.odometry.calibration.readouts[0] == pytest.approx(25, abs=3)
    assert result.honest


def with_right_scaled(made, factor):
    return [replace(t, right=replace(t.right, undistorted=t.right.undistorted * factor)) for t in made]


def test_a_lens_that_does_not_fit_widens_the_covariances_and_is_named():
    made = stream(drive, 20, **STREET)
    exact, usual, bad = (run(with_right_scaled(made, 1 + px / FOCAL), drive) for px in (0, 1, 8))
    assert usual.poses[-1].twist_covariance[0, 0] > 10 * exact.poses[-1].twist_covariance[0, 0]
    assert bad.sigmas[-1] > 1.3 * usual.sigmas[-1]
    assert (usual.reasons[-1], bad.reasons[-1]) == ("", Reason.MISFIT.value)
    assert bad.honest


def test_a_good_calibration_is_not_spoilt_by_a_misfit_that_mimics_a_yaw():
    random = np.random.default_rng(0)
    made = stream(drive, 30, **STREET, faults=Faults(lambda _: (0, 0.01, 0)))
    for tracks in made:
        tracks.right.undistorted[:, 1] += random.normal(0, 0.3 / FOCAL, len(tracks))
    assert 0 < run(made, drive).odometry.calibration.stereo[0].degrees[1] < 0.009


def test_after_a_jolt_a_misfit_does_not_pass_for_the_twist():
    def jolted(seconds):
        return drive(seconds) @ rigid(np.array([0, 0.25 * (seconds > 1.05), 0]), np.zeros(3))

    made = stream(jolted, 13, **STREET, count=50, faults=Faults(right_late=0.002))
    for tracks in made[10:]:
        tracks.right.undistorted[:, 0] += 3 / FOCAL * tracks.undistorted[:, 1]
    expected = run(made, jolted).odometry.motion_to(1_300_000_000)
    assert np.linalg.norm(rotation_vector(expected[:3, :3])) < 0.1


def test_a_wrong_baseline_stays_within_the_covariance():
    rig = rigid(np.zeros(3), np.array([1.015 * STREET["baseline"], 0, 0]))
    result = run([replace(t, left_from_right=rig) for t in stream(drive, 30, **STREET)], drive)
    assert result.errors[-1] > 0.4
    assert result.honest
    assert result.sigmas[-1] < 0.03 * 33


def test_a_scene_too_far_for_the_baseline_is_named():
    result = run(stream(walk, 4, depths=(300, 900), noise=0.05), walk)
    assert (result.states[-1], result.reasons[-1]) == ("lost", Reason.TOO_FAR.value)


def test_the_corrected_rig_is_the_true_one():
    faults = Faults(lambda _: (0.2, -0.3, 0.1), imu_degrees=(3, -2, 1), imu_late=0.03)
    measured = run(stream(shaky, 30, imu=True, faults=faults), shaky).odometry.calibration
    given = Rig.of(hazards.CAMERAS)
    left, right = measured.applied_to(given).cameras
    assert np.allclose(
        inverse(given.cameras[1].pose) @ right.pose,
        rigid(np.radians([0.2, -0.3, 0.1]), np.zeros(3)),
        atol=5e-4,
    )
    turned = left.imu.camera_from_imu[:3, :3] @ hazards.IMU.camera_from_imu[:3, :3].T
    assert np.allclose(turned, rigid(np.radians([3, -2, 1]), np.zeros(3))[:3, :3], atol=5e-3)
    assert left.imu.time_offset == pytest.approx(0.03, abs=2e-3)


def test_the_tracker_gets_its_depths_back_from_a_pitched_camera(base):
    left, right = RIGS["rectified"]
    pitched = replace(right, pose=right.pose @ rigid(np.radians([0.7, 0, 0]), np.zeros(3)))
    with FrontEnd([left, pitched], share=base) as chain:
        results = [chain.update([shot(n)[0], shot(n, side=1)[0]], n / 10) for n in range(4)]
    first, last = (np.mean(results[n].tracks[0].has_depth) for n in (0, -1))
    assert first < 0.2 < 0.6 < last
    assert all(result.pose for result in results)
