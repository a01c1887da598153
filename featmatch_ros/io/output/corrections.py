"""The calibration that the odometry has measured, as summary.json keeps it: a correction for each sensor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from featmatch_ros.geometry.rig import Rig
from featmatch_ros.odometry.calibration import Correction, MeasuredCalibration

SIGNIFICANT = 3.0  # sigmas


def by_sensor(measured: MeasuredCalibration, rig: Rig) -> dict[str, Correction]:
    """Each right camera's under a name such as `cam1`, and the IMU's under `imu`."""
    named = {f"cam{head.right}": each for head, each in zip(rig.heads, measured.stereo, strict=True) if each}
    return named | ({"imu": measured.imu} if measured.imu else {})


def is_significant(correction: Correction) -> bool:
    """Whether an angle or the time is further from the given calibration than its uncertainty explains."""
    is_turned = (np.abs(correction.degrees) > SIGNIFICANT * correction.degrees_sigma).any()
    return bool(is_turned or abs(correction.milliseconds) > SIGNIFICANT * correction.milliseconds_sigma)


def as_entry(correction: Correction) -> dict[str, Any]:
    """Its fields, for JSON."""
    return {name: np.round(value, 6).tolist() for name, value in correction._asdict().items()}


def from_entry(entry: Mapping[str, Any]) -> Correction:
    """The reverse. A damaged entry raises KeyError, TypeError, ValueError or OverflowError."""
    angles, sigmas = (np.array(entry[name], float).reshape(3) for name in ("degrees", "degrees_sigma"))
    correction = Correction(angles, sigmas, float(entry["milliseconds"]), float(entry["milliseconds_sigma"]))
    if not np.isfinite(np.hstack(correction)).all():
        raise ValueError("a number is missing")
    return correction
