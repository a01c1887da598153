"""The odometry when landmarks come back after a gap, on exact tracks."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros.geometry.se3 import inverse, rigid
from support.synthetic import FOCAL, parked, run, stream, walk


def seen_from(tracks, pose, seconds):
    """The same points from another pose, with their depths."""
    points = np.c_[tracks.undistorted, np.ones(len(tracks))] * tracks.depths[:, None]
    moved = points @ inverse(pose)[:3, :3].T + inverse(pose)[:3, 3]
    noise = np.random.default_rng(0).normal(0, 0.1 / FOCAL, (len(tracks), 2))
    plane = np.where(moved[:, 2:] > 0.3, moved[:, :2] / moved[:, 2:] + noise, np.nan)
    none = np.zeros(len(tracks), bool)
    return replace(
        tracks, undistorted=plane, has_right=none, depths=moved[:, 2], stamp_ns=round(seconds * 1e9)
    )


@pytest.mark.parametrize(("yaw", "roll"), [(1.5, 0), (-1.4, 2.0), (2.6, 0), (0.3, 3.0), (-2.0, -1.0)])
def test_a_few_landmarks_locate_the_camera_from_wherever_it_has_got_to(yaw, roll):
    made = stream(parked, 3, depths=(3, 4), count=20, noise=0.02)
    centre = rigid(np.zeros(3), np.array([0, 0, 3.5]))
    away = rigid(np.array([0, 0, roll]), np.array([0, 0, -6.0]))
    there = centre @ rigid(np.array([0, yaw, 0]), np.zeros(3)) @ away
    pose = run([*made, seen_from(made[-1], there, 10)], parked).poses[-1]
    assert not pose.restarted
    assert np.abs(pose.transform - there).max() < 0.1


def test_landmarks_that_were_hidden_for_some_keyframes_locate_the_camera_again():
    made = stream(walk, 8)
    halves = [(t.ids % 2 == (k >= 6)) | (k < 3) for k, t in enumerate(made)]
    renamed = [
        replace(t, ids=np.where(kept, t.ids, t.ids + 1000 * k))
        for k, (t, kept) in enumerate(zip(made, halves, strict=True))
    ]
    result = run(renamed, walk)
    assert set(result.states) == {"tracking"}
    assert result.errors[-1] < 5e-3
