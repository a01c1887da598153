"""The keyframe's landmarks: where each is, how well that is known, and whether it has proved still."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.geometry.two_view import inverse_depth, median
from featmatch_ros.odometry.visual.pose import Correspondences, PoseFit, project
from featmatch_ros.odometry.visual.rig import baseline_of
from featmatch_ros.odometry.visual.vote import TUNING as VOTE
from featmatch_ros.tracking.tracks import Tracks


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
    penalty: float = 2.0  # keyframes of agreement that make up for one of disagreement
    max_distrust: float = 10.0


TUNING = LandmarkTuning()
MEDIAN_SQUARE = 0.455  # of a standard normal variable
_SUM = np.ones(4)
_FIELD = np.array([1, 1, 1, 0]) / TUNING.flat_field
# The rows of `Landmarks.table`, after the four of the point.
_INVERSE_DEPTH, _VARIANCE, _HAS_RANGE, _TRUST, _MISSED = range(3, 8)


class Noise(NamedTuple):
    """The sigmas of the observations in pixels, as the residuals show them."""

    track_px: float = TUNING.start_px
    disparity_px: float = TUNING.start_px

    def measured(self, pairs: Correspondences, fit: PoseFit, used: np.ndarray) -> "Noise":
        """The noise in one frame, from the median residual of the `used` landmarks."""
        redundancy = (1 + 1e-9) - fit.near.absorbed
        squares = fit.residuals * fit.residuals / redundancy
        track = self.track_px * math.sqrt(median(squares[:2].compress(used, 1).ravel()) / MEDIAN_SQUARE)
        disparity = self.disparity_px
        informative = squares[3][used & (pairs.weights[3] > 0.0) & (redundancy[3] > 0.1)]
        if len(informative) >= 8:
            disparity *= math.sqrt(median(informative) / MEDIAN_SQUARE)
        track = min(max(track, TUNING.min_track_px), TUNING.max_px)
        return Noise(track, min(max(disparity, TUNING.min_disparity_px), TUNING.max_px))

    def towards(self, other: "Noise") -> "Noise":
        """A running geometric mean."""
        keep = TUNING.noise_memory
        track = self.track_px**keep * other.track_px ** (1 - keep)
        return Noise(track, self.disparity_px**keep * other.disparity_px ** (1 - keep))


class Sightings(NamedTuple):
    """A frame's tracks as the estimator reads them, in the order of their ids."""

    ids: np.ndarray
    observed: np.ndarray  # [4, N]: normalised coordinates, 1, and the inverse depth or 0
    sharpness: np.ndarray  # [N]: pixels for each unit of normalised coordinates
    has_range: np.ndarray  # the inverse depth was measured, even if as 0
    with_depth: int  # how many are nearer than infinity
    focal: float
    baseline: float

    @classmethod
    def of(cls, tracks: Tracks, offset: float) -> "Sightings":
        """Far stereo points, which have no depth, keep their disparity: it says that they are far.

        `offset` is added to the inverse depths.
        """
        has_depth = has_range = tracks.has_depth & (tracks.depths > 0.0)
        observed = np.empty((4, len(has_depth)))
        observed[:2] = tracks.undistorted.T
        observed[2] = 1.0
        observed[3] = np.where(has_depth, tracks.depths, np.inf)
        observed[3] = 1.0 / observed[3]
        baseline = TUNING.depth_baseline
        if tracks.left_from_right is not None:
            baseline = baseline_of(tracks.left_from_right)
            far = tracks.has_right & ~has_depth
            if np.count_nonzero(far):
                left = tracks.undistorted[far]
                right = tracks.right.undistorted[far]
                observed[3, far] = inverse_depth(left, right, inverse(tracks.left_from_right))
                has_range = has_depth | far
        observed[3] += offset * has_range
        squares = observed * observed
        order = tracks.ids.argsort()
        order = order[_SUM.dot(squares)[order] < TUNING.absurd**2]
        observed = observed.take(order, 1)
        field = _FIELD.dot(squares)[order]
        sharpness = tracks.focal_length / np.maximum(field, 1.0)
        with_depth = int(np.count_nonzero(has_depth[order]))
        focal = tracks.focal_length
        return cls(tracks.ids[order], observed, sharpness, has_range[order], with_depth, focal, baseline)

    @property
    def has_depths(self) -> bool:
        """Whether there are enough to locate another frame against."""
        return self.with_depth >= VOTE.min_inliers

    def range_weights(self, noise: Noise) -> np.ndarray:
        """1 / sigma [N] of the observed inverse depths, and 0 where there is none."""
        return np.asarray(self.sharpness * self.has_range * (self.baseline / noise.disparity_px))


class SeenLandmarks(NamedTuple):
    """The landmarks that a frame sees."""

    known: np.ndarray  # their indices among the landmarks
    seen: np.ndarray  # and among the sightings


