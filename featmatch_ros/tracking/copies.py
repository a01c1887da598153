"""Searches whole epipolar lines. On tiles or racking, the networks and flow take any copy for the match."""

from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.tracking.config import LookAlikeTuning
from featmatch_ros.tracking.guide import KnownMotion
from featmatch_ros.tracking.look_alikes import patches_at
from featmatch_ros.tracking.spacing import inside

STEP, HALF_PATCH = 4, 16  # pixels between a patch's samples, and to its edge: more than a track's own corner
BLUR = 2.0  # a sigma in pixels, after which a shift by half of one changes a patch linearly


class _Likest(NamedTuple):
    """What a point of the left image looks most like in the right one."""

    end: np.ndarray
    disparity: int
    reach: int  # the largest disparity that is in view
    misfit: float  # 1 less the correlation
    rival: float  # the least misfit that is a period or more away


def _unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1e-6)[:, None])


def _likest(
    left: np.ndarray, right: np.ndarray, point: np.ndarray, rig: KnownMotion, tuning: LookAlikeTuning
) -> _Likest:
    """Disparities go up to half of the image, by pixels. What a smaller step would mend is no misfit."""
    assert rig.translation is not None
    disparities = np.arange(-1, max(right.shape) // 2)
    inverse_depths = disparities / (rig.target.focal_length * np.linalg.norm(rig.translation))
    line = np.nan_to_num(rig.moved(point[None], inverse_depths), nan=-1)
    in_view = inside(line, right.shape[::-1])
    wanted, seen = _unit(patches_at(left, point[None], STEP))[0], _unit(patches_at(right, line, STEP))
    misfits = 1 - seen @ wanted
    dips = 1 + np.flatnonzero((misfits[1:-1] < np.minimum(misfits[:-2], misfits[2:])) & in_view[1:-1])
    if not len(dips):
        return _Likest(point, 0, 0, 1.0, 1.0)
    slopes = _unit(seen[dips + 1] - seen[dips - 1])
    misfits = misfits[dips] - (slopes * (wanted - seen[dips])).sum(1) ** 2 / 2
    best = dips[misfits.argmin()]
    rival = misfits[np.abs(dips - best) >= tuning.min_period].min(initial=1)
    return _Likest(line[best], disparities[best], disparities[in_view].max(), misfits.min(), rival)


def sure_matches(
    left: np.ndarray, right: np.ndarray, points: np.ndarray, rig: KnownMotion, tuning: LookAlikeTuning
) -> tuple[np.ndarray, np.ndarray] | None:
    """The starts and ends [M, 2] of some `points` [N, 2] whose copies the grey images tell apart.

    None unless the texture repeats along the lines, and no points if most copies are too alike.
    """

    def spread(count: int) -> np.ndarray:
        return points[np.linspace(0, len(points) - 1, min(count, len(points))).astype(int)]

    rivals = [_likest(left, right, point, rig, tuning).rival for point in spread(tuning.probes)]
    if 2 * sum(rival < tuning.rival_misfit for rival in rivals) < tuning.probes:
        return None
    starts = spread(tuning.searched)
    left, right = (cv2.GaussianBlur(each.astype(np.float32), (0, 0), BLUR) for each in (left, right))
    found = [_likest(left, right, point, rig, tuning) for point in starts]
    ends, disparities, reaches, misfits, others = map(np.array, zip(*found, strict=True))
    is_found, is_alone = misfits < tuning.copy_misfit, others > tuning.told_apart * misfits
    if 2 * np.count_nonzero(is_found & ~is_alone) > len(starts):
        return starts[:0], ends[:0]
    is_sure = is_found & is_alone
    if np.count_nonzero(is_sure) < len(starts) / 3:
        return None
    is_sure &= reaches > np.median(disparities[is_sure]) + HALF_PATCH  # or the true copy may be out of view
    return starts[is_sure], ends[is_sure]
