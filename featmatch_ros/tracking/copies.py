"""Tells the copies of a repeating texture apart by their looks, where no motion says which is the match.

The networks and flow take any copy. Few tiles are exactly alike, so a larger patch than a track's, compared
with every copy, mostly finds the true one. A few such matches then guide the rest.
"""

from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.tracking.config import LookAlikeTuning
from featmatch_ros.tracking.guide import KnownMotion
from featmatch_ros.tracking.look_alikes import patches_at
from featmatch_ros.tracking.spacing import inside
from featmatch_ros.tracking.state import Picture

STEP, HALF_PATCH = 4, 16  # pixels between a patch's samples, and to its edge
BLUR = 2.0  # a sigma in pixels, after which a shift by one changes a patch about linearly
NEARBY = 128  # pixels around a point in which its own image is probed for copies


class Sure(NamedTuple):
    """Matches [M, 2] on repeating texture. There are none if most copies are too alike."""

    starts: np.ndarray
    ends: np.ndarray


def _spread(points: np.ndarray, count: int) -> np.ndarray:
    return points[np.linspace(0, len(points) - 1, min(count, len(points))).astype(int)]


def _unit_patches(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    patches = patches_at(grey, points, STEP)
    return np.asarray(patches / np.sqrt(np.einsum("ij,ij->i", patches, patches) + 1e-6)[:, None])


def _misfits(grey: np.ndarray, places: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """1 less the correlation of each place's patch with the unit patch `wanted`. `@` would wake BLAS."""
    return np.asarray(1 - np.einsum("ij,j->i", _unit_patches(grey, places), wanted))


def _on_line(left: Picture, right: Picture, point: np.ndarray, rig: KnownMotion, limit: float) -> np.ndarray:
    """The places [K, 2] on its epipolar line, over half of the image, whose misfit is under the limit."""
    assert rig.translation is not None
    disparities = np.arange(-1, max(right.size) // 2)
    line = rig.moved(point[None], disparities / (rig.target.focal_length * np.linalg.norm(rig.translation)))
    line = np.nan_to_num(line, nan=-1)
    misfits = _misfits(right.grey, line, _unit_patches(left.grey, point[None])[0])
    is_dip = misfits[1:-1] < np.minimum(misfits[:-2], misfits[2:]).clip(max=limit)
    return np.asarray(line[1:-1][is_dip & inside(line[1:-1], right.size)])


def _likeness(source: Picture, target: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The correlation of the point's patch with each of the target's, which is at half size."""
    patch = cv2.getRectSubPix(source.shrunk(1), (HALF_PATCH + 1, HALF_PATCH + 1), (point / 2).tolist())
    return cv2.matchTemplate(target, patch, cv2.TM_CCOEFF_NORMED)


def _anywhere(source: Picture, target: Picture, point: np.ndarray, limit: float) -> np.ndarray:
    """The same for the whole image."""
    likeness = _likeness(source, target.shrunk(1), point)
    is_peak = (likeness > 1 - limit) & (likeness == cv2.dilate(likeness, np.ones((5, 5), np.uint8)))
    return 2.0 * np.argwhere(is_peak)[:, ::-1] + HALF_PATCH


def _likest(
    images: list[np.ndarray], point: np.ndarray, places: np.ndarray, axes: np.ndarray, period: float
) -> tuple[np.ndarray, float, float]:
    """The best of the places, its misfit, and the least that is a period away.

    Each place is first aligned along the unit vectors `axes` [A, 2].
    """
    if not len(places):
        return point, 1.0, 1.0
    before, after = images
    wanted = _unit_patches(before, point[None])[0]
    steps = np.linalg.pinv((_unit_patches(before, point + axes) - _unit_patches(before, point - axes)) / 2)
    for _ in range(2):
        shifts = np.einsum("ij,jk->ik", _unit_patches(after, places) - wanted, steps)
        places = places - shifts.clip(-1, 1) @ axes
    misfits = _misfits(after, places, wanted)
    best = places[misfits.argmin()]
    return best, misfits.min(), misfits[np.hypot(*(places - best).T) >= period].min(initial=1)


def _told_apart(
    source: Picture,
    target: Picture,
    starts: np.ndarray,
    places: list[np.ndarray],
    axes: np.ndarray,
    tuning: LookAlikeTuning,
) -> Sure | None:
    """Each start has its `places`. None if too few look like any."""
    images = [cv2.GaussianBlur(each.grey.astype(np.float32), (0, 0), BLUR) for each in (source, target)]
    found = [_likest(images, *each, axes, tuning.min_period) for each in zip(starts, places, strict=True)]
    ends, misfits, rivals = map(np.array, zip(*found, strict=True))
    is_found, is_alone = misfits < tuning.copy_misfit, rivals > tuning.told_apart * misfits
    if np.count_nonzero(is_found & is_alone) < len(starts) / 3:
        return Sure(starts[:0], ends[:0]) if 2 * np.count_nonzero(is_found) > len(starts) else None
    starts, ends = starts[is_found & is_alone], ends[is_found & is_alone]
    # Where the usual offset leads out of the image, the true copy cannot have been among the places.
    expected = starts + np.median(ends - starts, 0)
    is_seen = ((expected > HALF_PATCH) & (expected + HALF_PATCH < target.size)).all(1)
    return Sure(starts[is_seen], ends[is_seen])


def sure_in_stereo(
    left: Picture, right: Picture, points: np.ndarray, rig: KnownMotion, tuning: LookAlikeTuning
) -> Sure | None:
    """For some of the left `points` [N, 2]. None unless the texture repeats along the epipolar lines."""
    for count in (tuning.probes, tuning.searched):
        starts = _spread(points, count)
        places = [_on_line(left, right, point, rig, tuning.rival_misfit) for point in starts]
        if sum(len(each) > 1 for each in places) < max(len(starts), tuning.probes) / 2:
            return None
    assert rig.translation is not None
    along = np.eye(2)[None, np.abs(rig.translation[:2]).argmax()]
    return _told_apart(left, right, starts, places, along, tuning)


def has_copies(picture: Picture, points: np.ndarray, tuning: LookAlikeTuning) -> bool:
    """Whether the texture repeats around most of the `points` [N, 2]. Along an edge it only stays alike."""
    half, singles = picture.shrunk(1), 0
    if len(points) < tuning.probes or min(half.shape) <= NEARBY // 2:
        return False
    for point in _spread(points, tuning.probes):
        left, top = (max(round(each - NEARBY) // 2, 0) for each in point.tolist())
        nearby = half[top : top + NEARBY, left : left + NEARBY]
        is_alike = _likeness(picture, nearby, point) > 1 - tuning.copy_misfit
        copies = cv2.connectedComponents(is_alike.view(np.uint8))[0] - 2  # less the rest and the point itself
        singles += copies < tuning.min_copies
        if 2 * singles >= tuning.probes:
            return False
    return True


def sure_in_time(
    source: Picture, target: Picture, points: np.ndarray, tuning: LookAlikeTuning
) -> Sure | None:
    """For some of the source's `points` [N, 2]. None unless the texture repeats around them."""
    if not has_copies(source, points, tuning):
        return None
    starts = _spread(points, tuning.searched)
    places = [_anywhere(source, target, each, tuning.rival_misfit) for each in starts]
    return _told_apart(source, target, starts, places, np.eye(2), tuning)
