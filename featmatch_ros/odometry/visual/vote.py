"""Decides which of the rigid motions in view is the scene's.

1. Landmarks that have proved still decide alone, where there are enough of them.
2. Each votes with the part of the view's volume that it stands for, so texture gains an object nothing.
   What moves is in front of the scene, so the near ones are given no more leverage than the far ones.
3. Where the vote is split, the rival motions are found one by one, and the prior has its say.
4. All landmarks that agree with the winner then refine it at their full weight.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.matrices import inverted
from featmatch_ros.geometry.se3 import distance_of
from featmatch_ros.geometry.two_view import median
from featmatch_ros.odometry.visual.pose import (
    Correspondences,
    PoseFit,
    linearise,
    polish,
    refine,
    search,
    weighted_quantile,
)


@dataclass(frozen=True)
class HypothesisTuning:
    """The rules of the vote."""

    min_inliers: int = 12
    gate: float = 35.0  # the chi-square beyond which a landmark disagrees
    max_px: float = 1.2  # the most noise that may widen that gate
    cells: int = 6  # along each side of the view; in depth, a cell is an octave
    far: float = 0.02  # 1 / metres: all that is farther is one layer
    background: float = 0.3  # the farthest share of the votes
    clear_share: float = 0.7  # of the votes: with more, no rival is looked for
    min_share: float = 0.25
    noise_jump: float = 6.0  # in variance; more suggests a compromise between two motions
    searches: int = 3
    vote_weight: float = 6.0  # the log-likelihood of e times as many votes
    stray_share: float = 0.03  # of the votes, which any motion may get by chance
    doubt_margin: float = 3.0  # a rival whose log-likelihood is this near may be the scene
    max_surprise: float = 40.0  # the prior's chi-square counts up to this
    max_drag: float = 12.0  # the chi-square by which the near landmarks may move the winner
    scale_slack: float = 0.01  # of the translation, by which the calibration alone sets near against far


TUNING = HypothesisTuning()
_QUORUM = 2 * TUNING.min_inliers
_QUARTILE_CHI_SQUARE = 1.21  # of three degrees of freedom
_TRANSLATION = np.diag([1.0, 1.0, 1.0, 0.0, 0.0, 0.0])


class Consensus(NamedTuple):
    """The scene's motion."""

    fit: PoseFit
    pose: np.ndarray  # [4, 4], the fit's
    agrees: np.ndarray  # [N] bool, whether trusted or not
    inliers: np.ndarray  # [N] bool: those that agree and were used
    proven: bool  # enough of them had proved still before
    reopened: bool  # the landmarks' past was set aside
    rival: np.ndarray | None  # another pose [4, 4] that may as well be the true one


class _Winner(NamedTuple):
    fit: PoseFit
    ratio: float  # of the noise's variance to the expected
    rival: np.ndarray | None = None


def find_consensus(
    pairs: Correspondences,
    trust: np.ndarray,
    has_range: np.ndarray,
    start: np.ndarray,
    surprise: Callable[[PoseFit], float],
    sigma_px: float,
) -> Consensus | None:
    """None if no motion has enough support. `trust` and `has_range` are as in `Landmarks`.

    `start` is the prior's pose, and `surprise` a fit's chi-square under the prior. `sigma_px` is the noise
    that the pairs are weighed by.
    """
    if len(trust) < TUNING.min_inliers:
        return None
    cells = _cells(pairs)
    if reopened := _has_lost_the_background(pairs, cells, trust, has_range):
        trust = np.zeros_like(trust)
    eligible = _eligible(cells, trust, has_range)
    proven = eligible & (trust > 0)
    max_ratio = max(1.0, (TUNING.max_px / sigma_px) ** 2)
    winner = None
    if np.count_nonzero(proven) >= _QUORUM:
        winner = _elect(pairs, _votes(cells, proven), start, surprise, max_ratio)
    if winner is None and np.count_nonzero(eligible) >= TUNING.min_inliers:
        winner = _elect(pairs, _votes(cells, eligible), start, surprise, max_ratio)
        if winner and _is_a_known_mover(pairs, trust, winner.fit.chi_square < TUNING.gate * winner.ratio):
            return None
    if winner is None:
        return None
    fit = _polished(pairs, winner, eligible)
    agrees = fit.chi_square < TUNING.gate * winner.ratio
    inliers = agrees & eligible
    if np.count_nonzero(inliers) < TUNING.min_inliers:
        return None
    is_proven = bool(np.count_nonzero(agrees & proven) >= TUNING.min_inliers)
    rival = start if reopened and winner.rival is None else winner.rival
    return Consensus(fit, fit.pose, agrees, inliers, is_proven, reopened, rival)


