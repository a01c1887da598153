"""Reads true poses in the formats of TUM, EuRoC and KITTI. What could be misread is refused."""

import re
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median_low, mode
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.se3 import checked_rigid, rigid, rotation_of
from featmatch_ros.io.recordings.tables import Table, read_table
from featmatch_ros.io.recordings.time_units import NANOSECONDS, SECONDS, in_nanoseconds

FORMATS = "TUM has 8 (time x y z qx qy qz qw), EuRoC 8 or 17 (time x y z qw qx qy qz ...) and KITTI 12"
STAMPED_WIDTHS = 8, 11, 17  # EuRoC's may go on with a velocity and two biases
KITTI_WIDTHS = 12, 16  # without and with the matrix's last row
# Columns' names without their axis, as in tx, p_RS_R_x [m], q_RS_w [] and field.pose.orientation.w.
POSITION_NAME = r"(^[tp]?_?|^p_\w+_|pos(ition)?[._/]?|translation[._/])"
QUATERNION_NAME = r"(\bq_?|\bq_\w+_|(quat(ernion)?|ori(entation)?|rot(ation)?)[._/]?)"
MAX_COORDINATE = 1e9  # metres
MAX_DISORDER_NS = 500_000_000  # by which a logger may write a row late


class Truth(NamedTuple):
    """The poses of a file, in the order of their times."""

    path: Path
    stamps_ns: np.ndarray | None  # int64 [N], rising; None for KITTI
    poses: np.ndarray  # [N, 4, 4]
    reordered: np.ndarray | None = None  # with w at the quaternion's other end, unless a header rules it out
    is_trusted: bool = False  # the user says that it is the run's, however little they agree


def _numbers(table: Table, columns: list[int]) -> np.ndarray:
    values = np.array([list(map(float, table.column(index))) for index in columns]).T
    for index in np.flatnonzero(np.abs(values).max(1) > MAX_COORDINATE)[:1]:
        raise table.error(table.rows[index], "a number is too large for a pose")
    return values


def _checked_width(table: Table) -> int:
    width = mode(len(row.fields) for row in table.rows)
    for row in table.rows:
        if len(row.fields) != width:
            raise table.error(row, f"this row has {len(row.fields)} columns, and the others {width}")
    for line in table.header.splitlines():  # it has whatever does not start with a number
        if not line.lstrip().startswith(("#", "%")) and len(re.findall(r"\d\.\d", line)) > width / 2:
            raise InputError(f"{table.path} has a damaged row at its start: '{line[:80]}'")
    return width


def _named_columns(table: Table) -> list[int] | None:
    """The columns of the time, x, y, z, qx, qy, qz and qw, if the header names them all."""
    patterns = [rf"{POSITION_NAME}{axis}\b" for axis in "xyz"]
    patterns += [rf"{QUATERNION_NAME}{axis}\b" for axis in "xyzw"]
    columns = [table.time_column, *map(table.named, patterns)]
    found = [column for column in columns if column is not None]
    return found if len(set(found)) == len(columns) else None


def _stated_w_first(header: str) -> bool | None:
    """Whether qw comes before qx, for a header whose words do not line up with the columns."""
    w, x = (re.search(rf"{QUATERNION_NAME}{axis}\b", header, re.IGNORECASE) for axis in "wx")
    return w.start() < x.start() if w and x else None


def _kitti(table: Table, width: int) -> Truth:
    poses = []
    for row, values in zip(table.rows, _numbers(table, list(range(width))), strict=True):
        try:
            poses.append(checked_rigid(np.append(values, [0, 0, 0, 1])[:16].reshape(4, 4), "it"))
        except InputError:
            raise table.error(row, "this is no KITTI pose, the top rows of a rigid transform") from None
    return Truth(table.path, None, np.array(poses))


def _are_nanoseconds(times: list[Decimal]) -> bool:
    return median_low([abs(later - earlier) for earlier, later in pairwise(times)] or times) >= 10**5


def _stamps(table: Table, times: list[Decimal]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct stamps in order, and the row of each."""
    step = -1 if times[-1] < times[0] and times == sorted(times, reverse=True) else 1
    usual = NANOSECONDS if _are_nanoseconds(times) else SECONDS
    stamps = in_nanoseconds(times[::step], usual, table.path, table.header)
    rows = table.rows[::step]
    for row, (earlier, stamp) in zip(rows, pairwise([stamps[0], *stamps]), strict=True):
        if stamp < earlier - MAX_DISORDER_NS:
            raise table.error(row, "the time goes back")
    distinct, indices = np.unique(np.array(stamps[::step], np.int64), return_index=True)
    if len(distinct) < 0.9 * len(stamps):
        raise InputError(
            f"{table.path} has only {len(distinct)} different times in {len(stamps)} rows. "
            "They may have been saved with too few digits"
        )
    return distinct, indices


def _poses(values: np.ndarray) -> np.ndarray:
    """Positions and quaternions with w last [N, 7] -> [N, 4, 4]."""
    return np.array([rigid(rotation_of(*row[3:]), np.array(row[:3])) for row in values.tolist()])


def _stamped(table: Table, columns: list[int], w_first: bool | None) -> Truth:
    """`w_first` is None where no header tells. Nanoseconds or further columns then suggest EuRoC's order."""
    times = table.times(columns[0])
    values = _numbers(table, columns[1:])
    if unit := re.search(r"[\[(]([cm]m)[\])]", table.names[columns[1]] if table.names else ""):
        values[:, :3] /= 100 if unit[1] == "cm" else 1000
    for index in np.flatnonzero(np.abs(np.linalg.norm(values[:, 3:], axis=1) - 1) > 0.02)[:1]:
        raise table.error(table.rows[index], "the quaternion's length is not 1")
    stamps, rows = _stamps(table, times)
    orders = [values[rows], values[rows][:, [0, 1, 2, 4, 5, 6, 3]]]
    is_like_euroc = _are_nanoseconds(times) or len(table.rows[0].fields) > 8
    if w_first or (w_first is None and is_like_euroc):
        orders.reverse()
    return Truth(table.path, stamps, _poses(orders[0]), _poses(orders[1]) if w_first is None else None)


def read_truth(path: Path) -> Truth:
    """A header's names tell the format, and else the number of columns."""
    table = read_table(path)
    if not table.rows:
        raise InputError(f"{path} holds no poses")
    width = _checked_width(table)
    if columns := _named_columns(table):
        return _stamped(table, columns, w_first=False)
    if width in KITTI_WIDTHS:
        return _kitti(table, width)
    if width in STAMPED_WIDTHS:
        return _stamped(table, list(range(8)), _stated_w_first(table.header))
    raise InputError(f"{path} has {width} columns, which is no format of poses: {FORMATS}")
