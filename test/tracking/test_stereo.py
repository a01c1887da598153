import cv2
import numpy as np
import pytest

from featmatch_ros.geometry.camera import left_from_right, rays
from featmatch_ros.tracking.backend import RightImage
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.state import Picture
from support.rigs import RIGS, image, shot
from support.tracking import corners, launches_into, matches_between, tracked_frame


def triangulated(arithmetic, rig, left, right, points, depths):
    """Which `points` the right camera sees and their depths, guided by matches that have these depths."""
    camera, other = RIGS[rig]
    transform = left_from_right(camera, other)
    in_right = (rays(camera.undistort(points)) * depths[:, None] - transform[:3, 3]) @ transform[:3, :3]
    matches = matches_between(points, other.project(in_right[:, :2] / in_right[:, 2:]))
    frame = tracked_frame(left, 0, points, camera)
    launches = launches_into(arithmetic, frame, RIGS[rig], right=RightImage(Picture(right), Guide(matches)))
    completed = launches.run(None, None).completed
    return completed.stereo.has_right, completed.tracks.depths


@pytest.mark.parametrize("rig", RIGS)
def test_depths_are_the_rooms(arithmetic, rig):
    left, depth = shot(0, rig)
    points = corners(left)
    truth = depth[points[:, 1].astype(int), points[:, 0].astype(int)]
    found, depths = triangulated(arithmetic, rig, left, shot(0, rig, 1)[0], points, truth)
    assert found.mean() > 0.8
    assert np.median(np.abs(depths[found] / truth[found] - 1)) < 0.02


def test_a_faint_thin_pole_does_not_get_the_depth_of_what_is_behind_it(arithmetic):
    random = np.random.default_rng(0)
    noises = (random.normal(128, contrast, (240, 320)) for contrast in (250, 100))
    wall, pole = (cv2.GaussianBlur(noise, (0, 0), 2.5).astype(np.uint8) for noise in noises)
    left, right = wall.copy(), np.roll(wall, -4, 1)
    for x in range(40, 300, 40):
        left[:, x - 5 : x + 6] = right[:, x - 12 : x - 1] = pole[:, x - 5 : x + 6]
    points = np.float32(np.mgrid[40:300:40, 20:230:15].reshape(2, -1).T)
    focal_baseline = RIGS["rectified"][0].fx * 0.12
    found, depths = triangulated(
        arithmetic, "rectified", left, right, points, np.full(len(points), focal_baseline / 7)
    )
    assert found.sum() > 30
    assert np.count_nonzero(np.abs(focal_baseline / depths[found] - 7) > 1.2) <= 1


def test_a_right_lens_that_shades_otherwise_shifts_no_depth(arithmetic):
    left = image(0)
    shading = np.linspace(0.9, 1.1, 320) * np.ones((240, 1))
    right = cv2.convertScaleAbs(np.roll(left, -7, 1) * shading * 0.9)
    points, focal_baseline = corners(left), RIGS["rectified"][0].fx * 0.12
    truth = np.full(len(points), focal_baseline / 7)
    found, depths = triangulated(arithmetic, "rectified", left, right, points, truth)
    assert np.percentile(np.abs(focal_baseline / depths[found] - 7), 90) < 0.05
