from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Features, Matches
from featmatch_ros.tracking.stereo_check import FROZEN, SAME, SWAPPED, StereoCheck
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

    def problem(matches, cameras):
        check = StereoCheck()
        check.watch(IMAGES[0], IMAGES[1])
        return check.problem(matches, NO_DEPTHS, cameras)

    assert problem(matches_between(left, right), (left, right)) == ""
    assert problem(matches_between(right, left), (left, right)) == SWAPPED
    assert problem(matches_between(left, right), (left, inverted)) == SWAPPED


def test_the_right_camera_is_frozen_from_when_only_the_left_changes_until_it_changes_itself():
    cameras = RIGS["rectified"]
    check = StereoCheck()
    problems = []
    for left, right in [(0, 1), (0, 1), (2, 1), (2, 1), (2, 3), (0, 0)]:
        check.watch(IMAGES[left], IMAGES[right])
        problems.append(check.problem(matches_between(*cameras), NO_DEPTHS, cameras))
    assert problems == ["", "", FROZEN, FROZEN, "", SAME]