def _cells(pairs: Correspondences) -> np.ndarray:
    """The index [N] of the cell of the view's volume that each landmark lies in."""
    directions = np.arctan(pairs.observed[:2])
    directions -= directions.min(1, keepdims=True)
    directions *= TUNING.cells / (directions.max(1, keepdims=True) + 1e-6)
    column_and_row = directions.astype(int)
    layer = np.frexp(np.maximum(pairs.points[3] / TUNING.far, 1.0))[1]  # the exponent of two
    return np.asarray(layer * TUNING.cells**2 + column_and_row[1] * TUNING.cells + column_and_row[0])


def _has_lost_the_background(
    pairs: Correspondences, cells: np.ndarray, trust: np.ndarray, has_range: np.ndarray
) -> bool:
    """Whether the supposed movers are most of the view and lie behind the rest. Then all must vote anew."""
    movers = has_range & (trust < 0)
    if np.count_nonzero(movers) < _QUORUM:
        return False
    proven = has_range & (trust > 0)
    return _lie_behind(pairs, movers, proven) and bool(_votes(cells, movers | proven) @ movers > 0.5)


def _eligible(cells: np.ndarray, trust: np.ndarray, has_range: np.ndarray) -> np.ndarray:
    """Not those that have moved, nor newcomers among them, nor those without a range while others have one.

    Without a range, a point that rides with the camera passes for one at infinity.
    """
    among_movers = np.bincount(cells, trust)[cells] < -TUNING.min_inliers / 2
    eligible = (trust > 0) | ((trust == 0) & ~among_movers)
    ranged = eligible & has_range
    return np.asarray(ranged if np.count_nonzero(ranged) >= _QUORUM else eligible)


def _votes(cells: np.ndarray, voters: np.ndarray) -> np.ndarray:
    """Shares [N] that sum to 1. The voters of one cell share a vote."""
    ballots = voters.astype(float)
    counts = np.bincount(cells, ballots)
    return np.asarray(ballots / (np.maximum(counts[cells], 1.0) * np.count_nonzero(counts)))


def _is_a_known_mover(pairs: Correspondences, trust: np.ndarray, agrees: np.ndarray) -> bool:
    """Whether a motion's followers with a past are mostly movers, and the others do not lie behind them."""
    movers = agrees & (trust < 0)
    if movers.sum() < max(TUNING.min_inliers, 3 * (agrees & (trust > 0)).sum()):
        return False
    return not _lie_behind(pairs, agrees & ~movers, movers)


def _lie_behind(pairs: Correspondences, far: np.ndarray, near: np.ndarray) -> bool:
    """Whether one group of landmarks is typically twice as far as another."""
    return bool(far.any() and near.any() and 2 * median(pairs.points[3, far]) < median(pairs.points[3, near]))


def _elect(
    pairs: Correspondences,
    votes: np.ndarray,
    start: np.ndarray,
    surprise: Callable[[PoseFit], float],
    max_ratio: float,
) -> _Winner | None:
    """The motion nearest the prior if it has a clear majority, and else the likeliest of several."""
    background = max(weighted_quantile(pairs.points[3], votes, TUNING.background), TUNING.far)
    farness = background / np.maximum(pairs.points[3], background)
    say = votes * farness * farness
    first, ratio = refine(pairs, linearise(pairs, start), say / say.max())
    is_sharp = ratio < min(TUNING.noise_jump, max_ratio)
    if is_sharp and votes.dot(first.chi_square < TUNING.gate * ratio) > TUNING.clear_share:
        return _Winner(first, ratio)

    fits = _motions(pairs, votes, say, first, max_ratio)
    return _run_off(fits, votes, farness, _blur_ratio(fits, votes, max_ratio), surprise)


