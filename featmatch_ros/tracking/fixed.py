"""Tells what is fixed to the camera from the scene: it rests in the image while the camera moves.

The backends reject such tracks while they are a minority, and the steps are long. In slow motion they pass,
and `lag.py` finds them. Where they are most of the view, they agree that the camera stands, and it takes
that or the evidence of `witnesses.py` to contradict them.
"""

import logging
import math

import cv2
import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.matching.matches import Matches
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.tracking import witnesses
from featmatch_ros.tracking.config import FixedTuning, TrackerConfig
from featmatch_ros.tracking.lag import LagCheck
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame, TrackState
from featmatch_ros.tracking.tracks import ViewFault

log = logging.getLogger(__name__)


class _GyroRange:
    """Whether the gyro has always read the same. That may be a bias, however large it is."""

    def __init__(self, tuning: FixedTuning) -> None:
        self._tuning = tuning
        self._seconds = 0.0
        self._rate = self._lowest = self._highest = np.zeros(3)
        self._has_varied = False

    @property
    def is_constant(self) -> bool:
        """False until it has been watched for long enough."""
        return not self._has_varied and self._seconds > self._tuning.gyro_patience

    def add(self, samples: ImuSamples | None) -> None:
        """Take in a frame's samples."""
        if samples is None or self._has_varied:
            return
        tuning = self._tuning
        self._seconds += samples.duration
        weight = min(samples.duration / min(self._seconds, tuning.gyro_smoothing), 1.0)
        self._rate = self._rate + weight * (samples.gyro.mean(0) - self._rate)
        if self._seconds <= tuning.gyro_smoothing or weight == 1:
            self._lowest = self._highest = self._rate
        self._lowest, self._highest = (
            np.minimum(self._lowest, self._rate),
            np.maximum(self._highest, self._rate),
        )
        self._has_varied = bool((self._highest - self._lowest).max() > tuning.gyro_bias / 2)


