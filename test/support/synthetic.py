"""Stereo tracks made from exact geometry, without images or networks."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from featmatch_ros import ImuCalibration, Observations, Odometry, Tracks
from featmatch_ros.demo import scene
from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.se3 import difference, exp, inverse, rigid, rotation_matrix
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.imu import ImuBuffer, ImuSample

FOCAL = 500.0
HALF_VIEW = np.array([0.7, 0.5])
RATE = 10
IMU = ImuCalibration(rigid(np.array([1.2, -1.2, 1.2]), np.array([0.3, 0.2, -0.5])))
GYRO_BIAS = np.array([0.02, -0.05, 0.03])
ACCEL_BIAS = np.array([0.1, 0.05, -0.1])
ROOM = {"depths": (2, 8), "baseline": 0.12}
STREET = {"depths": (6, 80), "baseline": 0.5}
walk = scene.walk


def parked(_):
    return np.eye(4)


def drive(seconds):
    """A car that speeds up from 10 m/s through a bend."""
    return exp(np.array([0, 0, 10, 0, 0.1, 0]) * (seconds + 0.05 * seconds**2))


class Thing(NamedTuple):
    """A flat object that hides the scene behind it. At its own origin it faces the camera."""

    path: Callable[[float], np.ndarray]  # its pose in the world
    corners: tuple  # left, top, right, bottom, on the plane z = 1
    depth: float
    tracks: int


def _seen(points, pose):
    local = (points - pose[:3, 3]) @ pose[:3, :3]
    plane = local[:, :2] / local[:, 2:]
    return plane, local[:, 2], (local[:, 2] > 0.3) & (np.abs(plane) < HALF_VIEW).all(1)


def _observations(plane, velocities):
    return Observations(
        *(np.float32(each) for each in (plane * FOCAL, velocities * FOCAL, plane, velocities))
    )


class Faults(NamedTuple):
    """What the calibration does not say."""

    right_degrees: Callable[[float], tuple] = lambda _: (0, 0, 0)  # the right camera's rotation at a time
    right_late: float = 0.0  # seconds by which it exposes after the left
    imu_degrees: tuple = (0, 0, 0)
    imu_late: float = 0.0  # of its stamps
    readout: float = 0.0  # a rolling shutter's seconds for a unit of normalised y


def _imu_buffer(path, frames, random, faults):
    buffer = ImuBuffer()
    mounting = IMU.camera_from_imu.copy()
    mounting[:3, :3] = rotation_matrix(np.radians(faults.imu_degrees)) @ mounting[:3, :3]
    for seconds in np.arange(frames * 100 // RATE + 10) / 100:
        gyro, accel = scene.imu_reading(path, seconds - faults.imu_late, mounting)
        noise = random.normal(0, 10, (2, 3)) * [[IMU.gyro_noise], [IMU.accel_noise]]
        buffer.add(ImuSample.of(seconds, gyro + GYRO_BIAS + noise[0], accel + ACCEL_BIAS + noise[1]))
    return buffer


def _shift(plane, depths, seen_from_own):
    """How far points move in the image if the camera is elsewhere."""
    return _seen(rays(plane) * depths[:, None], inverse(seen_from_own))[0] - plane


def _distortions(plane, depths, path, seconds, rig, faults):
    """What the faults add to the left points and to the right ones."""
    rolled = plane[:, 1:] * _shift(plane, depths, inverse(path(seconds + faults.readout)) @ path(seconds))
    turned = rigid(np.radians(faults.right_degrees(seconds)), np.zeros(3))
    right = plane - rig[:2, 3] / depths[:, None]
    return rolled, _shift(
        right, depths, inverse(path(seconds + faults.right_late) @ rig @ turned) @ path(seconds) @ rig
    )


def stream(
    path,
    frames,
    depths=(2, 8),
    baseline=0.12,
    *,
    noise=0.1,
    things=(),
    dark=(),
    imu=False,
    count=100,
    seed=0,
    faults=None,
):
    """Tracks of a camera that follows `path`. `noise` is pixels, and no track outlives the `dark` frames."""
    random = np.random.default_rng(seed)
    buffer = _imu_buffer(path, frames, random, faults or Faults()) if imu else None
    rig = rigid(np.eye(3), [baseline, 0, 0])
    own = [
        rays(random.uniform(thing.corners[:2], thing.corners[2:], (thing.tracks, 2))) * thing.depth
        for thing in things
    ]
    next_id = sum(map(len, own))
    own_ids = np.arange(next_id)
    points, ids, last, made = np.zeros((0, 3)), np.zeros(0, int), {}, []
    for frame in range(frames):
        seconds = frame / RATE
        pose = path(seconds)
        missing = count - len(ids)
        fresh = rays(random.uniform(-HALF_VIEW, HALF_VIEW, (missing, 2)))
        fresh *= np.exp(random.uniform(*np.log(depths), (missing, 1)))
        points = np.vstack([points, fresh @ pose[:3, :3].T + pose[:3, 3]])
        ids = np.append(ids, next_id + np.arange(missing))
        next_id += missing

        plane, depth, visible = _seen(points, pose)
        views = [
            _seen(local, inverse(thing.path(seconds)) @ pose)
            for thing, local in zip(things, own, strict=True)
        ]
        for outline, _, _ in views:
            visible &= ~((plane > outline.min(0)) & (plane < outline.max(0))).all(1)
        plane, depth, shown = map(np.concatenate, zip(*views, (plane, depth, visible), strict=True))
        shown &= frame not in dark
        shown_ids = np.append(own_ids, ids)[shown]
        kept = shown[len(own_ids) :]
        points, ids = points[kept], ids[kept]

        in_left, in_right = (
            _distortions(plane[shown], depth[shown], path, seconds, rig, faults) if faults else (0, 0)
        )
        plane = plane[shown] + in_left + random.normal(0, noise / FOCAL, (len(shown_ids), 2))
        disparity = baseline / depth[shown] + random.normal(0, noise / FOCAL, len(shown_ids))
        before = [last.get(each, (point, -1)) for each, point in zip(shown_ids, plane, strict=True)]
        velocities = (plane - np.reshape([point for point, _ in before], (-1, 2))) * RATE
        ages = np.array([age + 1 for _, age in before], np.uint32)
        last = dict(zip(shown_ids, zip(plane, ages.tolist(), strict=True), strict=True))
        has_depth = disparity * FOCAL > 0.5
        tracks = Tracks(
            **vars(_observations(plane, velocities)),
            ids=shown_ids.astype(np.uint32),
            ages=ages,
            has_right=np.ones(len(plane), bool),
            right=_observations(plane - disparity[:, None] * (1, 0) + in_right, 0 * plane),
            has_depth=has_depth,
            depths=np.float32(has_depth * baseline / disparity),
            stamp_ns=nanoseconds(seconds),
            is_keyframe=False,
            reset_count=0,
            focal_length=FOCAL,
            left_from_right=rig,
            matches=None,
            imu=buffer.between(made[-1].stamp_ns, nanoseconds(seconds), IMU) if buffer and frame else None,
            imu_window=buffer.around(made[-1].stamp_ns, nanoseconds(seconds), IMU)
            if buffer and frame
            else None,
            is_repeat=bool(frame and len(velocities) and not velocities.any() and ages.any()),
        )
        made.append(tracks)
    return made


def frozen(made, frames):
    """Both cameras repeat the image before `frames`."""
    held = made[frames[0] - 1]
    still = replace(held, velocities=0 * held.velocities, ages=held.ages + 1, is_repeat=True)
    return [
        replace(still, stamp_ns=t.stamp_ns, imu=t.imu, imu_window=t.imu_window) if k in frames else t
        for k, t in enumerate(made)
    ]


def with_imu(tracks, change):
    """With other samples, by a function of them."""
    return replace(
        tracks, imu=tracks.imu and change(tracks.imu), imu_window=tracks.imu and change(tracks.imu_window)
    )


def without_right(tracks):
    return replace(tracks, has_right=tracks.has_right & False, has_depth=tracks.has_depth & False)


def one_camera(tracks):
    return replace(without_right(tracks), left_from_right=None)


class Run(NamedTuple):
    """An entry per frame. Errors and sigmas are the position's, in metres, and NaN while it is lost."""

    poses: list
    states: list
    reasons: list
    errors: np.ndarray
    sigmas: np.ndarray
    odometry: Odometry

    @property
    def honest(self):
        return not (self.errors > 3 * self.sigmas).any()


def run(made, path, wheels=None, odometry=None):
    """`wheels` is the path that the wheels report. A new odometry's errors count from its first pose."""
    start = 0 if odometry else None
    odometry = odometry or Odometry()
    rows = []
    for tracks in made:
        pose = odometry.update(tracks, wheels(tracks.stamp) if wheels else None)
        error = sigma = np.nan
        if pose:
            start = pose.stamp if start is None else start
            error = np.linalg.norm(difference(pose.transform, inverse(path(start)) @ path(pose.stamp))[:3])
            sigma = np.sqrt(np.trace(pose.covariance[:3, :3]))
        rows.append((pose, odometry.state, odometry.reason, error, sigma))
    poses, states, reasons, errors, sigmas = map(list, zip(*rows, strict=True))
    return Run(poses, states, reasons, np.array(errors), np.array(sigmas), odometry)