class Landmarks(NamedTuple):
    """Points in a keyframe's axes, in the order of their tracks' ids."""

    ids: np.ndarray
    table: np.ndarray  # [8, N]: the rows of the properties below

    @property
    def points(self) -> np.ndarray:
        """[4, N]: x, y, 1 and the inverse depth."""
        return self.table[:4]

    @property
    def variances(self) -> np.ndarray:
        """Of the inverse depths."""
        return np.asarray(self.table[_VARIANCE])

    @property
    def has_range(self) -> np.ndarray:
        """Whether a depth has been measured at some time, and not only inferred."""
        return np.asarray(self.table[_HAS_RANGE] > 0.0)

    @property
    def trust(self) -> np.ndarray:
        """1 has proved still, 0 is a newcomer, and below 0 it has moved."""
        return np.asarray(self.table[_TRUST])

    @property
    def missed(self) -> np.ndarray:
        """The keyframes since each was seen."""
        return np.asarray(self.table[_MISSED])

    @classmethod
    def born(cls, sightings: Sightings, noise: Noise) -> "Landmarks":
        """A newcomer for each sighting. One without a range may be anywhere that the others are."""
        table = np.zeros((8, len(sightings.ids)))
        table[:4] = sightings.observed
        table[_HAS_RANGE] = sightings.has_range
        weights = sightings.range_weights(noise)
        ranges = sightings.observed[3][sightings.has_range]
        if len(ranges) < len(weights):
            unknown = ~sightings.has_range
            table[_INVERSE_DEPTH][unknown] = median(ranges) if len(ranges) else 0.0
            weights[unknown] = 1 / max(ranges.max(), 0.1) if len(ranges) else 1.0
        table[_VARIANCE] = 1.0 / (weights * weights)
        return cls(sightings.ids, table)

    def shared_with(self, ids: np.ndarray) -> SeenLandmarks:
        """Those that are among the sorted `ids`."""
        places = self.ids.searchsorted(ids)
        seen = (self.ids.take(places, mode="clip") == ids).nonzero()[0]
        return SeenLandmarks(places[seen], seen)

    def take(self, indices: np.ndarray) -> "Landmarks":
        """A copy of some of them."""
        return Landmarks(self.ids[indices], self.table.take(indices, 1))

    def pair(
        self, sightings: Sightings, seen: np.ndarray, noise: Noise, prior: np.ndarray
    ) -> Correspondences:
        """Each of them with the sighting in which it is `seen`."""
        weights = np.empty((4, len(seen)))
        weights[:2] = sightings.sharpness[seen] / noise.track_px
        weights[2] = 1.0 / np.sqrt(self.variances)
        weights[3] = sightings.range_weights(noise)[seen]
        return Correspondences(self.points, sightings.observed.take(seen, 1), weights, prior)

    def with_trust(self, indices: np.ndarray | slice, trust: np.ndarray | float) -> "Landmarks":
        """A copy in which some have another trust."""
        table = self.table.copy()
        table[_TRUST][indices] = trust
        return Landmarks(self.ids, table)

    def tested(self, known: np.ndarray, agrees: np.ndarray) -> "Landmarks":
        """After a frame between keyframes, which proves the newcomers that agree."""
        return self.with_trust(known[agrees & (self.trust[known] == 0.0)], 1.0)

    def judged(
        self, known: np.ndarray, agrees: np.ndarray, flows: np.ndarray, has_moved: bool
    ) -> "Landmarks":
        """At the next keyframe, which counts for or against each landmark.

        What rides with the camera agrees with the scene at times, but never `flows` in the image. So one that
        does not flow gains nothing, unless the camera stands too and it is no known mover.
        """
        before = self.trust[known]
        gains = flows if has_moved else flows | (before >= -TUNING.penalty)
        risen = np.minimum(before + gains, 1.0)
        fallen = np.maximum(np.minimum(before, 0.0) - TUNING.penalty, -TUNING.max_distrust)
        return self.with_trust(known, np.where(agrees, risen, fallen))

    def known_movers(self, known: np.ndarray) -> int:
        """How many of the `known` landmarks have disagreed more than once."""
        return int(np.count_nonzero(self.trust[known] < -TUNING.penalty))

    def vouching(self, fresh: "Landmarks") -> "Landmarks":
        """The `fresh` landmarks with the trust that they have here."""
        known, seen = self.shared_with(fresh.ids)
        return fresh.with_trust(seen, self.trust[known])

    def refined(self, known: np.ndarray, fit: PoseFit, agrees: np.ndarray) -> "Landmarks":
        """With the fit's inverse depths. Those of the landmarks that disagree are void."""
        table = self.table.copy()
        table[_INVERSE_DEPTH][known] += fit.depth_changes()
        table[_VARIANCE][known] = np.where(agrees, 1.0 / fit.near.depth_information, np.inf)
        return Landmarks(self.ids, table)

    def carried(
        self, keyframe_from_camera: np.ndarray, fresh: "Landmarks", pairing: SeenLandmarks
    ) -> "Landmarks":
        """The `fresh` landmarks of the next keyframe with what is known of them, and those out of sight."""
        known, seen = pairing
        points, shrink = project(inverse(keyframe_from_camera), self.points)
        stretch = shrink * shrink
        slide = TUNING.depth_drift * points[3]
        variances = self.variances * stretch * stretch + slide * slide
        older = self.table.copy()
        older[:4] = points
        older[_VARIANCE] = variances
        older[_MISSED] += 1.0

        fresh.trust[seen] = self.trust[known]
        better = variances[known] < fresh.variances[seen]
        heirs = seen[better]
        sources = known[better]
        fresh.table[_INVERSE_DEPTH][heirs] = points[3][sources]
        fresh.variances[heirs] = variances[sources]
        fresh.table[_HAS_RANGE][heirs[self.has_range[sources]]] = 1.0

        waiting = (self.missed < TUNING.forget_after) & (shrink < 4.0) & (variances < np.inf)
        waiting[known] = False
        ids = np.concatenate([self.ids[waiting], fresh.ids])
        table = np.concatenate([older.compress(waiting, 1), fresh.table], 1)
        return Landmarks(ids, table).take(ids.argsort())

    def positions(self) -> np.ndarray:
        """Those in sight that have not moved and whose depth is known to a third, as points [N, 3]."""
        chosen = (self.trust >= 0) & (self.missed == 0) & (self.points[3] > 3 * np.sqrt(self.variances))
        return np.asarray((self.points[:3, chosen] / self.points[3, chosen]).T)
