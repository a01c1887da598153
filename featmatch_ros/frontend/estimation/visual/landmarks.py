"""The keyframe's landmarks: where each is, how well that is known, and whether it has proved still."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.estimation.se3 import inverse
from featmatch_ros.frontend.estimation.two_view import inverse_depth
from featmatch_ros.frontend.estimation.visual.pose import Correspondences, Fit, median, project
from featmatch_ros.frontend.estimation.visual.rig import baseline_of
from featmatch_ros.frontend.estimation.visual.vote import TUNING as VOTE
from featmatch_ros.frontend.results import Tracks


@dataclass(frozen=True)
class LandmarkTuning:
    """How observations are weighed, and how long landmarks are remembered."""

    start_px: float = 0.3  # the sigma of a track's step and of a disparity, until they have been measured
    min_track_px: float = 0.03
    min_disparity_px: float = 0.05
    max_px: float = 1.5
    noise_memory: float = 0.5  # the share of the noise's estimate that a frame leaves as it was
    depth_baseline: float = 0.075  # metres: a depth camera's readings count as this stereo pair's
    depth_drift: float = 0.01  # of an inverse depth for each keyframe, as a track slides on its surface
    flat_field: float = 2.5  # 1 + x^2 + y^2, beyond which the lens is a fisheye whose pixels grow with it
    absurd: float = 1e3  # a normalised coordinate or an inverse depth that no camera gives
    forget_after: int = 8  # keyframes for which a landmark that is out of sight waits to be recovered
    penalty: int = 2  # keyframes of agreement that make up for one of disagreement
    max_distrust: int = 10


TUNING = LandmarkTuning()
MEDIAN_SQUARE = 0.455  # of a standard normal variable


class Noise(NamedTuple):
    """The sigmas of the observations in pixels, as the residuals show them."""

    track_px: float = TUNING.start_px
    disparity_px: float = TUNING.start_px

    def measured(self, pairs: Correspondences, fit: Fit, used: np.ndarray) -> "Noise":
        """The noise in one frame, from the median residual of the `used` landmarks."""
        squares = fit.residuals[:3] ** 2 / (fit.redundancy[:3] + 1e-9)
        track = self.track_px * (median(squares[:2, used].ravel()) / MEDIAN_SQUARE) ** 0.5
        disparity = self.disparity_px
        informative = squares[2, used & (pairs.weights[2] > 0) & (fit.redundancy[2] > 0.1)]
        if len(informative) >= 8:
            disparity *= (median(informative) / MEDIAN_SQUARE) ** 0.5
        track = min(max(track, TUNING.min_track_px), TUNING.max_px)
        return Noise(track, min(max(disparity, TUNING.min_disparity_px), TUNING.max_px))

    def towards(self, other: "Noise") -> "Noise":
        """A running geometric mean."""
        keep = TUNING.noise_memory
        return Noise(*(old**keep * new ** (1 - keep) for old, new in zip(self, other, strict=True)))


class Sightings(NamedTuple):
    """A frame's tracks as the estimator reads them, in the order of their ids."""

    ids: np.ndarray
    observed: np.ndarray  # [3, N]: normalised coordinates, and the inverse depth or 0
    has_range: np.ndarray  # the inverse depth was measured, even if as 0
    with_depth: int  # how many are nearer than infinity
    focal: float
    baseline: float

    @classmethod
    def of(cls, tracks: Tracks, offset: float) -> "Sightings":
        """Far stereo points, which have no depth, keep their disparity: it says that they are far.

        `offset` is added to the inverse depths.
        """
        observed = np.zeros((3, len(tracks)))
        observed[:2] = tracks.undistorted.T
        has_range = tracks.has_depth & (tracks.depths > 0)
        np.divide(1, tracks.depths, out=observed[2], where=has_range)
        has_depth = has_range
        baseline = TUNING.depth_baseline
        if tracks.left_from_right is not None:
            baseline = baseline_of(tracks.left_from_right)
            far = tracks.has_right & ~has_range
            if far.any():
                left = tracks.undistorted[far]
                right = tracks.right.undistorted[far]
                observed[2, far] = inverse_depth(left, right, inverse(tracks.left_from_right))
                has_range = has_range | far
        observed[2] += offset * has_range
        order = tracks.ids.argsort()
        order = order[(np.abs(observed).sum(0) < TUNING.absurd)[order]]
        ids = tracks.ids[order]
        with_depth = int(np.count_nonzero(has_depth[order]))
        return cls(ids, observed.take(order, 1), has_range[order], with_depth, tracks.focal_length, baseline)

    @property
    def has_depths(self) -> bool:
        """Whether there are enough to locate another frame against."""
        return self.with_depth >= VOTE.min_inliers

    def weights(self, noise: Noise) -> np.ndarray:
        """1 / sigma [3, N] of what is observed."""
        x, y, _ = self.observed
        sharpness = self.focal / np.maximum((1 + x * x + y * y) / TUNING.flat_field, 1)
        weights = np.empty(self.observed.shape)
        weights[:2] = sharpness / noise.track_px
        weights[2] = sharpness * self.has_range * (self.baseline / noise.disparity_px)
        return weights


