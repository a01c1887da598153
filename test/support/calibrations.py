"""One stereo rig, written in each calibration format."""

from dataclasses import astuple

import numpy as np

from featmatch_ros import Camera
from featmatch_ros.geometry.se3 import rigid

LEFT = Camera(320, 240, 200.0, 201.0, 160.0, 120.0, "plumb_bob", (-0.1, 0.01, 1e-05, 0.0))
RIGHT = Camera(
    320,
    240,
    202.0,
    203.0,
    158.0,
    121.0,
    "plumb_bob",
    (-0.1, 0.02, 0, 0),
    rigid(np.array([0, 0.02, 0.01]), (0.1, 0, 0)),
)
# The models that are no pinhole, each about 100 degrees wide.
WIDE = {
    "equidistant": Camera(320, 240, 180, 181, 161, 118, "equidistant", (0.02, 0.003, -0.001, 0)),
    "unified": Camera(320, 240, 500, 501, 161, 118, "unified", (1.7, -0.05, 0.19, -0.002, 0.001)),
    "extended_unified": Camera(320, 240, 180, 181, 161, 118, "extended_unified", (0.63, 1.04)),
    "double_sphere": Camera(320, 240, 150, 151, 161, 118, "double_sphere", (-0.17, 0.59)),
    "tilted": Camera(
        320, 240, 180, 181, 161, 118, "rational_polynomial", (-0.05, *[0.001] * 11, 0.02, -0.03)
    ),
}
# The IMU's pose in the left camera.
LEFT_FROM_IMU = rigid(np.array([0.1, -0.2, 1.5]), np.array([0.06, -0.02, 0.01]))

ROS_YAML = """image_width: 320
image_height: 240
camera_matrix: {rows: 3, cols: 3, data: [200, 0, 160, 0, 201, 120, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.1, 0.01, 1e-5, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [190, 0, 161, 0, 0, 190, 119, 0, 0, 0, 1, 0]}
"""
ROS_INI = """# a comment
[image]

width
320

height
240

[narrow]

camera matrix
200 0 160
0 201 120
0 0 1

distortion
-0.1 0.01 1e-05 0 0

rectification
1 0 0
0 1 0
0 0 1

projection
190 0 161 0
0 190 119 0
0 0 1 0
"""
KITTI = "P0: 200 0 160 0 0 200 120 0 0 0 1 0\nP1: 200 0 160 -24 0 200 120 0 0 0 1 0\n"


def _lens(camera, coefficients):
    return [
        "camera_model: pinhole",
        f"resolution: [{camera.width}, {camera.height}]",
        f"intrinsics: {[camera.fx, camera.fy, camera.cx, camera.cy]}",
        "distortion_model: radtan",
        f"{coefficients}: {list(camera.distortion[:4])}",
    ]


def euroc(camera):
    return "\n".join(
        [*_lens(camera, "distortion_coefficients"), f"T_BS: {{data: {camera.pose.ravel().tolist()}}}"]
    )


def kalibr(cameras=(LEFT, RIGHT)):
    entries = [[f"cam{index}:", *_lens(camera, "distortion_coeffs")] for index, camera in enumerate(cameras)]
    for entry, before, camera in zip(entries[1:], cameras, cameras[1:], strict=False):
        entry.append(f"T_cn_cnm1: {(np.linalg.inv(camera.pose) @ before.pose).tolist()}")
    return "\n".join("\n  ".join(entry) for entry in entries)


def opencv_matrix(values):
    """As OpenCV's FileStorage writes it in YAML, after the key."""
    rows, columns = np.atleast_2d(values).shape
    return (
        f"!!opencv-matrix\n   rows: {rows}\n   cols: {columns}\n   dt: d\n   data:{np.ravel(values).tolist()}"
    )


def assert_rig(cameras, imu=None):
    """They are LEFT and RIGHT. `imu` is its time offset and four noise figures, or None if there is none."""
    assert cameras == [LEFT, RIGHT][: len(cameras)]
    for camera, truth in zip(cameras, (LEFT, RIGHT), strict=False):
        assert np.allclose(np.linalg.inv(cameras[0].pose) @ camera.pose, truth.pose)
        assert (camera.imu is None) == (imu is None)
        if imu:
            assert np.allclose(truth.pose @ camera.imu.camera_from_imu, LEFT_FROM_IMU)
            assert np.allclose(astuple(camera.imu)[1:], imu)
