"""IMU samples in a table, as EuRoC's imu0/data.csv has them: a time, the gyro and the accelerometer."""

import logging
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.streams import ImuStream
from featmatch_ros.io.recordings.tables import TIME_NAME, Row, Table, mostly_rises, read_table
from featmatch_ros.io.recordings.time_units import LONGEST_IMU_PERIOD, NANOSECONDS, in_nanoseconds
from featmatch_ros.sensors.imu import ImuSample

log = logging.getLogger(__name__)

COLUMNS = "a time, three angular rates in rad/s and three accelerations in m/s^2"
NEAR_GRAVITY = 8.0, 12.0  # m/s^2
# How columns' names start, before the axis: w_RS_S_x, gyro_x, gx, field.angular_velocity.x.
GYRO_NAME = r"(^|\.)(w|g|omega|gyr|gyro|gyroscope|ang(ular)?[ _]?(vel|velocity|rate))"
ACCEL_NAME = r"(^|\.)(lin[ _]?|linear[ _]?)?(a|acc|accel|acceleration|accelerometer)"


def _feels_gravity(vectors: np.ndarray) -> bool:
    return bool(NEAR_GRAVITY[0] < np.median(np.linalg.norm(vectors, axis=1)) < NEAR_GRAVITY[1])


def _named_columns(table: Table) -> list[int] | None:
    """Those of the time, the gyro and the accelerometer, if the header names them all."""
    header_stamp = table.named(r"header\.stamp$")  # rostopic's first column is the time of arrival
    columns = [table.named(TIME_NAME) if header_stamp is None else header_stamp]
    for sensor in (GYRO_NAME, ACCEL_NAME):
        columns += [table.named(rf"{sensor}(_rs_s)?[ _.]?{axis}\b") for axis in "xyz"]
    found = [column for column in columns if column is not None]
    return found if len(found) == 7 else None


def _whole_rows(table: Table, columns: list[int]) -> Table:
    """Without readings that are NaN, and without the half line that a killed logger leaves."""
    width = max(max(columns) + 1, len(table.rows[0].fields))
    rows: list[Row] = []
    for row in table.rows:
        if len(row.fields) != width:
            if row is not table.rows[-1] or not rows:
                raise table.error(row, f"there should be {COLUMNS}")
        elif not any(row.fields[column].lower().lstrip("+-") in ("nan", "inf") for column in columns):
            rows.append(row)
    if not rows:
        raise InputError(f"every sample in {table.path} holds NaN")
    if len(rows) < len(table.rows):
        log.warning("%d line(s) of %s hold NaN or are cut short", len(table.rows) - len(rows), table.path)
    return table._replace(rows=rows)


def _in_order(readings: np.ndarray, table: Table) -> np.ndarray:
    """Readings [N, 6] from columns without names, gyro first. Gravity tells which three are which."""
    if _feels_gravity(readings[:, :3]) and not _feels_gravity(readings[:, 3:]):
        log.info("in %s the accelerometer's columns come before the gyro's", table.path)
        return np.roll(readings, 3, axis=1)
    width = len(table.rows[0].fields)
    if width > 7 and not _feels_gravity(readings[:, 3:]):
        raise InputError(f"{table.path} has {width} columns, and the first seven are not {COLUMNS}")
    return readings


def imu_file(path: Path) -> ImuStream:
    """A table, or a folder that has one as data.csv."""
    table = read_table(path / "data.csv" if path.is_dir() else path)
    if not table.rows:
        raise InputError(f"{table.path} holds no IMU samples. Each line should have {COLUMNS}")
    named = _named_columns(table)
    columns = named or list(range(7))
    table = _whole_rows(table, columns)
    times = table.column(columns[0])
    if not mostly_rises(times):
        table = table._replace(rows=table.rows[::-1])
        times.reverse()
    if not mostly_rises(times):
        raise InputError(
            f"column {columns[0] + 1} of {table.path} should hold rising times with all their digits, "
            f"but has {times[-1]} and then {times[-2]}"
        )
    readings = np.array([table.column(column) for column in columns[1:]], float).T
    if not named:
        readings = _in_order(readings, table)
    stamps = in_nanoseconds(times, NANOSECONDS, table.path, table.header, LONGEST_IMU_PERIOD)
    samples = [
        ImuSample(stamp, (wx, wy, wz), (ax, ay, az))
        for stamp, (wx, wy, wz, ax, ay, az) in zip(stamps, readings.tolist(), strict=True)
    ]
    return ImuStream(str(table.path), samples.__iter__)
