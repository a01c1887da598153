"""Measures each frame's pose against a keyframe, and decides when the next keyframe is due."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.se3 import angle_of, distance_of
from featmatch_ros.geometry.two_view import median
from featmatch_ros.odometry.fusion.kalman import KEYFRAME, PREVIOUS, Belief
from featmatch_ros.odometry.visual.landmarks import Landmarks, Noise, SeenLandmarks, Sightings
from featmatch_ros.odometry.visual.pose import Correspondences, PoseFit, state_prior
from featmatch_ros.odometry.visual.rig import RigErrors
from featmatch_ros.odometry.visual.vote import TUNING as VOTE
from featmatch_ros.odometry.visual.vote import Consensus, find_consensus


@dataclass(frozen=True)
class RenewalTuning:
    """A keyframe is held while the camera stands, so that the pose does not wander."""

    flow_px: float = 2.0  # median motion after which the next one is due, before the tracks drift
    riding_px: float = 0.5  # a track that has moved less since may be fixed to the camera
    min_share: float = 0.7  # and it is when no more than this share of the tracks are its inliers
    min_lone_share: float = 0.15  # of the tracks of a frame without depths; fewer may be noise in the dark
    overrated: float = 0.5  # a frame with this share of the expected noise is solved again, more strictly
    inflation: float = 1.3  # of the pose's covariance, for the landmarks that are used again
    lens_inflation: float = 3.0  # and this much more behind a real lens, where neighbouring tracks err alike
    gain: float = 0.002  # of the motion: the part of a good rig's error that changes from frame to frame


TUNING = RenewalTuning()
_EYE = np.eye(6)


class Measurement(NamedTuple):
    """A frame's pose among landmarks."""

    reference: int  # the filter's pose that it measures
    covariance: np.ndarray
    consensus: Consensus
    landmarks: Landmarks
    sightings: Sightings
    pairing: SeenLandmarks
    pairs: Correspondences
    noise: Noise  # in this frame
    skew_sigma: float  # the prior's

    @property
    def pose(self) -> np.ndarray:
        """[4, 4], the reference from the camera."""
        return self.consensus.pose

    @property
    def inliers(self) -> int:
        """How many landmarks it rests on."""
        return int(np.count_nonzero(self.consensus.inliers))


class Keyframes:
    """The keyframe's landmarks, and while they cannot be found, those of the frame before."""

    def __init__(self, sightings: Sightings) -> None:
        self._noise = Noise()
        self._standby: Landmarks | None = None
        self.landmarks = Landmarks.born(sightings, self._noise)
        self.inverse_depth = float(median(self.landmarks.points[3]))  # the scene's typical one

    def measure(self, sightings: Sightings, prior: Belief, rig: RigErrors) -> Measurement | None:
        """None if neither the keyframe nor the frame before locates the camera."""
        if len(sightings.ids) < VOTE.min_inliers:
            return None
        found = self._locate(self.landmarks, KEYFRAME, sightings, prior, rig)
        if found is None and self._standby is not None:
            found = self._locate(self._standby, PREVIOUS, sightings, prior, rig)
        if found and found.noise.track_px < TUNING.overrated * self._noise.track_px:
            self._noise = found.noise
            return self._locate(found.landmarks, found.reference, sightings, prior, rig) or found
        return found

    def _locate(
        self, landmarks: Landmarks, reference: int, sightings: Sightings, prior: Belief, rig: RigErrors
    ) -> Measurement | None:
        def surprise(fit: PoseFit) -> float:
            pose = fit.pose
            return prior.innovation(reference, pose, self._covariance(fit, pose, self._noise, rig)).chi_square

        pairing = landmarks.shared_with(sightings.ids)
        known = landmarks.take(pairing.known)
        start = prior.poses[reference]
        skew_sigma = rig.skew_share * angle_of(start) + 1e-6
        pairs = known.pair(sightings, pairing.seen, self._noise, state_prior(skew_sigma, rig.offset_sigma))
        consensus = find_consensus(pairs, known.trust, known.has_range, start, surprise, self._noise.track_px)
        if consensus is None:
            return None
        if not sightings.has_depths and consensus.inliers.sum() < TUNING.min_lone_share * len(sightings.ids):
            return None
        if consensus.reopened:
            landmarks = landmarks.with_trust(slice(None), 0.0)
        noise = self._noise.measured(pairs, consensus.fit, consensus.inliers)
        covariance = self._covariance(consensus.fit, consensus.pose, noise, rig)
        return Measurement(
            reference, covariance, consensus, landmarks, sightings, pairing, pairs, noise, skew_sigma
        )

    def _covariance(self, fit: PoseFit, pose: np.ndarray, noise: Noise, rig: RigErrors) -> np.ndarray:
        """Of the fit's `pose`, at the `noise` of its own frame."""
        inflation = TUNING.inflation + TUNING.lens_inflation * min(rig.error, 1)
        inflation *= (noise.track_px / self._noise.track_px) ** 2
        distance = distance_of(pose)
        flow = math.hypot(distance * self.inverse_depth, angle_of(pose))
        gain = TUNING.gain * rig.error
        floor = [(gain * distance) ** 2] * 3 + [(gain * flow) ** 2] * 3
        return np.asarray(fit.covariance * inflation + _EYE * floor)

    def accept(self, measurement: Measurement) -> bool:
        """Learn from a measurement. Returns whether its frame is the next keyframe."""
        reference, _, consensus, landmarks, sightings, pairing, pairs, noise, _ = measurement
        known = pairing.known
        self._noise = self._noise.towards(noise)
        self._standby = None
        motion = pairs.observed - pairs.points
        flow = np.hypot(motion[0], motion[1]) * sightings.focal
        has_moved = float(median(flow[consensus.inliers])) > TUNING.flow_px
        if reference == KEYFRAME and not has_moved:
            usable = len(sightings.ids) - landmarks.known_movers(known)
            if measurement.inliers > TUNING.min_share * usable:
                self.landmarks = landmarks.tested(known, consensus.agrees)
                return False
        landmarks = landmarks.judged(known, consensus.agrees, flow > TUNING.riding_px, has_moved)
        landmarks = landmarks.refined(known, consensus.fit, consensus.agrees)
        self.inverse_depth = float(median(landmarks.points[3][known[consensus.inliers]]))
        self.landmarks = landmarks.carried(consensus.pose, Landmarks.born(sightings, self._noise), pairing)
        return True

    def stand_by(self, sightings: Sightings | None, remember_movers: bool) -> None:
        """After a frame that was not located: if it has depths, the next one may be located against it."""
        self._standby = None
        if sightings is not None and sightings.has_depths:
            fresh = Landmarks.born(sightings, self._noise)
            self._standby = self.landmarks.vouching(fresh) if remember_movers else fresh
