"""IMU samples in a table, as EuRoC's imu0/data.csv has them: a time, the gyro and the accelerometer."""

import logging
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.streams import ImuSample, ImuStream
from featmatch_ros.io.recordings.tables import Table, read_table
from featmatch_ros.io.recordings.time_units import LONGEST_IMU_PERIOD, NANOSECONDS, in_nanoseconds

log = logging.getLogger(__name__)

COLUMNS = "a time, three angular rates in rad/s and three accelerations in m/s^2"
NEAR_GRAVITY = 8.0, 12.0  # m/s^2


def _feels_gravity(vectors: np.ndarray) -> bool:
    return bool(NEAR_GRAVITY[0] < np.median(np.linalg.norm(vectors, axis=1)) < NEAR_GRAVITY[1])


def _without_cut_end(table: Table) -> Table:
    """A logger that is killed leaves half a line."""
    if len(table.rows) > 1 and len(table.rows[-1].fields) < len(table.rows[0].fields):
        return table._replace(rows=table.rows[:-1])
    return table


def _without_missing_readings(table: Table) -> Table:
    def is_whole(fields: list[str]) -> bool:
        return not any(field.lower().lstrip("+-") in ("nan", "inf") for field in fields[:7])

    return table._replace(rows=[row for row in table.rows if is_whole(row.fields)])


def imu_file(path: Path) -> ImuStream:
    """A table, or a folder that has one as data.csv. Gravity tells if the accelerometer comes first."""
    if path.is_dir():
        path = path / "data.csv"
    table = _without_missing_readings(_without_cut_end(read_table(path)))
    if not table.rows:
        raise InputError(f"{path} holds no IMU samples. Each line should have {COLUMNS}")
    width = max(7, len(table.rows[0].fields))
    for row in table.rows:
        if len(row.fields) != width:
            raise table.error(row, f"there should be {COLUMNS}")
    readings = np.array([table.column(index) for index in range(1, 7)], float).T
    gyro = readings[:, :3]
    accel = readings[:, 3:]
    if _feels_gravity(gyro) and not _feels_gravity(accel):
        log.info("in %s the accelerometer's columns come before the gyro's", path)
        gyro, accel = accel, gyro
    if width > 7 and not _feels_gravity(accel):
        raise InputError(f"{path} has {width} columns, and the first seven are not {COLUMNS}")
    times = table.column(0)
    if 2 * len(set(times)) < len(times):
        raise InputError(f"most times in {path} repeat, such as {times[0]}. Write them with all their digits")
    stamps = in_nanoseconds(times, NANOSECONDS, path, table.header, LONGEST_IMU_PERIOD)
    samples = list(map(ImuSample, stamps, map(tuple, gyro.tolist()), map(tuple, accel.tolist())))
    if samples[0].stamp_ns > samples[-1].stamp_ns and stamps == sorted(stamps, reverse=True):
        samples.reverse()
    return ImuStream(str(path), samples.__iter__)