class Landmarks(NamedTuple):
    """Points in a keyframe's axes, in the order of their tracks' ids."""

    ids: np.ndarray
    points: np.ndarray  # [4, N]: x, y, 1 and the inverse depth
    variances: np.ndarray  # of the inverse depths
    trust: np.ndarray  # 1 has proved still, 0 is a newcomer, and below 0 it has moved
    has_range: np.ndarray  # its depth has been measured at some time, and not only inferred
    missed: np.ndarray  # keyframes since it was seen

    @classmethod
    def born(cls, sightings: Sightings, noise: Noise) -> "Landmarks":
        """A newcomer for each sighting. One without a range may be anywhere that the others are."""
        count = len(sightings.ids)
        ranges = sightings.observed[2, sightings.has_range]
        typical = median(ranges) if len(ranges) else 0.0
        nearest = max(float(ranges.max()), 0.1) if len(ranges) else 1.0
        points = np.ones((4, count))
        points[:2] = sightings.observed[:2]
        points[3] = np.where(sightings.has_range, sightings.observed[2], typical)
        variances = 1 / (sightings.weights(noise)[2] ** 2 + ~sightings.has_range / nearest**2)
        return cls(
            sightings.ids,
            points,
            variances,
            np.zeros(count, int),
            sightings.has_range.copy(),
            np.zeros(count, int),
        )

    def shared_with(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the landmarks that are among the sorted `ids`, and their indices there."""
        places = np.minimum(self.ids.searchsorted(ids), len(self.ids) - 1)
        seen = (self.ids[places] == ids).nonzero()[0]
        return places[seen], seen

    def pair(
        self,
        sightings: Sightings,
        known: np.ndarray,
        seen: np.ndarray,
        noise: Noise,
        skew_sigma: float,
        offset_sigma: float,
    ) -> Correspondences:
        """The `known` landmarks with the sightings in which they are `seen`."""
        weights = np.empty((4, len(known)))
        weights[:3] = sightings.weights(noise).take(seen, 1)
        weights[3] = self.variances[known] ** -0.5
        return Correspondences(
            self.points.take(known, 1), sightings.observed.take(seen, 1), weights, skew_sigma, offset_sigma
        )

    def tested(self, known: np.ndarray, agrees: np.ndarray) -> "Landmarks":
        """After a frame between keyframes, which proves the newcomers that agree."""
        trust = self.trust.copy()
        trust[known] = np.where(trust[known] == 0, agrees, trust[known])
        return self._replace(trust=trust)

    def judged(
        self, known: np.ndarray, agrees: np.ndarray, flows: np.ndarray, has_moved: bool
    ) -> "Landmarks":
        """At the next keyframe, which counts for or against each landmark.

        What rides with the camera agrees with the scene at times, but never `flows` in the image. So one that
        does not flow gains nothing, unless the camera stands too and it is no known mover.
        """
        before = self.trust[known]
        risen = np.minimum(before + (flows | ((before >= -TUNING.penalty) & (not has_moved))), 1)
        fallen = np.maximum(np.minimum(before, 0) - TUNING.penalty, -TUNING.max_distrust)
        trust = self.trust.copy()
        trust[known] = np.where(agrees, risen, fallen)
        return self._replace(trust=trust)

    def known_movers(self, known: np.ndarray) -> int:
        """How many of the `known` landmarks have disagreed more than once."""
        return int(np.count_nonzero(self.trust[known] < -TUNING.penalty))

    def vouching(self, fresh: "Landmarks") -> "Landmarks":
        """The `fresh` landmarks with the trust that they have here."""
        known, seen = self.shared_with(fresh.ids)
        trust = fresh.trust.copy()
        trust[seen] = self.trust[known]
        return fresh._replace(trust=trust)

    def refined(self, known: np.ndarray, fit: Fit, agrees: np.ndarray) -> "Landmarks":
        """With the fit's inverse depths. Those of the landmarks that disagree are void."""
        points = self.points.copy()
        points[3, known] = fit.inverse_depths
        variances = self.variances.copy()
        variances[known] = np.where(agrees, 1 / fit.depth_information, np.inf)
        return self._replace(points=points, variances=variances)

    def carried(self, keyframe_from_camera: np.ndarray, fresh: "Landmarks") -> "Landmarks":
        """The `fresh` landmarks of the next keyframe with what is known of them, and those out of sight."""
        points, shrink = project(inverse(keyframe_from_camera), self.points)
        variances = self.variances * shrink**4 + (TUNING.depth_drift * points[3]) ** 2
        known, seen = self.shared_with(fresh.ids)
        fresh.trust[seen] = self.trust[known]
        better = variances[known] < fresh.variances[seen]
        fresh.points[3, seen[better]] = points[3, known[better]]
        fresh.has_range[seen[better]] |= self.has_range[known[better]]
        fresh.variances[seen[better]] = variances[known[better]]

        waiting = (self.missed < TUNING.forget_after) & (shrink < 4) & np.isfinite(variances)
        waiting[known] = False
        kept = waiting.nonzero()[0]
        older = Landmarks(self.ids, points, variances, self.trust, self.has_range, self.missed + 1)
        columns = [
            np.concatenate([old.take(kept, -1), new], -1) for old, new in zip(older, fresh, strict=True)
        ]
        order = columns[0].argsort()
        return Landmarks(*(column.take(order, -1) for column in columns))

    def positions(self) -> np.ndarray:
        """Those in sight that have not moved and whose depth is known to a third, as points [N, 3]."""
        chosen = (self.trust >= 0) & (self.missed == 0) & (self.points[3] > 3 * np.sqrt(self.variances))
        return np.asarray((self.points[:3, chosen] / self.points[3, chosen]).T)
