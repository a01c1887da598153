"""The calibration that the odometry has measured: as diagnostics, and as a file."""

from dataclasses import replace

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.io.calibration.writer import write_calibration
from featmatch_ros.odometry.calibration import MeasuredCalibration
from featmatch_ros.ros.base.stored_cameras import PLACEHOLDER
from featmatch_ros.ros.odometry.heads import Head, Heads
from featmatch_ros.ros.odometry.imu_source import ImuSource


def calibration_values(measured: MeasuredCalibration, heads: Heads) -> dict[str, str]:
    """The corrections in degrees and milliseconds, by their keys in the diagnostics."""
    is_rig = len(heads.all) > 1
    values = {
        f"{head.name}/stereo_correction" if is_rig else "stereo_correction": str(correction)
        for head, correction in zip(heads.all, measured.stereo, strict=True)
        if correction
    }
    if measured.imu and heads.body:
        axes = f", about the axes of {heads.body.name}" if is_rig else ""
        values["imu_correction"] = f"{measured.imu}{axes}"
    return values


def _cameras_in_body(head: Head, imu: ImuSource) -> list[Camera]:
    """The head as the odometry has used it."""
    name = head.name or "the camera"
    if head.body_from_camera is None or head.tracks is None:
        raise InputError(f"no frame of {name} has been used yet")
    poses = [head.body_from_camera]
    if head.tracks.left_from_right is not None:
        poses.append(head.body_from_camera @ head.tracks.left_from_right)
    if len(head.cameras) < len(poses):
        raise InputError(f"the intrinsics of {name} are unknown: tracks lack them, so set calibration")
    return [
        replace(camera, pose=pose, imu=imu.seen_from(pose))
        for camera, pose in zip(head.cameras, poses, strict=False)
    ]


def corrected_rigs(path: str, measured: MeasuredCalibration, heads: Heads, imu: ImuSource) -> dict[str, Rig]:
    """What each file is to hold: the whole rig, or a head if `path` has a place for its name."""
    order = sorted(heads.all, key=lambda head: head is not heads.body)  # the IMU's is about the body's axes
    given = Rig.of_heads(_cameras_in_body(head, imu) for head in order)
    rig = measured._replace(stereo=tuple(measured.stereo[head.number] for head in order)).applied_to(given)
    cameras = [[*filter(None, rig.cameras_of(rig.heads[order.index(head)]))] for head in heads.all]
    if PLACEHOLDER in path:
        return {
            path.replace(PLACEHOLDER, head.name): _from_first([own])
            for head, own in zip(heads.all, cameras, strict=True)
        }
    whole = _from_first(cameras)
    if len(cameras) > 1 and Rig.of(whole.cameras).heads != whole.heads:
        raise InputError(
            f"in one file these cameras would pass for other pairs: put {PLACEHOLDER} in its name"
        )
    return {path: whole}


def _from_first(heads: list[list[Camera]]) -> Rig:
    first_from_body = inverse(heads[0][0].pose)
    return Rig.of_heads([replace(each, pose=first_from_body @ each.pose) for each in head] for head in heads)


def save_rigs(rigs: dict[str, Rig]) -> str:
    """Write the files, and give their names."""
    for path, rig in rigs.items():
        write_calibration(path, rig)
    return ", ".join(rigs)
