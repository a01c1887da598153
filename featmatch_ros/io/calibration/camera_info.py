"""`Camera` <-> the fields of sensor_msgs/CameraInfo."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera, left_from_right, model_named
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.checks import check_lens, is_for_another_size, is_placeholder

log = logging.getLogger(__name__)

RECTIFIED_WORDS = "rect", "rectified", "undist", "undistorted"


def from_matrices(
    size: Sequence[float],
    k: ArrayLike,
    model: str,
    d: Sequence[float],
    r: ArrayLike,
    p: ArrayLike,
    rectified: bool,
) -> Camera:
    """K and D describe the raw image, P the rectified one. A rig's shared frame is the rectified left.

    R may be all zeros. Drivers also leave one of K and P at a placeholder, or scale only one with the image.
    """
    matrix = np.reshape(k, (3, 3))
    rotation = np.reshape(r, (3, 3))
    projection = np.reshape(p, (3, 4))
    width, height = int(size[0]), int(size[1])
    position = np.zeros(3)
    has_k, has_p = (not is_placeholder(each[0, 0], width) for each in (matrix, projection))
    if has_p and (projection.diagonal() > 0).all():
        try:
            position = -np.linalg.solve(projection[:, :3], projection[:, 3])
        except np.linalg.LinAlgError as error:
            raise InputError("the projection matrix P is singular") from error
        k_fits, p_fits = (
            not is_for_another_size(*intrinsics(each[:, :3])[2:], width, height)
            for each in (matrix, projection)
        )
        # Without distortion or a rotation, the raw image is the rectified one, and either matrix will do.
        are_alike = not any(d) and model_named(model) == "plumb_bob" and not rotation[np.eye(3) == 0].any()
        if not has_k or (p_fits if are_alike and k_fits != p_fits else rectified):
            matrix = projection[:, :3]
            model, d = "plumb_bob", ()
            rotation = np.eye(3)
    pose = rigid(rotation if rotation.any() else np.eye(3), position)
    return Camera(width, height, *intrinsics(matrix), model, tuple(d), pose)


def intrinsics(matrix: np.ndarray) -> tuple[float, float, float, float]:
    """fx, fy, cx and cy of a camera matrix [3, 3]."""
    if matrix[2, :2].any() and not matrix[:2, 2].any():
        matrix = matrix.T  # as MATLAB has it
    return float(matrix[0, 0]), float(matrix[1, 1]), float(matrix[0, 2]), float(matrix[1, 2])


def is_rectified_topic(topic: str) -> bool:
    """image_proc and most drivers say so in the name: image_rect, image_rect_color, rect/image."""
    return any(word in RECTIFIED_WORDS for word in re.split(r"[/_.]", topic.lower()))


def rectified_choice(topic: str, stated: bool | None) -> bool | None:
    """Whether a topic's images are rectified: as the user states, else as its name says, else None."""
    return True if stated is None and is_rectified_topic(topic) else stated


def _binned(camera: Camera, across: float, down: float) -> Camera:
    """The camera whose pixels are so many of this one's wide and high."""
    return replace(
        camera,
        width=int(camera.width / across),
        height=int(camera.height / down),
        fx=camera.fx / across,
        fy=camera.fy / down,
        cx=(camera.cx + 0.5) / across - 0.5 if across != 1 else camera.cx,
        cy=(camera.cy + 0.5) / down - 0.5 if down != 1 else camera.cy,
    )


def _off_centre(camera: Camera) -> float:
    return float(np.hypot(camera.cx - camera.width / 2, camera.cy - camera.height / 2))