def _blur_ratio(fits: list[PoseFit], votes: np.ndarray, max_ratio: float) -> float:
    """Blur makes every landmark miss. So the noise is read off the best quarter of the best motion."""
    quartile = min(weighted_quantile(fit.chi_square, votes, 0.25) for fit in fits)
    return min(max(1.0, quartile / _QUARTILE_CHI_SQUARE), max_ratio)


def _motions(
    pairs: Correspondences, votes: np.ndarray, say: np.ndarray, first: PoseFit, max_ratio: float
) -> list[PoseFit]:
    """After the `first`, each is the largest rigid group among the voters that the one before leaves out.

    The first may be a compromise between two motions, so its misses do not pass for blur. Later ones do.
    """
    threshold = math.sqrt(TUNING.gate) / pairs.weights[0].max()
    fits = [first]
    rest = (votes > 0) & (first.chi_square >= TUNING.gate)
    for _ in range(TUNING.searches):
        pose = search(pairs, rest, threshold) if np.count_nonzero(rest) >= TUNING.min_inliers else None
        if pose is None:
            break
        start = linearise(pairs, pose)
        group = rest & (start.chi_square < TUNING.gate)
        if 2 * np.count_nonzero(group) < TUNING.min_inliers:
            break
        fits.append(refine(pairs, start, say * group / say[group].max())[0])
        misses = fits[-1].chi_square >= TUNING.gate * _blur_ratio(fits, votes, max_ratio)
        if votes @ (rest & misses) < TUNING.min_share / 2:
            break
        rest = (votes > 0) & misses
    return fits


def _run_off(
    fits: list[PoseFit],
    votes: np.ndarray,
    farness: np.ndarray,
    ratio: float,
    surprise: Callable[[PoseFit], float],
) -> _Winner | None:
    """The fit that the votes and the prior together make likeliest, and a rival that comes close."""
    support = np.maximum(1 - np.array([fit.chi_square for fit in fits]) / (TUNING.gate * ratio), 0)
    groups = (support > 0) & (votes > 0)
    standing = ((groups.sum(1) >= TUNING.min_inliers) & (groups @ votes >= TUNING.min_share)).nonzero()[0]
    if not len(standing):
        return None
    # The landmarks that suit every motion say nothing about which is the scene's.
    deciding = votes * farness * ~groups[standing].all(0)
    scores = {
        k: TUNING.vote_weight * math.log(support[k] @ deciding + TUNING.stray_share)
        - min(surprise(fits[k]), TUNING.max_surprise) / 2
        for k in standing
    }
    best, *others = sorted(scores, key=lambda k: -scores[k])
    for other in others:
        own = groups[other] & (fits[best].chi_square > 4 * TUNING.gate * ratio)
        is_distinct = np.count_nonzero(own) >= TUNING.min_inliers and votes @ own > TUNING.min_share / 2
        if is_distinct and scores[other] > scores[best] - TUNING.doubt_margin:
            return _Winner(fits[best], ratio, fits[other].pose)
    return _Winner(fits[best], ratio)


def _polished(pairs: Correspondences, winner: _Winner, eligible: np.ndarray) -> PoseFit:
    """The winner refined by all that agree, unless that drags it away (Hausman's test).

    A near object that starts to move slowly stays inside the gate point by point, but not as a whole.
    """
    robust = winner.fit
    fit = polish(pairs, robust, eligible, winner.ratio)
    drag = (fit.change - robust.change)[:6]
    slack = (TUNING.scale_slack * distance_of(fit.near.pose)) ** 2
    allowed = robust.covariance * winner.ratio + slack * _TRANSLATION
    return fit if drag.dot(inverted(allowed)).dot(drag) < TUNING.max_drag else robust
