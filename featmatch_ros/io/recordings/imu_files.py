"""IMU samples in a table, as EuRoC's imu0/data.csv has them: a time, the gyro and the accelerometer."""

import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.streams import ImuStream
from featmatch_ros.io.recordings.tables import Row, Table, mostly_rises, number, read_table
from featmatch_ros.io.recordings.time_units import LONGEST_IMU_PERIOD, NANOSECONDS, in_nanoseconds
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.sensors.imu_units import NEAR_GRAVITY, G, distance_from_gravity

log = logging.getLogger(__name__)

COLUMNS = "a time, three angular rates in rad/s and three accelerations in m/s^2"
JUDGED_ROWS = 1000
# The words in columns' names: w_RS_S_x, gyro_x, gx, xgyro, field.angular_velocity.x, Gyroscope X (deg/s).
GYRO_NAME = (
    r"gyr|omega|ang(ular)?[ _]?(vel|rate)|rotation_?rate|(?<![\[(])\b[wg](_rs_s)?_?\b|(rad|deg|°)[ /]?s|dps"
)
ACCEL_NAME = r"acc(?!ura)|\b(lin_?)?a(_rs_s)?_?\b"
OTHER_NAME = r"mag|orient|quat|pos|euler|angle|bias|cov|grav|(^|\.)[mq]_?\b"
UNIT = re.compile(r" *[\[(](?![012][\])]).*")
AXES = r"(.*[_. ])([xyz])([_. ].*)", r"(.*)([xyz])()", r"(.*)([012])(\]?)", r"()([xyz])(.+)"
RATE_AXES = {"roll": "x", "pitch": "y", "yaw": "z"}
# Units that a header may state. One in g needs no entry, since `AccelUnit` tells it.
FACTORS = {r"deg|°|dps": math.pi / 180, r"mrad": 1e-3, r"[\[(_ ]mg\b": G / 1000}


class _Triple(NamedTuple):
    name: str  # which they share, without the axis
    columns: list[int]  # x, y and z


def _triples(names: list[str]) -> list[_Triple]:
    """Every three columns whose names differ only in their axes."""
    groups: dict[str, dict[int, int]] = {}
    for column, name in enumerate(names):
        if found := re.fullmatch(r"(.*)(roll|pitch|yaw)(.*(?:rate|speed|vel).*)", name):
            name = f"{found[1]}gyro_{RATE_AXES[found[2]]}_{found[3]}"
        bare = UNIT.sub("", name)
        if found := next(filter(None, (re.fullmatch(pattern, bare) for pattern in AXES)), None):
            before, axis, after = found.groups()
            shared = f"{before} {after}{name[len(bare) :]}"
            groups.setdefault(shared, {}).setdefault("xyz012".index(axis) % 3, column)
    return [_Triple(name, [axes[0], axes[1], axes[2]]) for name, axes in groups.items() if len(axes) == 3]


def _distance_from_gravity(table: Table, columns: list[int], gravities: tuple[float, ...] = (1, G)) -> float:
    rows = table.rows[:: 1 + len(table.rows) // JUDGED_ROWS]
    cells = (
        [number(row.fields[column]) for column in columns] for row in rows if len(row.fields) > max(columns)
    )
    vectors = [vector for vector in cells if None not in vector]
    return distance_from_gravity(np.array(vectors, float), gravities) if vectors else math.inf


def _named_sensors(table: Table) -> tuple[_Triple, _Triple] | None:
    """The gyro and the accelerometer by the header. A name that is not known will do if no other is left."""
    triples = [each for each in _triples(table.names) if not re.search(OTHER_NAME, each.name)]
    accels = [each for each in triples if re.search(ACCEL_NAME, each.name)]
    gyros = [each for each in triples if each not in accels and re.search(GYRO_NAME, each.name)]
    unknown = [each for each in triples if each not in accels + gyros]
    if len(unknown) == 1:
        gyros, accels = gyros or unknown, accels or unknown
    if not (gyros and accels) or gyros == accels:
        return None
    # A phone logs the acceleration both with gravity and without.
    return gyros[0], min(accels, key=lambda each: _distance_from_gravity(table, each.columns))


def _unnamed_sensors(table: Table) -> tuple[_Triple, _Triple]:
    """The six columns after the time. Gravity tells which three are which; else the gyro's come first."""
    first, second = _Triple("", [1, 2, 3]), _Triple("", [4, 5, 6])
    width = len(table.rows[0].fields)
    gravities = (1, G) if width <= 7 else (G,)  # among more columns, a length of 1 may be a quaternion's
    distances = [_distance_from_gravity(table, each.columns, gravities) for each in (first, second)]
    if distances[0] < min(NEAR_GRAVITY, distances[1]):
        log.info("in %s the accelerometer's columns come before the gyro's", table.path)
        return second, first
    if width > 7 and distances[1] >= NEAR_GRAVITY:
        raise InputError(f"{table.path} has {width} columns, and the first seven are not {COLUMNS}")
    return first, second


def _factor(sensor: _Triple) -> float:
    return next((factor for pattern, factor in FACTORS.items() if re.search(pattern, sensor.name)), 1.0)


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


def imu_file(path: Path) -> ImuStream:
    """A table, or a folder that has one as data.csv."""
    table = read_table(path / "data.csv" if path.is_dir() else path)
    if not table.rows:
        raise InputError(f"{table.path} holds no IMU samples. Each line should have {COLUMNS}")
    named = _named_sensors(table)
    gyro, accel = named or _unnamed_sensors(table)
    columns = [(table.time_column or 0) if named else 0, *gyro.columns, *accel.columns]
    table = _whole_rows(table, columns)
    times = table.times(columns[0])
    if not mostly_rises(times):
        table = table._replace(rows=table.rows[::-1])
        times.reverse()
    if not mostly_rises(times):
        raise InputError(
            f"column {columns[0] + 1} of {table.path} should hold rising times with all their digits, "
            f"but has {times[-1]} and then {times[-2]}"
        )
    readings = np.array([np.array(table.column(column), float) for column in columns[1:]]).T
    readings *= np.repeat([_factor(gyro), _factor(accel)], 3)
    stamps = in_nanoseconds(times, NANOSECONDS, table.path, table.header, LONGEST_IMU_PERIOD)

    def samples() -> Iterator[ImuSample]:
        for stamp, reading in zip(stamps, readings, strict=True):
            wx, wy, wz, ax, ay, az = reading.tolist()
            yield ImuSample(stamp, (wx, wy, wz), (ax, ay, az))

    return ImuStream(str(table.path), samples)
