"""Completes a recording's rig from its TF: the stereo baseline, the depth camera and the IMU's mounting."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import MIN_BASELINE, Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.depth import DepthRegistration, coincide, is_registered
from featmatch_ros.io.recordings.bags import topic_names
from featmatch_ros.io.recordings.streams import ImuStream, Stream

log = logging.getLogger(__name__)

MAX_IMU_DELAY_NS = 10**9  # after the first image, for an IMU whose times count from that

OPTICAL_FROM_BODY = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])

Lookup = Callable[[str, str], np.ndarray | None]  # (target, source) -> target_from_source, if known


def no_transforms(target: str, source: str) -> None:
    """The `Lookup` of a recording without TF."""


def between_optical_frames(left_from_right: np.ndarray, left_frame: str) -> np.ndarray:
    """Simulators stamp images with a body frame, in which the right camera lies along -y and not +x."""
    x, y, z = left_from_right[:3, 3]
    if "optical" in left_frame or -y <= max(abs(x), abs(z)):
        return left_from_right
    log.warning(
        "the right camera lies along -y of '%s', so that is taken as a body frame, x forward", left_frame
    )
    return np.asarray(OPTICAL_FROM_BODY @ left_from_right @ OPTICAL_FROM_BODY.T)


def complete_baseline(left: Stream, right: Stream, lookup: Lookup) -> None:
    """Place the right camera by TF, where the calibration puts both cameras in one place."""
    if not (left.camera and right.camera):
        return
    if np.linalg.norm(left.camera.pose[:3, 3] - right.camera.pose[:3, 3]) >= MIN_BASELINE:
        return
    # Some drivers stamp both images with the left camera's frame.
    for frame_id in (right.frame_id, *topic_names.right_of(left.frame_id)):
        left_from_right = lookup(left.frame_id, frame_id)
        if left_from_right is None or np.linalg.norm(left_from_right[:3, 3]) < MIN_BASELINE:
            continue
        baseline = np.linalg.norm(left_from_right[:3, 3])
        log.info("the calibration has no baseline; using TF's %.4g m to %s", baseline, frame_id)
        pose = left.camera.pose @ between_optical_frames(left_from_right, left.frame_id)
        right.camera = replace(right.camera, pose=pose)
        return


def depth_registration(
    left: Stream, depth: Stream, recorded_camera: Camera | None, lookup: Lookup
) -> DepthRegistration | None:
    """What moves the depth into the left camera; None if it is there already.

    `recorded_camera` is the left camera as the recording has it. A driver registers depth to that
    one, whatever calibration the user gives.
    """
    same_frame = left.frame_id == depth.frame_id
    camera_from_depth = np.eye(4) if same_frame and left.frame_id else lookup(left.frame_id, depth.frame_id)
    says_registered = topic_names.is_registered_depth(depth.name)
    if not (depth.camera and left.camera):
        if left.camera and not (same_frame or coincide(camera_from_depth) or says_registered):
            log.warning(
                "%s is in the frame '%s', not '%s', and has no camera_info to be registered by. "
                "Unless it is aligned to the image, its depths are wrong",
                depth.name,
                depth.frame_id,
                left.frame_id,
            )
        return None
    same_size = (depth.camera.width, depth.camera.height) == (left.camera.width, left.camera.height)
    if same_frame and same_size and (says_registered or not recorded_camera):
        return None
    if is_registered(depth.camera, recorded_camera or left.camera, camera_from_depth):
        return None
    if camera_from_depth is None:
        raise InputError(
            f"{depth.name} is not registered to {left.name}: its focal length, centre or size differs "
            f"(f is {depth.camera.focal_length:.1f} against {left.camera.focal_length:.1f}), "
            "and no TF links the two cameras. "
            "Use depth that is aligned to the image, or record /tf_static"
        )
    log.info("%s is not registered to %s; registering it", depth.name, left.name)
    return DepthRegistration(depth.camera, left.camera, camera_from_depth)


def _check_shared_start(left: Stream, imu: ImuStream) -> None:
    """Images without times of their own are stamped from 0, so the IMU's clock must start there too."""
    if not left.has_rate:
        raise InputError(
            "the images have no times to find its samples by. Put a times.txt beside them, or give --fps "
            "if the IMU's times count from the first image"
        )
    first = next(imu.samples(), None)
    if first and first.stamp_ns > MAX_IMU_DELAY_NS:
        raise InputError(
            f"--fps stamps the images from 0 s, but its samples start at {first.stamp_ns / 1e9:.3f} s. "
            "Give the images' own times in place of --fps"
        )


def imu_mounting(left: Stream, imu: ImuStream, lookup: Lookup) -> ImuCalibration:
    """From the camera's calibration, else from TF. The error says why there is none."""
    if not left.timed:
        _check_shared_start(left, imu)
    if left.camera is None:
        raise InputError("the camera has no calibration. Give it with --calibration")
    if left.camera.imu:
        return left.camera.imu
    camera_from_imu = lookup(left.frame_id, imu.frame_id)
    if camera_from_imu is not None:
        return ImuCalibration(camera_from_imu)
    problem = "its mounting is not in the calibration"
    if imu.frame_id:
        problem += f", and no TF links '{imu.frame_id}' to '{left.frame_id}'"
    raise InputError(f"{problem}. Give a --calibration that has it, such as Kalibr's camchain-imucam.yaml")
