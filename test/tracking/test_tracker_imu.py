from dataclasses import is_dataclass, replace

import numpy as np
import pytest

from featmatch_ros import ImuCalibration, Odometry, Tracker
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.tracking.spacing import inside
from support.rigs import PINHOLE, PINHOLE_RIGHT, drift, image, shot
from support.tracking import distances

MOUNTING = rigid(np.array([1.2, -1.2, 1.2]), np.zeros(3))
MOUNTED = replace(PINHOLE, imu=ImuCalibration(MOUNTING))


def feed(tracker, path, seconds, change=lambda gyro: gyro, mounting=MOUNTING):
    for stamp in np.arange(-1, 200 * seconds + 2) / 200:
        gyro, accel = scene.imu_reading(path, stamp, mounting)
        tracker.add_imu(1 + stamp, change(gyro), accel)


@pytest.mark.parametrize("degrees", [90, -140])
@pytest.mark.parametrize("camera", [MOUNTED, PINHOLE], ids=["mounted", "along the camera's axes"])
def test_most_tracks_survive_a_large_roll_between_two_frames(base, degrees, camera):
    def path(seconds):
        return scene.walk(seconds) @ rigid(np.radians([0, 0, 10 * degrees * seconds]), np.zeros(3))

    tracker = Tracker(camera, share=base)
    feed(tracker, path, 0.1, mounting=MOUNTING if camera.imu else np.eye(4))
    first, second = (tracker.update(scene.render(PINHOLE, path(t))[0], 1 + t) for t in (0, 0.1))
    truth = scene.transfer(first.points, PINHOLE, path(0), path(0.1))
    _, before, after = np.intersect1d(first.ids, second.ids, return_indices=True)
    assert (distances(truth[before], second.points[after]) < 1).sum() > 0.8 * inside(truth, (320, 240)).sum()
    assert first.imu is None
    assert (second.imu.start_ns, second.imu.duration) == (10**9, pytest.approx(0.1))


def test_tracks_go_on_until_an_imu_in_degrees_is_converted(base):
    def lasting(tracker):
        first, *_, last = (tracker.update(image(n), 1 + n / 10) for n in range(9))
        assert (last.imu is None) == (tracker.camera is PINHOLE)
        return (drift(first, last, (0, 8)) < 2).sum()

    tracker = Tracker(MOUNTED, share=base)
    feed(tracker, scene.walk, 0.8, np.degrees)
    assert lasting(tracker) >= lasting(Tracker(PINHOLE, share=base)) - 1 > 75
    assert tracker.imu_problem == ""


def scribble(result):
    """Overwrite every array that a result lets its caller change."""
    for value in vars(result).values():
        if isinstance(value, np.ndarray) and value.flags.writeable:
            value[...] = 7
        elif is_dataclass(value):
            scribble(value)


def test_a_caller_may_edit_every_result(base):
    def run(edit):
        tracker = Tracker(MOUNTED, PINHOLE_RIGHT, share=base)
        odometry = Odometry()
        feed(tracker, scene.walk, 0.5)
        for n in range(5):
            tracks = tracker.update(image(n), 1 + n / 10, shot(n, side=1)[0])
            pose = odometry.update(tracks)
            last = [tracker.gyro_bias.tolist(), tracks.points.tolist(), pose.transform.tolist()]
            edit(tracks)
            edit(pose)
        return last

    untouched = run(lambda _: None)
    assert any(untouched[0])
    assert run(scribble) == untouched
