"""The odometry behind a model of the cameras that is wrong in a way that it cannot measure."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Odometry, Reason
from featmatch_ros.geometry.se3 import rigid
from support.synthetic import Thing, parked, run, stream, walk

MISFITS = {Reason.MISFIT.value, Reason.NO_FIT.value}


def squares(points):
    return np.square(points).sum(1)


def with_lens(tracks, lens):
    right = replace(tracks.right, undistorted=lens(tracks.right.undistorted))
    return replace(tracks, undistorted=lens(tracks.undistorted), right=right)


def with_depths(tracks, depths):
    return replace(tracks, left_from_right=None, has_right=tracks.has_right & False, depths=depths)


FAULTS = {
    "ranges": lambda t: with_depths(t, t.depths * np.sqrt(1 + squares(t.undistorted))),
    "disparities": lambda t: with_depths(t, 16 / t.depths),
    "distortion": lambda t: with_lens(t, lambda p: p / (1 + 0.2 * squares(p)[:, None])),
    "another aspect": lambda t: with_lens(t, lambda p: p * (1.33, 1)),
    "another centre": lambda t: with_lens(t, lambda p: np.add(p, (0.4, 0.3))),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_model_is_named_and_gives_no_tight_pose(fault, seed):
    result = run(map(FAULTS[fault], stream(walk, 15, noise=0.05, seed=seed)), walk)
    assert MISFITS & set(result.reasons[:8])
    assert not (result.errors[5:] > 3 * result.sigmas[5:]).any()


def test_an_imu_does_not_hide_a_wrong_lens_in_slow_motion():
    def slowly(seconds):
        return walk(0.3 * seconds)

    runs = (
        run(map(FAULTS["distortion"], stream(slowly, 30, noise=0.05, seed=seed, imu=True)), slowly)
        for seed in range(4)
    )
    assert sum(result.reasons[-1] in MISFITS for result in runs) >= 2


def test_far_from_any_fit_there_is_no_pose():
    result = run(map(FAULTS["disparities"], stream(walk, 10)), walk)
    assert (result.states[-1], result.reasons[-1]) == ("lost", Reason.NO_FIT.value)


def test_a_new_calibration_is_judged_anew():
    made = stream(walk, 14)
    mended = [replace(with_depths(t, t.depths), focal_length=501.0) for t in made[8:]]
    result = run([*map(FAULTS["disparities"], made[:8]), *mended], walk)
    assert result.reasons[7] == Reason.NO_FIT.value
    assert result.states[-3:] == ["tracking"] * 3


def test_a_head_that_fits_is_enough_for_a_pose():
    rear = rigid(np.array([0, np.pi, 0]), np.zeros(3))
    odometry = Odometry()
    odometry.mount([np.eye(4), rear])
    heads = stream(walk, 10), map(FAULTS["disparities"], stream(lambda seconds: walk(seconds) @ rear, 10))
    assert all(odometry.update(each) for each in zip(*heads, strict=True))


@pytest.mark.parametrize("noise", [0.05, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_noise_alone_is_no_misfit(seed, noise):
    result = run(stream(walk, 20, noise=noise, seed=seed), walk)
    assert not any(result.reasons)
    assert result.sigmas[-1] < 0.06


@pytest.mark.parametrize("seed", range(3))
def test_nor_is_the_noise_of_the_depths_on_a_flat_wall(seed):
    def sideways(seconds):
        return rigid(np.zeros(3), np.array([0.5 * seconds, 0, 0]))

    wall = Thing(parked, (-0.7, -0.5, 1.2, 0.5), 3, 150)
    assert not any(run(stream(sideways, 20, things=[wall], count=0, seed=seed), sideways).reasons)
