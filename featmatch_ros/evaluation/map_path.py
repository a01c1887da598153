"""A run's path in its map, and the loops that shaped it."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.accuracy import PosePairs
from featmatch_ros.evaluation.judgement import Judgement
from featmatch_ros.evaluation.result_folder import ResultFolder
from featmatch_ros.evaluation.timeline import Timeline, poses_by_frame
from featmatch_ros.io.output.result_files import SUMMARY


class MapPath(NamedTuple):
    """That of a run of N frames."""

    poses: np.ndarray  # [N, 4, 4]; NaN where a frame has none
    loops: np.ndarray  # [L, 2, 3], the two ends of each
    pairs: PosePairs | None  # with the truth, if two frames or more have one


def _loops(folder: ResultFolder) -> np.ndarray:
    try:
        return np.array(folder.summary.get("map", {}).get("loop_ends", []), float).reshape(-1, 2, 3)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{folder.path / SUMMARY} is damaged in its map: {error}") from error


def read_map_path(folder: ResultFolder, timeline: Timeline, judgement: Judgement | None) -> MapPath | None:
    """None if the run kept no map, or was never located in it."""
    if folder.map_trajectory is None:
        return None
    poses = poses_by_frame(folder.map_trajectory, timeline.stamps_ns)
    has_pose = np.isfinite(poses[:, 0, 0])
    if not has_pose.any():
        return None
    pairs = None
    if judgement and len(frames := judgement.frames[has_pose[judgement.frames]]) >= 2:
        pairs = PosePairs(poses[frames], judgement.true_poses[frames])
    return MapPath(poses, _loops(folder), pairs)
