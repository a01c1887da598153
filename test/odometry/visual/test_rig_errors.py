"""The odometry behind a stereo pair whose calibration is a little wrong."""

from dataclasses import replace

import numpy as np

from support.synthetic import FOCAL, STREET, drive, run, stream


def miscalibrated(across_px, along_px):
    made = []
    for tracks in stream(drive, 30, **STREET):
        right = tracks.right.undistorted + np.float32([along_px, across_px]) / FOCAL
        depths = STREET["baseline"] / (tracks.undistorted - right)[:, 0]
        made.append(replace(tracks, right=replace(tracks.right, undistorted=right), depths=depths))
    return run(made, drive)


def test_an_offset_of_the_disparities_is_learnt_on_the_way():
    # Left in, 0.3 px costs 1.5% of the 33 m.
    assert miscalibrated(0.2, 0.3).errors[-1] < 0.1


def test_the_covariances_widen_with_the_error_that_the_epipolar_lines_show():
    exact, usual, bad = (miscalibrated(px, 0) for px in (0, 0.15, 0.9))
    assert usual.poses[-1].twist_covariance[0, 0] > 10 * exact.poses[-1].twist_covariance[0, 0]
    assert bad.sigmas[-1] > 1.3 * usual.sigmas[-1]


def test_a_wrong_baseline_stays_within_the_covariance():
    result = run([replace(t, depths=1.015 * t.depths) for t in stream(drive, 30, **STREET)], drive)
    assert result.errors[-1] > 0.4
    assert result.honest
    assert result.sigmas[-1] < 0.03 * 33
