from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Features, Matches
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.tracking.config import StereoTuning
from featmatch_ros.tracking.state import Picture
from featmatch_ros.tracking.stereo_check import StereoCheck
from featmatch_ros.tracking.tracks import StereoFault
from support.rigs import RIGS

POINTS = np.random.default_rng(0).uniform([-1, -1, 2], [1, 1, 6], (50, 3))
IMAGES = np.random.default_rng(0).integers(0, 256, (4, 24, 32), np.uint8)
NO_DEPTHS = np.zeros(50)


def matches_between(*cameras):
    views = []
    for camera in cameras:
        local = (POINTS - camera.pose[:3, 3]) @ camera.pose[:3, :3]
        views.append(Features(320, 240, camera.project(local[:, :2] / local[:, 2:]), np.ones(50)))
    return Matches(*views, np.arange(50).repeat(2).reshape(-1, 2), np.ones(50), 1)


@pytest.mark.parametrize("rig", RIGS)
def test_swapped_images_and_inverted_extrinsics_are_named(rig):
    left, right = RIGS[rig]
    inverted = replace(right, pose=np.linalg.inv(right.pose))

    def fault(matches, cameras):
        check = StereoCheck(StereoTuning())
        check.watch(*map(Picture, IMAGES[:2]))
        return check.fault(matches, NO_DEPTHS, cameras, left_from_right(*cameras))

    assert fault(matches_between(left, right), (left, right)) is None
    assert fault(matches_between(right, left), (left, right)) is StereoFault.SWAPPED
    assert fault(matches_between(left, right), (left, inverted)) is StereoFault.SWAPPED


@pytest.mark.parametrize("degrees", [0.2, 0.4, 0.7])
def test_a_pitched_right_camera_is_not_called_swapped_though_the_inverted_extrinsics_would_fit(degrees):
    left, upright = (replace(camera, fx=700, fy=700) for camera in RIGS["rectified"])
    calibrated, true = (
        replace(upright, pose=upright.pose @ rigid(np.radians([pitch, -2, 0]), np.zeros(3)))
        for pitch in (degrees / 2, -degrees / 2)
    )
    check = StereoCheck(StereoTuning())
    check.watch(*map(Picture, IMAGES[:2]))
    assert check.fault(matches_between(left, true), NO_DEPTHS, (left, calibrated), calibrated.pose) is None


def test_the_right_camera_is_frozen_from_when_only_the_left_changes_until_it_changes_itself():
    cameras = RIGS["rectified"]
    check = StereoCheck(StereoTuning())
    faults = []
    for left, right in [(0, 1), (0, 1), (2, 1), (2, 1), (2, 3), (0, 0)]:
        check.watch(Picture(IMAGES[left]), Picture(IMAGES[right]))
        faults.append(check.fault(matches_between(*cameras), NO_DEPTHS, cameras, left_from_right(*cameras)))
    assert faults == [None, None, StereoFault.FROZEN, StereoFault.FROZEN, None, StereoFault.SAME]