def _full_sensor(camera: Camera, across: int, down: int, image_size: tuple[int, int] | None) -> Camera:
    """The message's size and K should be the unbinned sensor's, but some drivers have binned them."""
    if image_size == (camera.width, camera.height):
        log.warning("camera_info has binning %dx%d, but its size is already the image's", across, down)
        camera = replace(camera, width=camera.width * across, height=camera.height * down)
    unbinned = replace(_binned(camera, 1 / across, 1 / down), width=camera.width, height=camera.height)
    if _off_centre(unbinned) >= _off_centre(camera):
        return camera
    log.warning(
        "camera_info has binning %dx%d, but its principal point (%.1f, %.1f) is already that of the binned "
        "image. The binning is not applied a second time",
        across,
        down,
        camera.cx,
        camera.cy,
    )
    return unbinned


def _matrices(info: Any) -> list[Any]:
    """K, D, R and P, which ROS 1 spells in capitals."""
    return [getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdrp"]


def sensor_camera(info: Any, rectified: bool, image_size: tuple[int, int] | None = None) -> Camera:
    """The whole sensor's calibration, before binning and the region of interest."""
    k, d, r, p = _matrices(info)
    camera = from_matrices((info.width, info.height), k, info.distortion_model, d, r, p, rectified)
    across, down = max(1, info.binning_x), max(1, info.binning_y)
    return _full_sensor(camera, across, down, image_size) if across * down > 1 and camera.width else camera


def as_delivered(sensor: Camera, info: Any) -> Camera:
    """The sensor's calibration, with the message's region of interest and binning applied."""
    cropped = replace(
        sensor,
        width=info.roi.width or sensor.width,
        height=info.roi.height or sensor.height,
        cx=sensor.cx - info.roi.x_offset,
        cy=sensor.cy - info.roi.y_offset,
    )
    if cropped != sensor:
        cropped = cropped.labelled(is_cropped=True)
    return _binned(cropped, max(1, info.binning_x), max(1, info.binning_y))


def from_camera_info(info: Any, rectified: bool, image_size: tuple[int, int] | None = None) -> Camera:
    """Takes ROS 1's message too. Binning and the region of interest are applied.

    The images' width and height, if they are known, show whether the driver has binned the size.
    """
    sensor = sensor_camera(info, rectified, image_size)
    check_lens(sensor)
    return as_delivered(sensor, info)


def is_blank(info: Any) -> bool:
    """Whether the message only says that the driver has no calibration."""
    k, _, _, p = _matrices(info)
    return is_placeholder(k[0], 0) and is_placeholder(p[0], 0)


def content_of(info: Any) -> tuple[object, ...]:
    """All of a message but its header, in a form that can be compared."""
    region = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    matrices = (np.asarray(matrix, float).tobytes() for matrix in _matrices(info))
    return info.width, info.height, info.distortion_model, info.binning_x, info.binning_y, region, *matrices


def _rectifying_rotation(baseline: np.ndarray) -> np.ndarray:
    """Takes the left camera's axes to those whose x runs along the baseline [3]."""
    x = baseline / np.linalg.norm(baseline)
    y = np.cross((0, 0, 1), x) if abs(x[2]) < 0.99 else np.cross(x, (1, 0, 0))
    y /= np.linalg.norm(y)
    return np.array([x, y, np.cross(x, y)])


def info_fields(cameras: Sequence[Camera]) -> list[dict[str, Any]]:
    """CameraInfo's fields for one camera, or for a stereo pair with the rotations that rectify it."""
    rotations = [np.eye(3)]
    baseline = 0.0
    if len(cameras) == 2:
        transform = left_from_right(*cameras)
        baseline = float(np.linalg.norm(transform[:3, 3]))
        rectified_from_left = _rectifying_rotation(transform[:3, 3])
        rotations = [rectified_from_left, rectified_from_left @ transform[:3, :3]]
    left = cameras[0]
    return [
        {
            "width": camera.width,
            "height": camera.height,
            "distortion_model": camera.model,
            "d": np.array(camera.distortion),
            "k": camera.matrix.ravel(),
            "r": rotation.ravel(),
            "p": np.column_stack([left.pinhole_matrix, (-left.focal_length * baseline * side, 0, 0)]).ravel(),
        }
        for side, (camera, rotation) in enumerate(zip(cameras, rotations, strict=True))
    ]
