"""One head between its frames: its landmarks, whether it is frozen, and what its last frame has shown."""

import math

import numpy as np

from featmatch_ros.compiled import native
from featmatch_ros.geometry.se3 import distance_of, rigid
from featmatch_ros.odometry.camera_update import Outcome, Situation, update
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import (
    HEAD_ROWS,
    KEYFRAME,
    KEYFRAME_SKEW,
    LATENT,
    LATENTS,
    STEREO_ROTATION,
    Filter,
    row_of,
)
from featmatch_ros.odometry.halves import HALVES_SIZE, verdict_of
from featmatch_ros.odometry.hidden import SUDDEN_LOSS, Hidden
from featmatch_ros.odometry.landmarks import (
    INVERSE_DEPTH,
    LANDMARK_ROWS,
    TRUST,
    VARIANCE,
    Head,
)
from featmatch_ros.odometry.repeats import RepeatWatch
from featmatch_ros.odometry.status import Reason
from featmatch_ros.odometry.views import ranged_in, shared_by, view_of, with_start
from featmatch_ros.tracking.config import FixedTuning
from featmatch_ros.tracking.tracks import StereoFault, Tracks, ViewFault

DEPTH_BASELINE = 0.075  # metres: a depth camera's readings count as those of such a pair
DEPTH_RIG = rigid(np.zeros(3), np.array([DEPTH_BASELINE, 0.0, 0.0]))
SAME_RIG = 1e-5  # metres and radians: the rounding of P[3] over another focal length
RECENT = 0.25  # seconds
LONGER_BASELINE = 2.0  # for one camera, whose map's unit drifts if its depths come from the shortest steps
FIRST_NOISE = 0.3  # pixels, until it has been measured
MIN_DISPARITY = 1.0  # pixels, of the scene's typical depth
# Pixels off the epipolar lines: with perfect lenses, with a good calibration, and with a poor one.
MATCHING_NOISE, USUAL_MISFIT, MAX_MISFIT = 0.06, 0.15, 1.0
UNKNOWN_MISFIT = 2.0  # times the usual one


