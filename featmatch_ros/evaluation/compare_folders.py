"""Compares the tables of two result folders."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.differences import Comparison, Difference, Entry, first_difference, sentence
from featmatch_ros.evaluation.result_folder import ResultFolder
from featmatch_ros.evaluation.result_tables import FrameRows, ResultTable
from featmatch_ros.evaluation.timeline import read_timeline

NOT_FIELDS = "frame", "stamp", "image"  # the first two are the entry's own, and a path is no result
INTEGERS = "camera", "id", "age", "keyframe", "inliers"
TEXTS = "state", "reason"


def _field(rows: FrameRows, name: str) -> np.ndarray:
    cells = rows.cells[name]
    if name in TEXTS:
        return np.array(cells)
    if name in INTEGERS:
        return rows.integers(name) if any(cells) else np.ma.masked_array(np.zeros(len(cells), np.int64), True)
    values = rows.numbers(name)
    return values if all(cells) else np.ma.masked_array(values, [not cell for cell in cells])


def _names(table: ResultTable) -> list[str]:
    first = next(table.frames(), None)
    return [name for name in first.cells if name not in NOT_FIELDS] if first else []


def _entries(table: ResultTable, names: list[str]) -> Iterator[Entry]:
    for rows in table.frames():
        yield Entry(rows.index, rows.stamp_ns, {name: _field(rows, name) for name in names})


def _with_its_frame(difference: Difference, folders: tuple[ResultFolder, ResultFolder]) -> Difference:
    """A trajectory leaves lost frames out, so its rows do not count the frames."""
    for folder in folders:
        with suppress(InputError):  # a pose that is NaN may be the very difference
            frames = np.flatnonzero(read_timeline(folder).stamps_ns == difference.stamp_ns)
            if len(later := frames[frames >= difference.frame]):
                return difference._replace(frame=int(later[0]))
    return difference


def _whole_run_difference(a: ResultFolder, b: ResultFolder) -> str:
    """What no table's rows show."""
    if bool(a.trajectory or a.odometry) != bool(b.trajectory or b.odometry):
        return f"only {'A' if a.trajectory or a.odometry else 'B'} has the odometry's poses"
    for name, table_a, table_b in (
        ("trajectory.txt", a.trajectory, b.trajectory),
        ("odometry.csv", a.odometry or not a.summary, b.odometry or not b.summary),  # 0.1.0 has neither
    ):
        if (a.trajectory or a.odometry) and bool(table_a) != bool(table_b):
            return f"only {'A' if table_a else 'B'} has {name}"
    if a.complete and b.complete and a.summary.get("frames") != b.summary.get("frames"):
        return f"summary.json counts {a.summary.get('frames')} frames in A and {b.summary.get('frames')} in B"
    return ""


def compare_folders(a: ResultFolder, b: ResultFolder, tolerance: float) -> Comparison:
    """The exports are not compared: they follow from the tables, and may be an earlier run's."""
    if not any(_names(table) for each in (a, b) for table in (each.tracks, each.odometry) if table):
        raise InputError(f"there is nothing to compare: {a.path} and {b.path} hold no tracks and no poses")
    differences, compared, left_out = [], [], []
    for table_a, table_b in (
        (a.tracks, b.tracks),
        (a.odometry, b.odometry),
        (a.trajectory, b.trajectory),
        (a.map_trajectory, b.map_trajectory),
    ):
        if not (table_a and table_b):
            left_out += [table.path.name for table in (table_a, table_b) if table]
            continue
        source = table_a.path.name
        names_a, names_b = _names(table_a), _names(table_b)
        shared = [name for name in names_a if name in names_b]
        compared.append(source)
        if own := [name for name in names_a + names_b if name not in shared]:
            left_out.append(f"{' '.join(own)} of {source}")
        if found := first_difference(source, _entries(table_a, shared), _entries(table_b, shared), tolerance):
            differences.append(_with_its_frame(found, (a, b)) if source.endswith(".txt") else found)
    first = min(differences, key=lambda difference: difference.frame, default=None)
    return Comparison(sentence(first) if first else _whole_run_difference(a, b), compared, left_out)
