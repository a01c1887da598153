"""Finds each frame's true pose: by its time, or for KITTI's poses by its place in the recording."""

import re
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.result_folder import ResultFolder
from featmatch_ros.evaluation.timeline import NO_POSE, Timeline
from featmatch_ros.evaluation.truth_file import Truth
from featmatch_ros.geometry.se3 import difference, perturbed

SAME_TIME_NS = 1_000_000  # stamps are often rounded
GAP_PERIODS = 2.5  # a longer step of the truth is a gap, so one missing sample is none
GAP_LIMITS_NS = 50_000_000, 1_050_000_000  # whatever the truth's rate
COARSE_NS = 250_000_000  # interpolation over more than this is worth a warning


class Association(NamedTuple):
    """Where each of N frames lies between two rows of the truth."""

    rows: np.ndarray  # int [N], the earlier one; -1 where the frame has no truth
    fractions: np.ndarray  # [N], of the way to the next row
    warnings: list[str]

    def poses(self, true: np.ndarray) -> np.ndarray:
        """The truth's poses [M, 4, 4] at the frames [N, 4, 4], along straight lines and shortest arcs."""
        poses = np.where(self.rows[:, None, None] < 0, NO_POSE, true[self.rows])
        for frame in np.flatnonzero(self.fractions):
            before, after = true[self.rows[frame] : self.rows[frame] + 2]
            poses[frame] = perturbed(before, self.fractions[frame] * difference(before, after))
        return poses


def _span(stamps_ns: np.ndarray) -> str:
    return f"{stamps_ns.min() / 1e9:.3f} to {stamps_ns.max() / 1e9:.3f} s"


def _by_time(truth: Truth, folder: ResultFolder, frames_ns: np.ndarray) -> Association:
    stamps = truth.stamps_ns
    assert stamps is not None
    period = np.median(np.diff(stamps)) if len(stamps) > 1 else 0
    before = (np.searchsorted(stamps, frames_ns, "right") - 1).clip(0)
    after = (before + 1).clip(max=len(stamps) - 1)
    since, steps = frames_ns - stamps[before], stamps[after] - stamps[before]
    is_between = (since > 0) & (since < steps) & (steps <= np.clip(GAP_PERIODS * period, *GAP_LIMITS_NS))
    nearest = np.where(2 * since > steps, after, before)
    offsets = np.abs(stamps[nearest] - frames_ns)
    rows = np.where(is_between, before, np.where(offsets <= SAME_TIME_NS, nearest, -1))
    if (covered := int((rows >= 0).sum())) < min(2, len(rows)):
        raise InputError(
            f"{truth.path} is not the truth of {folder.path}: it has a pose at the time of {covered} of the "
            f"{len(rows)} frames. It runs from {_span(stamps)}, and the frames from {_span(frames_ns)}"
        )
    warnings = []
    if period > COARSE_NS and (is_between & (offsets > SAME_TIME_NS)).any():
        warnings.append(
            f"the truth has a pose only every {period / 1e9:.2f} s, so interpolating it adds to the errors"
        )
    return Association(rows, np.where(is_between, since / steps.clip(1), 0), warnings)


def _image_numbers(folder: ResultFolder, frames: int) -> np.ndarray | None:
    """The numbers [N] of the frames' images, if their names count from 0. -1 for a frame without tracks."""
    numbers = np.full(frames, -1)
    for frame in folder.tracks.frames():
        name = frame.cells.get("image", [""])[0]
        found = re.search(r":(\d{1,9})$", name) or re.search(r"(?<!\d)(\d{1,10})$", PurePath(name).stem)
        if not found:
            return None
        numbers[frame.index : frame.index + 1] = int(found[1])
    return numbers if numbers[0] == 0 and (np.diff(numbers[numbers >= 0]) > 0).all() else None


def _by_count(truth: Truth, folder: ResultFolder, frames: int) -> Association:
    """A row is an image of the recording, or a frame of the run. The number of rows must bear that out."""
    count = len(truth.poses)
    stride = folder.options.get("stride", 1)
    in_step = np.arange(frames) * stride
    is_cut = folder.complete is False

    def fits(rows: np.ndarray) -> bool:
        return bool(rows.max() < count and (is_cut or count <= rows.max() + stride))

    def association(rows: np.ndarray) -> Association:
        unchecked = "the run was cut short, so the truth's number of rows cannot show that it belongs to it"
        return Association(rows, np.zeros(frames), [unchecked] if is_cut else [])

    if not is_cut and (fits(in_step) or count == frames):
        return association(in_step if fits(in_step) else np.arange(frames))
    numbers = _image_numbers(folder, frames)  # they show where an image was skipped
    if numbers is not None and (numbers != in_step)[numbers >= 0].any():
        if fits(numbers):
            return association(numbers)
    elif fits(in_step):
        return association(in_step)
    of_stride = f" at a stride of {stride}" if stride > 1 else ""
    hint = "" if folder.summary else ". Without a summary.json no stride is known, so give a row per frame"
    raise InputError(
        f"{truth.path} is not the truth of {folder.path}: it has {count} poses without times, and the run "
        f"has {frames} frames{of_stride}{hint}"
    )


def associate(truth: Truth, folder: ResultFolder, timeline: Timeline) -> Association:
    """Refuses a truth whose times, or whose number of rows, cannot be this run's."""
    if truth.stamps_ns is None:
        return _by_count(truth, folder, len(timeline))
    if not timeline.has_rate:
        raise InputError(
            f"the images of {folder.path} had no times to find their true poses by. Track them with --fps, "
            "or give KITTI poses"
        )
    return _by_time(truth, folder, timeline.stamps_ns)
