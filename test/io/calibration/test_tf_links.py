from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Camera
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL, DepthSource, TfLinks

CAMERA = Camera(32, 24, 30, 30, 15.5, 11.5)
WIDE = replace(CAMERA, fx=15, fy=15)


def at(x=0.0, y=0.0, z=0.0):
    return rigid(np.eye(3), np.array([x, y, z]))


def tree(**poses):
    """The lookup among frames with these poses in one world."""

    def lookup(target, source):
        return np.linalg.inv(poses[target]) @ poses[source] if {target, source} <= poses.keys() else None

    return lookup


@pytest.mark.parametrize(
    ("frame", "others", "stated", "is_body"),
    [
        ("left", {"right": at(y=-0.1)}, False, True),
        ("left", {"right": at(y=-0.1)}, True, True),
        ("left", {"base_link": at()}, False, True),
        ("left", {"base_link": at()}, True, False),  # the user says that it looks up
        ("left", {"base_link": at(), "right": at(x=0.1)}, False, False),  # and here the pair does
        ("left", {"base_link": BODY_FROM_OPTICAL.T}, False, False),
        ("left", {"right": at(y=0.1)}, False, False),  # one camera under the other
        ("left", {}, False, False),
        ("left_optical", {"base_link": at(), "right_optical": at(y=-0.1)}, False, False),
    ],
)
def test_the_imus_mounting_allows_for_a_body_frame(caplog, frame, others, stated, is_body):
    links = TfLinks(tree(**{frame: at()}, imu=at(x=0.2), **others), frame, "", frame if stated else "")
    expected = BODY_FROM_OPTICAL.T @ at(x=0.2) if is_body else at(x=0.2)
    assert links.imu_mounting("imu").camera_from_imu == pytest.approx(expected)
    assert ("body frame" in caplog.text) == is_body


def test_a_stated_optical_frame_is_joined_to_the_right_images_body_frame():
    lookup = tree(a=at(), a_optical=BODY_FROM_OPTICAL, b=at(y=-0.1))
    right = TfLinks(lookup, "a", "b", "a_optical").right_camera(CAMERA, CAMERA, is_from_info=True)
    assert right.pose == pytest.approx(at(x=0.1))


@pytest.mark.parametrize(("frame", "axes"), [("tof", np.eye(4)), ("tof_optical", BODY_FROM_OPTICAL)])
def test_depth_is_registered_to_a_camera_that_names_a_body_frame(frame, axes):
    links = TfLinks(tree(base_link=at(), camera=at(), **{frame: at(x=0.1) @ axes}), "camera")
    registration = links.depth_registration(CAMERA, CAMERA, DepthSource("/tof/image", frame, WIDE))
    assert registration(np.full((24, 32), 2.0), (24, 32)) == pytest.approx(2.1)


@pytest.mark.parametrize(
    ("topic", "frame", "own", "published", "is_moved"),
    [
        ("/aligned_depth/image", "ir", WIDE, CAMERA, False),  # the driver left the depth camera's labels
        ("/aligned_depth/image", "ir", replace(WIDE, width=64, height=48), CAMERA, False),
        ("/depth/image", "ir", CAMERA, CAMERA, True),
        ("/depth/image", "camera", WIDE, CAMERA, True),
        ("/depth/image", "camera", WIDE, WIDE, False),  # it is the user's calibration that differs
        ("/depth/image", "camera", WIDE, None, False),
    ],
)
def test_depth_that_a_driver_has_aligned_is_not_moved_again(topic, frame, own, published, is_moved):
    links = TfLinks(tree(camera=at(), ir=at(x=0.2)), "camera")
    registration = links.depth_registration(CAMERA, published, DepthSource(topic, frame, own))
    depth = np.tile(np.linspace(1, 2, 32), (24, 1))
    assert np.array_equal(registration(depth, depth.shape) if registration else depth, depth) != is_moved
