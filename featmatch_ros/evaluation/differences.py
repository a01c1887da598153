"""The first frame in which two series of results differ, whatever they were read from."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np


class Entry(NamedTuple):
    """One frame's rows of a table, or one message.

    Each field is an array [N]. Floats have a tolerance; integers and text have none. An empty cell is masked.
    """

    frame: int
    stamp_ns: int
    fields: dict[str, np.ndarray]


class Difference(NamedTuple):
    """How the runs A and B differ in one frame of a table or a topic."""

    source: str
    frame: int
    stamp_ns: int
    text: str


class Comparison(NamedTuple):
    """The outcome for two runs."""

    difference: str  # empty if they are equal
    compared: list[str]  # the tables or topics
    left_out: list[str]  # what only one of the two can have


def _beyond(a: np.ndarray, b: np.ndarray, tolerance: float) -> np.ndarray:
    """By how much [N] two fields' values differ: 0 within the tolerance, infinite where no number says it."""
    empty_a, empty_b = np.ma.getmaskarray(a), np.ma.getmaskarray(b)
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype.kind not in "iuf":
        return np.where(a == b, 0, np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.abs(a.astype(float) - b.astype(float))
        if a.dtype.kind == "f":
            # Decimals that lie exactly the tolerance apart may be a little further as floats.
            slack = 2 * np.spacing(np.abs(a.astype(float))) if tolerance else 0
            apart[(apart <= tolerance + slack) | (a == b) | (np.isnan(a) & np.isnan(b))] = 0
    apart[np.isnan(apart) | (empty_a != empty_b)] = np.inf
    return np.asarray(apart)


def _shown(values: np.ndarray, index: int) -> str:
    if np.ma.getmaskarray(values)[index]:
        return "empty"
    value = np.asarray(values)[index]
    return repr(str(value)) if values.dtype.kind == "U" else str(value)


def _place(entry: Entry, name: str, index: int) -> str:
    """The field's name, with the track or the array's entry that it belongs to."""
    length = len(entry.fields[name])
    if name != "id" and "id" in entry.fields and len(entry.fields["id"]) == length and "." not in name:
        is_right = "camera" in entry.fields and entry.fields["camera"][index]
        return f"{name} of track {entry.fields['id'][index]}{' in the right camera' if is_right else ''}"
    return f"{name}[{index}]" if length > 1 else name


def _describe(a: Entry, b: Entry, tolerance: float) -> str:
    """Names the largest difference in the first field that has one. Empty if there is none."""
    # A change of state or of ids explains the numbers that change with it, so those fields come first.
    names = sorted(
        (name for name in a.fields if name in b.fields), key=lambda n: a.fields[n].dtype.kind == "f"
    )
    if "camera" in names and len(a.fields["camera"]) != len(b.fields["camera"]):
        return f"A has {len(a.fields['camera'])} rows and B has {len(b.fields['camera'])}"
    for name in names:
        if len(a.fields[name]) != len(b.fields[name]):
            return f"{name} has {len(a.fields[name])} entries in A and {len(b.fields[name])} in B"
    differing = {
        name: apart for name in names if (apart := _beyond(a.fields[name], b.fields[name], tolerance)).any()
    }
    if not differing:
        return ""
    if "inliers" in differing and len(differing) > 1:  # a count that follows from the rest
        differing["inliers"] = differing.pop("inliers")
    name, *others = differing
    index = int(differing[name].argmax())
    amount = differing[name][index]
    return (
        f"{_place(a, name, index)} is {_shown(a.fields[name], index)} in A and "
        f"{_shown(b.fields[name], index)} in B"
        + (f", a difference of {amount:.6g}" if np.isfinite(amount) else "")
        + (f". Also different: {', '.join(others)}" if others else "")
    )


def first_difference(
    source: str, series_a: Iterable[Entry], series_b: Iterable[Entry], tolerance: float
) -> Difference | None:
    """Fields that only one series has are left out. Stamps must be the same to the nanosecond."""
    for a, b in zip_longest(series_a, series_b):
        if a is None or b is None or a.frame != b.frame:
            side, only = ("A", a) if b is None or (a is not None and a.frame < b.frame) else ("B", b)
            return Difference(source, only.frame, only.stamp_ns, f"only {side} has this frame")
        if a.stamp_ns != b.stamp_ns:
            apart = (b.stamp_ns - a.stamp_ns) / 1e9
            text = f"the stamp is {abs(apart):.9g} s {'later' if apart > 0 else 'earlier'} in B than in A"
            return Difference(source, a.frame, min(a.stamp_ns, b.stamp_ns), text)
        if text := _describe(a, b, tolerance):
            return Difference(source, a.frame, a.stamp_ns, text)
    return None


def sentence(difference: Difference) -> str:
    """The difference with its frame, stamp and source."""
    source, frame, stamp_ns, text = difference
    return f"frame {frame}, at {stamp_ns / 1e9:.6f} s, in {source}: {text}"
