"""The gyro beside exact tracks of the room, without the networks."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import ImuCalibration, ImuFault, Tracker
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid, rotation_vector
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.tracking.inertial import Inertial
from support.rigs import PINHOLE, image
from support.tracking import corners, tracked_frame

MOUNTING = rigid(np.array([1.2, -1.2, 1.2]), np.zeros(3))
FRAMES = 40


def lively(seconds):
    turn = 0.1 * np.sin(seconds * np.array([3.1, 4.3, 2.3]))
    return scene.walk(seconds) @ rigid(turn, np.zeros(3))


@functools.cache
def readings():
    """Stamps, and the true rates."""
    stamps = np.arange(-50, 10 * FRAMES + 50) / 200
    return stamps, np.array([scene.imu_reading(lively, stamp, MOUNTING)[0] for stamp in stamps])


@functools.cache
def tracks_into(index):
    points = corners(image(0), 100)
    earlier = scene.transfer(points, PINHOLE, lively(index / 20), lively((index - 1) / 20))
    earlier += np.random.default_rng(index).normal(0, 0.1, earlier.shape)
    tracks = tracked_frame(image(0), 0, points).tracks
    tracks.history[:, 1] = PINHOLE.undistort(earlier) * PINHOLE.fx
    return tracks._replace(velocities=20 * (points - earlier))


def run(stamps, rates, lead=0.3, time_offset=0.0):
    """The `Inertial` and its frames. Samples arrive `lead` seconds before the frame of their true time."""
    inertial, frames, arrivals = Inertial(), [None], readings()[0] - lead
    inertial.calibrate(replace(PINHOLE, imu=ImuCalibration(MOUNTING, time_offset)))
    added = 0
    for index in range(FRAMES):
        while added < len(stamps) and arrivals[added] <= index / 20:
            inertial.buffer.add(ImuSample.of(stamps[added], rates[added], (0, 0, 9.8)))
            added += 1
        frames.append(tracked_frame(image(0), index / 20))
        inertial.advance(*frames[-2:])
        inertial.note(tracks_into(index), frames[-1].stamp_ns)
        inertial.compare()
    return inertial, frames[1:]


@pytest.mark.parametrize(("time_offset", "per_radian"), [(0, 1), (0.12, 1), (0, np.degrees(1))])
def test_the_bias_is_learnt_and_the_attitude_is_true(time_offset, per_radian):
    stamps, rates = readings()
    bias = np.array([-0.003, 0.021, 0.079])
    inertial, frames = run(stamps + time_offset, per_radian * (rates + bias), time_offset=time_offset)
    assert inertial.problem == ""
    assert np.abs(inertial.bias - bias).max() < 0.005
    truth = np.linalg.inv(lively((FRAMES - 1) / 20)) @ lively((FRAMES - 6) / 20)
    error = rotation_between(frames[-6].attitude, frames[-1].attitude) @ truth[:3, :3].T
    assert np.degrees(np.linalg.norm(rotation_vector(error))) < 0.1


FAULTS = {
    "far too large": lambda stamps, rates: (stamps, 1000 * rates),
    "other axes": lambda stamps, rates: (stamps, rates[:, [1, 2, 0]]),
    "Check its mounting": lambda stamps, rates: (stamps, -rates),
    "nearly nothing": lambda stamps, rates: (stamps, 0 * rates),
    "0.20 s ahead of": lambda stamps, rates: (stamps + 0.2, rates),
    "0.20 s behind": lambda stamps, rates: (stamps - 0.2, rates),
    "another clock": lambda stamps, rates: (stamps + 1.7e9, rates),
    "silent": lambda stamps, rates: (stamps[:200], rates[:200]),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_wrong_imu_is_set_aside_with_its_cause(cause, caplog):
    inertial, frames = run(*FAULTS[cause](*readings()))
    assert cause in inertial.problem
    assert inertial.samples is None
    assert frames[-1].attitude is None
    assert 1 <= caplog.text.count("set aside") <= 3
    assert cause in caplog.text


def test_an_imu_that_returns_is_used_again_but_not_across_its_gap():
    stamps, rates = (np.delete(each, np.s_[100:260], 0) for each in readings())
    inertial, frames = run(stamps, rates, lead=1.0)
    assert inertial.problem == ""
    assert rotation_between(frames[-2].attitude, frames[-1].attitude) is not None
    assert rotation_between(frames[1].attitude, frames[-1].attitude) is None


def test_the_tracks_carry_an_accelerometers_fault_while_the_gyro_stays_in_use(base):
    tracker = Tracker(PINHOLE, share=base)
    for stamp in np.arange(10) / 100:
        tracker.add_imu(stamp, (0, 0, 0), (0, 0, 0.25))
    _, tracks = (tracker.update(image(0), stamp) for stamp in (0, 0.05))
    assert tracks.imu_health == (ImuFault.ACCEL_UNITS, 0.25)
    assert tracks.imu is not None
    assert tracker.imu_problem == ""