class FixedCheck:
    """Follows one stream. From any evidence on it is in doubt, and a track is scene only once it has moved.

    Evidence that comes once, as from a change of light, only withholds tracks for a moment. If it comes
    again, the doubt lasts longer, and the resting tracks end and are masked, so that others get the budget.
    It lasts too if the scene has passed under the tracks and the next ones move, for then the camera does.
    """

    def __init__(self, config: TrackerConfig) -> None:
        self._tuning = tuning = config.fixed
        self._lag = LagCheck(config.lag)
        self._most_strikes = tuning.strikes + math.ceil(tuning.max_doubt / tuning.doubt)
        self._gyro = _GyroRange(tuning)
        self._anchor: TrackedFrame | None = None  # the frame since which the tracks have rested
        self._moved_ns = -math.inf  # when most tracks last left their anchor,
        self._last_moved_id = -1  # and the newest of those
        self._rested = 0  # frames in which most have rested, since the last in which they did not
        self._looked_ns = 0  # when two images were last compared
        self._strikes = 0  # frames with evidence
        self._evidence_ns = 0  # the last of those
        self._overlaid_ns = -math.inf  # when the scene was last seen to pass under a pattern
        self._dragged = 0  # the number of tracks when some lagged, until half as many have got away
        self._is_gyro_alone = True  # no other witness has given any
        self._mask: np.ndarray | None = None
        self._masked_ns = 0  # when that was begun
        self._origins = NO_TRACKS  # the live tracks, where they were first seen in doubt
        self._scene_ids = NO_TRACKS.ids  # those that have moved since
        self.is_in_doubt = False
        self.ended = NO_TRACKS.ids  # the last frame's tracks that must not go on

    @property
    def is_proven(self) -> bool:
        """Whether the doubt rests on more than a passing event."""
        return self.is_in_doubt and self._strikes >= self._tuning.strikes

    def is_contradicted(self, frame: TrackedFrame) -> bool:
        """Whether the frame just judged has given evidence against its resting tracks."""
        return self._evidence_ns == frame.stamp_ns

    def rested_since(self, frame: TrackedFrame) -> TrackedFrame | None:
        """The frame since which most tracks have rested, if the one just judged is due for such a look."""
        return self._anchor if self._looked_ns == frame.stamp_ns and self._anchor is not frame else None

    def masked(self, mask: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | None:
        """The caller's mask for the next image, uint8 [H, W], with 0 on what is fixed too."""
        if self._mask is None or self._mask.shape != shape:
            return mask
        return self._mask if mask is None else self._mask & mask

    def judge(
        self,
        frame: TrackedFrame,
        camera: Camera | None,
        samples: ImuSamples | None,
        has_depth_image: bool,
        is_repeat: bool,
    ) -> np.ndarray | None:
        """Which of the frame's tracks [N] are scene; None if there is no doubt. `samples` lead up to it."""
        tuning, now_ns = self._tuning, frame.stamp_ns
        self._gyro.add(samples)
        if self._gyro.is_constant and self._is_gyro_alone:
            self._strikes = 0
        if now_ns - self._masked_ns > tuning.mask_life * SECOND:
            self._mask = None
        self.ended = NO_TRACKS.ids
        if is_repeat:  # the odometry judges a frozen camera
            self._anchor = None
        anchor = self._anchor
        fixed = self._fixed(frame, camera, has_depth_image)
        if anchor and not fixed.size:
            fixed = self._lagging(anchor, frame)
        if fixed.size:
            self._strike(frame)
            if self._strikes >= tuning.strikes:
                self._end(frame, fixed)
        self._review(now_ns)
        if not self.is_in_doubt:
            self._mask, self._origins, self._scene_ids = None, NO_TRACKS, NO_TRACKS.ids
            self._dragged = 0
            return None
        is_scene = self._have_moved(frame.tracks, fixed)
        scene = np.count_nonzero(is_scene)
        if 2 * scene > self._dragged:
            self._dragged = 0
        if self._dragged or self._is_overlaid(frame):  # a pattern drags at the tracks that do move
            return np.zeros_like(is_scene)
        if self._mask is None and not fixed.size and 2 * scene > frame.tracks.size:
            self._strikes = 0  # the scene has the majority, and the vote can do the rest
        return is_scene

    def watch_matches(self, last: TrackedFrame, frame: TrackedFrame, matches: Matches) -> None:
        """Instead of `judge`, for a frame that is only matched. All that it can do is name the fault."""
        tuning, starts, ends = self._tuning, matches.points0, matches.points1
        resting = np.count_nonzero(np.hypot(*(ends - starts).T) < tuning.resting)
        is_due = resting > tuning.resting_share * len(matches) and self._looks_at(frame)
        if is_due and witnesses.scene_has_passed(last.grey, frame.grey, starts, ends, tuning):
            self._strike(frame)
        self._review(frame.stamp_ns)

    def _review(self, now_ns: int) -> None:
        """The doubt ends when the last evidence has grown old."""
        tuning, waited = self._tuning, (now_ns - self._evidence_ns) / SECOND
        if waited > tuning.max_doubt:
            self._strikes = 0
        self.is_in_doubt = self._strikes > 0 and waited <= tuning.doubt * 2 ** (self._strikes - 1)

    def _fixed(self, frame: TrackedFrame, camera: Camera | None, has_depth_image: bool) -> TrackState:
        """The tracks that have rested since the anchor, if they are the most and the camera has moved."""
        tuning, anchor = self._tuning, self._anchor
        if frame.tracks.size < MIN_POINTS:
            return NO_TRACKS
        self._anchor = frame
        if anchor is None:
            return NO_TRACKS
        shared, resting, newest = anchor.tracks.count_near(frame.tracks, "points", tuning.resting, min_age=0)
        if resting < max(MIN_POINTS, tuning.resting_share * shared):
            self._rested = 0
            if shared >= MIN_POINTS and not self.is_in_doubt:
                self._moved_ns, self._last_moved_id = frame.stamp_ns, newest
            elif shared >= MIN_POINTS and self._is_overlaid(frame):  # so that was no change of light
                self._note_strikes(self._most_strikes)
            return NO_TRACKS
        then, now = anchor.tracks.shared_with(frame.tracks)
        rests = np.hypot(*(now.points - then.points).T) < tuning.resting
        then, now = then.select(rests), now.select(rests)
        if self._has_moved(anchor, frame, then, now, camera, has_depth_image):
            return now
        if frame.seconds_since(anchor) < tuning.anchor_life:
            self._anchor = anchor
        return NO_TRACKS

    def _lagging(self, anchor: TrackedFrame, frame: TrackedFrame) -> TrackState:
        """The tracks that a pattern has held back since the anchor, however few of them rest."""
        lagging = self._lag.lagging(anchor, frame, self.is_in_doubt or self._looked_ns == frame.stamp_ns)
        if lagging.size:
            self._anchor, self._is_gyro_alone = frame, False
            if not len(self._scene_ids):
                self._dragged = frame.tracks.size
            if not self.is_in_doubt:
                self._origins = anchor.tracks
        return lagging

    def _has_moved(
        self,
        anchor: TrackedFrame,
        frame: TrackedFrame,
        then: TrackState,
        now: TrackState,
        camera: Camera | None,
        has_depth_image: bool,
    ) -> bool:
        """Whether a witness says so of the camera, or none could, while these tracks have rested."""
        tuning = self._tuning
        # The scene's own tracks pause where a turn cancels a step, and before a late gyro or depth does.
        has_just_moved = frame.stamp_ns - self._moved_ns < tuning.pause * SECOND
        may_pause = has_just_moved and np.median(now.ids) <= self._last_moved_id
        then_right, now_right = anchor.right.shared_with(frame.right.shared_with(now)[0])
        has_ranged = not may_pause and (
            witnesses.disparities_have_changed(then_right, now_right, tuning)
            or (has_depth_image and witnesses.depths_have_changed(then, now, tuning))
        )
        has_turned = not may_pause and self._has_turned(anchor, frame, then, now, camera)
        looks = self._looks_at(frame)
        has_passed = looks and witnesses.scene_has_passed(
            anchor.grey, frame.grey, then.points, now.points, tuning, has_ranged or has_turned
        )
        if has_passed:
            self._overlaid_ns = frame.stamp_ns
        is_bare = looks and not has_passed and witnesses.is_bare(anchor.grey, frame.grey, now.points, tuning)
        self._is_gyro_alone &= not (has_ranged or has_passed or is_bare)
        return has_ranged or has_turned or has_passed or is_bare

    def _has_turned(
        self,
        anchor: TrackedFrame,
        frame: TrackedFrame,
        then: TrackState,
        now: TrackState,
        camera: Camera | None,
    ) -> bool:
        """The gyro's part of `_has_moved`."""
        rotation = rotation_between(anchor.attitude, frame.attitude)
        if camera is None or rotation is None or self._gyro.is_constant:
            return False
        seconds = frame.seconds_since(anchor)
        return witnesses.has_turned(then, now, rotation, seconds, camera.focal_length, self._tuning)

    def _looks_at(self, frame: TrackedFrame) -> bool:
        """Whether its image is to be compared. That takes time, so a long rest is only sampled."""
        self._rested += 1
        is_due = frame.stamp_ns - self._looked_ns >= self._tuning.look_period * SECOND
        if is_due or self.is_in_doubt or self._rested <= self._tuning.strikes:
            self._looked_ns = frame.stamp_ns
        return self._looked_ns == frame.stamp_ns

    def _is_overlaid(self, frame: TrackedFrame) -> bool:
        return frame.stamp_ns - self._overlaid_ns < self._tuning.overlay * SECOND

    def _strike(self, frame: TrackedFrame) -> None:
        self._note_strikes(min(self._strikes + 1, self._most_strikes))
        self._evidence_ns = frame.stamp_ns

    def _note_strikes(self, strikes: int) -> None:
        if self._strikes < self._tuning.strikes <= strikes:
            log.warning("%s", ViewFault.FIXED.value)
        self._strikes = strikes

    def _end(self, frame: TrackedFrame, fixed: TrackState) -> None:
        self.ended = fixed.ids
        if self._mask is None:
            self._mask, self._masked_ns = np.ones(frame.grey.shape, np.uint8), frame.stamp_ns
        else:
            self._mask = self._mask.copy()  # frames that are held have the old one
        for x, y in np.rint(fixed.points).astype(int).tolist():
            cv2.circle(self._mask, (x, y), self._tuning.mask_radius, (0,), -1)

    def _have_moved(self, tracks: TrackState, fixed: TrackState) -> np.ndarray:
        """Which tracks have moved while in doubt. A few may do so by chance, and then none counts."""
        origins, known = self._origins.shared_with(tracks)
        has_moved = np.hypot(*(known.points - origins.points).T) > self._tuning.travel
        is_scene = np.isin(tracks.ids, np.concatenate([self._scene_ids, known.ids[has_moved]]))
        is_scene &= ~np.isin(tracks.ids, fixed.ids)
        self._scene_ids = tracks.ids[is_scene]
        origins = origins.select(~np.isin(origins.ids, fixed.ids))
        self._origins = origins.joined(tracks.select(~np.isin(tracks.ids, origins.ids)))
        return np.asarray(is_scene & (np.count_nonzero(is_scene) >= 2 * MIN_POINTS))
