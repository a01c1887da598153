"""A few of a run's images with their tracks, read again from the recording."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.association import SAME_TIME_NS
from featmatch_ros.evaluation.figures import Evaluation
from featmatch_ros.evaluation.result_folder import ResultFolder
from featmatch_ros.evaluation.result_tables import FrameRows
from featmatch_ros.io.encodings import split_side_by_side
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.io.recordings.streams import Stream
from featmatch_ros.sensors.grey import GreyConverter, to_one_channel


class Sample(NamedTuple):
    """One frame's left image and tracks."""

    frame: int
    grey: np.ndarray  # uint8 [H, W]
    points: np.ndarray  # [N, 2]
    previous: np.ndarray  # [N, 2], in the frame before; the same point for a new track
    has_depth: np.ndarray  # bool [N]


def _chosen_frames(evaluation: Evaluation) -> list[int]:
    """Four spread over the run. The first that is not tracked replaces the nearest of them."""
    timeline = evaluation.timeline
    # Without odometry.csv, only the frames that have tracks have a known stamp.
    known = np.flatnonzero((evaluation.tracks.counts > 0) | bool(evaluation.folder.odometry))
    frames = known[np.linspace(min(1, len(known) - 1), len(known) - 1, 4).round().astype(int)]
    for troubled in np.flatnonzero(np.isin(timeline.states, ["lost", "coasting"]))[:1]:
        frames[np.abs(frames - troubled).argmin()] = troubled
    return sorted(set(frames.tolist()))


@contextmanager
def _without_warnings() -> Iterator[None]:
    """The run has already said what is odd about its recording."""
    logger = logging.getLogger("featmatch_ros")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _left_stream(folder: ResultFolder, image_name: str) -> Stream:
    """`image_name` is any of the run's. A bag's starts with the topic that was tracked."""
    if "input" not in folder.summary:
        raise InputError("the results do not name their recording")
    path = Path(folder.summary["input"])
    if not path.exists():
        raise InputError(f"the recording {path.name} is no longer where it was")
    in_bag = re.fullmatch(r"(/.*):\d+", image_name)
    topic = in_bag[1] if in_bag else folder.options.get("topic")
    left = open_recording(path, topic=topic, imu=False, rate=folder.options.get("fps")).left
    left.camera = next(iter(folder.cameras()), left.camera)  # its size says how a picture is turned
    return left


def _images(evaluation: Evaluation, frames: list[int], names: dict[int, str]) -> Iterator[np.ndarray]:
    """The frames' images, which are found by their stamps and checked by their names."""
    options = evaluation.folder.options
    shots = _left_stream(evaluation.folder, next(iter(names.values()), "")).shots()
    for frame in frames:
        stamp_ns = evaluation.timeline.stamps_ns[frame]
        shot = next((shot for shot in shots if abs(shot.stamp_ns - stamp_ns) <= SAME_TIME_NS), None)
        # tracks.csv escapes a name that is not UTF-8, and may put ./ before one.
        if shot is None or (shot.name.isascii() and not (names.get(frame) or shot.name).endswith(shot.name)):
            raise InputError(f"the recording no longer has the image of frame {frame}")
        image = to_one_channel(shot.load())
        if options.get("side_by_side"):
            image = split_side_by_side(image)[0]
        yield GreyConverter(options.get("bit_depth") or 0)(image)


def _left_tracks(rows: FrameRows | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ids [N], pixels [N, 2] and depths [N]. A frame without tracks has no rows."""
    if rows is None:
        return np.zeros(0, np.int64), np.zeros((0, 2)), np.zeros(0)
    left = rows.integers("camera") == 0
    return rows.integers("id")[left], rows.points()[left], rows.numbers("depth")[left]


def sample_frames(evaluation: Evaluation) -> list[Sample]:
    """Raises an `InputError` that says why, if the images cannot be had."""
    frames = _chosen_frames(evaluation)
    wanted = {*frames, *(frame - 1 for frame in frames)}
    rows = {each.index: each for each in evaluation.folder.tracks.frames() if each.index in wanted}
    # A frame that has only other heads' tracks may lack the first camera's image.
    frames = [frame for frame in frames if frame not in rows or 0 in rows[frame].integers("camera")]
    names = {frame: each.cells.get("image", [""])[0] for frame, each in rows.items()}
    with _without_warnings():
        images = list(_images(evaluation, frames, names))
    samples = []
    for frame, grey in zip(frames, images, strict=True):
        ids, points, depths = _left_tracks(rows.get(frame))
        earlier_ids, earlier_points, _ = _left_tracks(rows.get(frame - 1))
        _, now, before = np.intersect1d(ids, earlier_ids, return_indices=True)
        previous = points.copy()
        previous[now] = earlier_points[before]
        samples.append(Sample(frame, grey, points, previous, depths > 0))
    return samples