class HeadState:
    """It owns a head's rows of the filter, which start from the calibration that the tracks give."""

    def __init__(
        self, number: int, mounting: np.ndarray, tracks: Tracks, state: Filter, config: OdometryConfig
    ) -> None:
        is_stereo = tracks.left_from_right is not None
        rig = (
            DEPTH_RIG
            if tracks.left_from_right is None
            else np.array(tracks.left_from_right, float, order="C")
        )
        ids, landmarks = np.zeros(0, np.uint32), np.zeros((LANDMARK_ROWS, 0))
        focal, noise = float(tracks.focal_length), np.full(3, FIRST_NOISE)
        mounting = np.array(mounting, float, order="C")
        self.head = Head(
            number, mounting, rig, is_stereo, focal, noise, np.eye(4), np.zeros(HALVES_SIZE), ids, landmarks
        )
        self.hidden: Hidden | None = None
        self.standby: Head | None = None  # with the landmarks of its last frame, if that was not located
        self.repeats = RepeatWatch()
        self.reset_count = tracks.reset_count
        self.unseen = 0.0  # seconds since it was located, or since its keyframe
        self.has_had_range = is_stereo
        self.inliers = 0  # of its last frame; of a first one, its ranged tracks
        self.unranged = 0  # frames in a row
        self.disparity = 0.0  # pixels, of the scene's typical depth
        self.has_moved = False  # its last frame, from the keyframe
        self.disagreement = 0.0  # of the halves of its view, as a share of a step
        self._fit: Reason | None = None  # what that says of the calibration
        self._located: tuple[Tracks, float] | None = None  # its last such frame, and that one's interval
        self._rig_bytes = _bytes_of(tracks)
        self._pixels = focal * distance_of(rig)

        first = row_of(KEYFRAME + number)
        rows = np.arange(first + STEREO_ROTATION, first + HEAD_ROWS)
        stereo = np.array([*[config.stereo_rotation] * 3, config.stereo_delay]) * is_stereo
        sigmas = [*stereo, config.readout, *[0.0] * (LATENT - KEYFRAME_SKEW), *[1.0] * LATENTS]
        state.reset(rows, 0.0, sigmas)

    def fits(self, tracks: Tracks) -> bool:
        """Whether the tracks are of the same rig. Its lenses may have changed, for landmarks are rays.

        After a misfit, other lenses are a mended calibration, and nothing that was learnt before holds.
        """
        if self._fit and tracks.focal_length != self.head.focal:
            return False
        if _bytes_of(tracks) == self._rig_bytes:
            return True
        rig = tracks.left_from_right
        return (
            rig is not None
            and self.head.is_stereo
            and np.allclose(rig, self.head.left_from_right, rtol=0, atol=SAME_RIG)
        )

    def zoom(self, focal: float) -> None:
        """Take another focal length, by which the noises in pixels become angles."""
        self._pixels *= focal / self.head.focal
        self.head = self.head._replace(focal=focal)
        self.standby = self.standby and self.standby._replace(focal=focal)

    def forget(self) -> None:
        """Drop the landmarks."""
        self.standby = self.hidden = None
        self.head = self.head._replace(ids=np.zeros(0, np.uint32), landmarks=np.zeros((LANDMARK_ROWS, 0)))

    def forgive(self) -> None:
        """Give the supposed movers another chance, when nothing else has been seen for long."""
        np.maximum(self.head.landmarks[TRUST], 0.0, out=self.head.landmarks[TRUST])

    def update(self, state: Filter, tracks: Tracks, situation: Situation, config: OdometryConfig) -> Outcome:
        """Correct the filter by a frame."""
        head, view = self.head, view_of(tracks)
        if self.hidden and shared_by(head, view.ids) < 2 * config.min_inliers:
            head = self.head = self.hidden.restored_to(head, view.ids)
        if self.unseen > RECENT:
            view = with_start(view, head, config)
        if not self.has_had_range:
            config = config._replace(keyframe_flow=LONGER_BASELINE * config.keyframe_flow)
        outcome = native(update)(state, head, view, situation, config)
        self.inliers = outcome.inliers or outcome.ranged * (not len(head.ids))
        self.has_moved = outcome.has_moved
        if outcome.inliers:
            self._located = tracks, situation.interval
        if outcome.is_keyframe:
            renewed = Head(*head[:-2], outcome.ids, outcome.landmarks)
            if outcome.inliers:
                self._note_step(outcome.shared)
            self.head, self.standby = (
                (renewed, None) if outcome.inliers or not len(head.ids) else (head, renewed)
            )
        if outcome.inliers or outcome.is_keyframe:
            self.unseen *= self.standby is not None
            self.disparity = outcome.inverse_depth * self._pixels
            self.unranged = 0 if outcome.ranged else self.unranged + 1
            self.has_had_range |= outcome.ranged > 0
        return outcome

    def recants(self, tracks: Tracks) -> bool:
        """Whether it was last located by tracks that rested, and these say that such are not the scene."""
        if tracks.view_fault is not ViewFault.FIXED or self._located is None:
            return False
        (last, interval), self._located = self._located, None
        return bool(np.median(np.hypot(*last.velocities.T)) * interval < FixedTuning.resting)

    def _note_step(self, shared: int) -> None:
        """Before its keyframe is replaced by a located frame, which has `shared` so many of its landmarks."""
        head = self.head
        self.disagreement, self._fit = verdict_of(head.halves)
        is_sudden = shared < (1 - SUDDEN_LOSS) * len(head.ids)
        if is_sudden and not (self.hidden and self.hidden.is_better_than(head)):
            self.hidden = Hidden(head)
        if self.hidden:
            self.hidden.follow(head.step)

    def switch(self, tracks: Tracks | None, config: OdometryConfig) -> bool:
        """Go over to the standby, unless the tracker has recovered the old landmarks or may yet do so."""
        standby, self.standby = self.standby, None
        if standby is None:
            return False
        if tracks is not None:
            old, new = (shared_by(each, tracks.ids) for each in (self.head, standby))
            if new < max(old, config.min_inliers):
                return False
        self.head, self.hidden, self.unseen = standby, None, 0.0
        return True

    def may_go_unranged(self, tracks: Tracks, config: OdometryConfig) -> bool:
        """Whether tracks without depths may replace its landmarks. Those of a dark image must not."""
        has_better = self.has_had_range and len(self.head.ids) > 0 and self.unseen < config.memory
        return not has_better and bool(np.count_nonzero(tracks.ages) >= 2 * config.min_inliers)

    @property
    def is_alive(self) -> bool:
        """Whether its last frame was located, and is recent."""
        return self.inliers > 0 and self.unseen < RECENT

    @property
    def is_triangulated(self) -> bool:
        """Whether half of its depths are known to a tenth. Until then the map's unit still shifts."""
        table = self.head.landmarks
        return bool(
            np.count_nonzero(table[VARIANCE] < (0.1 * table[INVERSE_DEPTH]) ** 2) > table.shape[1] / 2
        )

    @property
    def misfit(self) -> float:
        """As in `Sight`, by what lies across the epipolar lines. Without a right camera it is not known."""
        square = self.head.noise.item(2) ** 2 - MATCHING_NOISE**2
        return math.sqrt(max(square, 0.0)) / USUAL_MISFIT if self.head.is_stereo else UNKNOWN_MISFIT

    @property
    def range_error(self) -> float:
        """The share by which its depths may all be off: what lies across the epipolar lines may lie along."""
        return self.head.noise.item(2) / max(self.disparity, MIN_DISPARITY) if self.head.is_stereo else 0.0

    def warning(self, tracks: Tracks, ranged: int, config: OdometryConfig) -> Reason | StereoFault | None:
        """What is amiss with a frame in which so many tracks had a range."""
        if self._fit is Reason.NO_FIT or not self.has_had_range:
            return self._fit
        if ranged < config.min_inliers:
            if self.unranged == 1 and not tracks.stereo_fault:  # the keyframe has them
                return self._fit
            return tracks.stereo_fault or (Reason.NO_STEREO if self.head.is_stereo else Reason.NO_DEPTH)
        if self.head.is_stereo and self.head.noise.item(2) > MAX_MISFIT:
            return Reason.MISFIT
        is_far = self.head.is_stereo and self.disparity < MIN_DISPARITY
        is_too_far = is_far and np.count_nonzero(tracks.has_depth) < config.min_inliers
        return Reason.TOO_FAR if is_too_far else self._fit

    def why_not_located(self, tracks: Tracks, config: OdometryConfig) -> Reason | StereoFault:
        """The noise of a dark image gives tracks too, but they do not last."""
        enough = 2 * config.min_inliers
        if tracks.view_fault and len(tracks) < enough:
            return Reason(tracks.view_fault.value)
        if len(tracks) >= enough and ranged_in(tracks) >= config.min_inliers:
            return Reason.NO_CONSENSUS
        if len(tracks) < enough or (self.has_had_range and np.count_nonzero(tracks.ages) < enough):
            return tracks.stereo_fault or Reason.FEW_TRACKS
        return tracks.stereo_fault or (Reason.NO_STEREO if self.head.is_stereo else Reason.NO_DEPTH)


def _bytes_of(tracks: Tracks) -> bytes:
    return b"" if tracks.left_from_right is None else tracks.left_from_right.tobytes()
