"""A run against a truth: how the truth is to be read, whether it belongs to the run, and the errors."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.accuracy import PosePairs
from featmatch_ros.evaluation.agreement import ALIKE, MIN_POSES, Agreement, is_of_other_size
from featmatch_ros.evaluation.association import Association, associate
from featmatch_ros.evaluation.result_folder import ResultFolder
from featmatch_ros.evaluation.timeline import Timeline
from featmatch_ros.evaluation.truth_file import Truth
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.io.calibration import read_calibration

MOTION_SECONDS = 1.0
MIN_COVERED = 0.95  # of the poses, under which the truth's gaps get a warning
ONLY_POSITIONS = "so only its positions are used, and there is no drift or test of the covariance"


class Judgement(NamedTuple):
    """The truth of a run of N frames, of which M have both an estimated and a true pose."""

    true_poses: np.ndarray  # [N, 4, 4]; NaN where the truth has none
    frames: np.ndarray  # int [M]
    pairs: PosePairs | None  # None if M is under 2
    errors: np.ndarray | None  # `pairs.errors_since_start`; None if the truth's orientations are of no use
    warnings: list[str]


class _Reading(NamedTuple):
    """One way to take the file's numbers as the camera's poses [N, 4, 4], and what to tell the user of it."""

    poses: np.ndarray
    warnings: list[str]


def _euroc_mounting(truth: Truth) -> np.ndarray | None:
    """The camera's pose on the body, if the truth lies in its place in EuRoC's layout."""
    folder = truth.path.absolute().parent
    if folder.name in ("state_groundtruth_estimate0", "mocap0"):
        with suppress(InputError):
            return read_calibration(folder.parent / "cam0/sensor.yaml")[0].pose
    return None


def _readings(truth: Truth, association: Association, folder: ResultFolder) -> Iterator[_Reading]:
    """Every plausible reading, with the one that the format prescribes first."""
    orders = [_Reading(association.poses(truth.poses), [])]
    if truth.reordered is not None:
        warning = (
            "the truth has no header, and fits only with w at the other end of its quaternions, "
            "so it is read that way"
        )
        orders.append(_Reading(association.poses(truth.reordered), [warning]))
    of_body = "the truth is taken as the rig's body's, and is moved to the camera by its calibration"
    in_layout = _euroc_mounting(truth)
    mountings = [camera.pose for camera in folder.cameras()[:1]] if in_layout is None else [in_layout]
    for reading in orders:
        moved = [
            _Reading(reading.poses @ mounting, [*reading.warnings, of_body])
            for mounting in mountings
            if not np.allclose(mounting, np.eye(4))
        ]
        yield from [reading, *moved] if in_layout is None else [*moved, reading]
    warning = "the truth fits only as transforms from the world into the camera, so it is inverted"
    yield _Reading(association.poses(np.array(list(map(inverse, truth.poses)))), [warning])


def _chosen(readings: list[_Reading], agreements: list[Agreement]) -> tuple[_Reading, Agreement]:
    """The first reading, unless it does not fit and another clearly does."""
    misfits = [agreement.misfit() for agreement in agreements]
    best = int(np.argmin(misfits))
    is_clear = misfits[0] > ALIKE / 2 and misfits[best] < min(ALIKE, misfits[0] / 2)
    return readings[best * is_clear], agreements[best * is_clear]


def _orientation_problem(agreement: Agreement) -> str:
    if agreement.lacks_orientations():
        return f"the truth's orientation never changes, {ONLY_POSITIONS}"
    if angle := agreement.axes_angle():
        return (
            f"the truth's axes are {math.degrees(angle):.0f}° from the camera's (x right, y down, "
            f"z forward), {ONLY_POSITIONS}. If it is another sensor's, the ATE includes their distance"
        )
    return f"the truth turns otherwise than the run, {ONLY_POSITIONS}" if agreement.turns_otherwise() else ""


def _doubts(pairs: PosePairs, agreement: Agreement | None, poses: int) -> Iterator[str]:
    if len(pairs.true) < MIN_COVERED * poses:
        yield f"the truth covers only {len(pairs.true)} of the {poses} poses"
    if agreement.has_other_scale() if agreement else is_of_other_size(pairs):
        yield (
            f"the path is {pairs.scale():.3g} times the truth's size. Check the baseline or the depth scale, "
            "and the truth's units"
        )


def judge(truth: Truth, folder: ResultFolder, timeline: Timeline) -> Judgement:
    """Refuses a truth that nothing shows to be this run's, unless the user trusts it."""
    association = associate(truth, folder, timeline)
    frames = np.flatnonzero(timeline.has_pose & (association.rows >= 0))
    readings = list(_readings(truth, association, folder))
    reading, problem = readings[0], ""
    warnings = list(association.warnings)
    if len(frames) < 2:
        warnings.append(f"only {len(frames)} frame(s) have both a pose and a truth, so there is no ATE")
        return Judgement(reading.poses, frames, None, None, warnings)
    estimated = timeline.poses[frames]
    agreement = None
    if len(frames) >= MIN_POSES:
        lag = round(MOTION_SECONDS / (timeline.period or MOTION_SECONDS))
        agreements = [Agreement(PosePairs(estimated, each.poses[frames]), frames, lag) for each in readings]
        reading, agreement = _chosen(readings, agreements)
        problem = _orientation_problem(agreement)
    pairs = PosePairs(estimated, reading.poses[frames])
    if not truth.is_trusted and (agreement.is_unrelated() if agreement else is_of_other_size(pairs)):
        size = f", and the run is {pairs.scale():.3g} times its size" if is_of_other_size(pairs) else ""
        raise InputError(
            f"{truth.path} does not seem to be the truth of {folder.path}: at no mounting does it move as "
            f"the run does{size}. Check that it is this recording's, and on the camera's clock. If it is, "
            "the run has failed: --trust-truth gives its figures"
        )
    warnings += [*reading.warnings, *filter(None, [problem])]
    warnings += _doubts(pairs, agreement, int(timeline.has_pose.sum()))
    return Judgement(reading.poses, frames, pairs, None if problem else pairs.errors_since_start(), warnings)
