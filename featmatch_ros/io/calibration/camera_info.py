"""`Camera` <-> the fields of sensor_msgs/CameraInfo."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera, left_from_right
from featmatch_ros.frontend.estimation.se3 import rigid


def from_matrices(size: Sequence[int], k: Any, model: str, d: Any, r: Any, p: Any, rectified: bool) -> Camera:
    """K and D describe the raw image, P the rectified one. A rig's shared frame is the rectified left."""
    k, r, p = np.reshape(k, (3, 3)), np.reshape(r, (3, 3)), np.reshape(p, (3, 4))
    projects = p[0, 0] > 0 and p[1, 1] > 0 and p[2, 2] > 0
    position = -np.linalg.solve(p[:, :3], p[:, 3]) if projects else np.zeros(3)
    if projects and (rectified or not k.any()):
        k, model, d, r = p, "plumb_bob", (), np.eye(3)
    pose = rigid(r if r.any() else np.eye(3), position)
    fx, fy, cx, cy = map(float, (k[0, 0], k[1, 1], k[0, 2], k[1, 2]))
    return Camera(int(size[0]), int(size[1]), fx, fy, cx, cy, model, tuple(d), pose)


def is_rectified_topic(topic: str) -> bool:
    """image_proc and most drivers say so in the name: image_rect, image_rect_color, rect/image."""
    return any(word in ("rect", "rectified") for word in topic.replace("/", "_").split("_"))


def from_camera_info(info: Any, rectified: bool) -> Camera:
    """Takes ROS 1's message too. Binning and the region of interest are applied."""
    k, d, r, p = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdrp")
    try:
        camera = from_matrices((info.width, info.height), k, info.distortion_model, d, r, p, rectified)
    except np.linalg.LinAlgError as error:
        raise InputError("the projection matrix P is singular") from error
    roi, across, down = info.roi, max(1, info.binning_x), max(1, info.binning_y)
    return replace(
        camera,
        width=(roi.width or camera.width) // across,
        height=(roi.height or camera.height) // down,
        fx=camera.fx / across,
        fy=camera.fy / down,
        cx=(camera.cx - roi.x_offset + 0.5) / across - 0.5 if across > 1 else camera.cx - roi.x_offset,
        cy=(camera.cy - roi.y_offset + 0.5) / down - 0.5 if down > 1 else camera.cy - roi.y_offset,
    )


def info_fields(cameras: Sequence[Camera]) -> list[dict[str, Any]]:
    """CameraInfo's fields for one camera, or for a stereo pair with the rotations that rectify it."""
    turns, baseline = [np.eye(3)], 0.0
    if len(cameras) == 2:
        transform = left_from_right(*cameras)
        baseline = float(np.linalg.norm(transform[:3, 3]))
        x = transform[:3, 3] / baseline
        y = np.cross((0, 0, 1), x) if abs(x[2]) < 0.99 else np.cross(x, (1, 0, 0))
        y /= np.linalg.norm(y)
        turn = np.array([x, y, np.cross(x, y)])
        turns = [turn, turn @ transform[:3, :3]]
    left = cameras[0]
    return [
        {
            "width": camera.width,
            "height": camera.height,
            "distortion_model": camera.model,
            "d": np.array(camera.distortion),
            "k": camera.matrix.ravel(),
            "r": turn.ravel(),
            "p": np.column_stack([left.matrix, (-left.fx * baseline * side, 0, 0)]).ravel(),
        }
        for side, (camera, turn) in enumerate(zip(cameras, turns, strict=True))
    ]
