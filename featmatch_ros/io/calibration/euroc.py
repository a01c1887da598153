"""EuRoC's sensor.yaml: one camera, placed in a body frame by T_BS."""

from functools import partial
from pathlib import Path

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.calibration import kalibr
from featmatch_ros.io.calibration.fields import Fields
from featmatch_ros.io.calibration.rig import noise_figures, with_imu


def is_sensor(fields: Fields) -> bool:
    """OpenCV users also write `intrinsics`, for a whole matrix."""
    return "intrinsics" in fields and "camera_matrix" not in fields and len(fields.numbers("intrinsics")) != 9


def _imu(body_from_camera: np.ndarray, file: Path) -> ImuCalibration:
    """Unless the IMU's file says otherwise, it is the body frame."""
    fields = Fields.read(file) if file.is_file() else Fields({}, file)
    body_from_imu = fields.transform("T_BS") if "T_BS" in fields else np.eye(4)
    noise = noise_figures(fields, kalibr.NOISE_KEYS)
    return ImuCalibration(np.linalg.inv(body_from_camera) @ body_from_imu, **noise)


def read(fields: Fields, _rectified: bool | None) -> list[Camera]:
    """It has an IMU if the folder imu0 lies beside its own."""
    if "T_BS" not in fields:
        return [kalibr.read_camera(fields, np.eye(4))]
    camera = kalibr.read_camera(fields, fields.transform("T_BS"))
    # A data set may be put together from links, to its folders or to its files.
    for path in (fields.path.absolute(), fields.path.resolve()):
        if (folder := path.parent.parent / "imu0").is_dir():
            return with_imu([camera], fields, partial(_imu, camera.pose, folder / "sensor.yaml"))
    return [camera]
