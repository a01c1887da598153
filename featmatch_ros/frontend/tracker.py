"""`Tracker`: a stream of images in; tracks with stable ids out."""

import logging
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera, left_from_right
from featmatch_ros.frontend.clock import Clock
from featmatch_ros.frontend.grey import GreyConverter
from featmatch_ros.frontend.imu import ImuBuffer, ImuSamples
from featmatch_ros.frontend.networks import NetworkUser
from featmatch_ros.frontend.results import Matches, Tracks
from featmatch_ros.frontend.tracking.depth import check_depth, sample_depth
from featmatch_ros.frontend.tracking.follow import Followed, follow
from featmatch_ros.frontend.tracking.keyframe import KeyframeTuning, is_keyframe
from featmatch_ros.frontend.tracking.recover import RecoverTuning, Recovery
from featmatch_ros.frontend.tracking.state import NO_TRACKS, TrackedFrame, TrackState
from featmatch_ros.frontend.tracking.steps import NumpySteps, Steps
from featmatch_ros.frontend.tracking.stereo import match_stereo, with_velocities
from featmatch_ros.keywords import Keywords

log = logging.getLogger(__name__)

ID_LIMIT = 1 << 32


class Tracker(NetworkUser):
    """Takes the fields of `Settings` as keywords. Without a `camera`, tracks are pixels only.

    with Tracker(camera=read_calibration("camera.yaml")[0]) as tracker:
        tracks = tracker.update(image, stamp)

    One thread at a time may use it, and whatever shares its engines. Only `add_imu` is free of that.
    """

    def __init__(
        self,
        camera: Camera | None = None,
        right_camera: Camera | None = None,
        *,
        share: NetworkUser | None = None,
        private_context: bool = False,
        **options: Unpack[Keywords],
    ) -> None:
        self._steps: Steps = NumpySteps()
        self._previous: TrackedFrame | None = None
        self._keyframe: TrackedFrame | None = None
        self._recovery = Recovery(RecoverTuning())
        self._clock = Clock()
        self._imu = ImuBuffer()
        self._next_id = 0
        self.reset_count = 0
        self.imu_problem = ""
        self.calibrate(camera, right_camera)
        super().__init__(share, private_context, **options)
        self._to_grey = GreyConverter(self.settings.bit_depth)
        self._right_to_grey = GreyConverter(self.settings.bit_depth)

    def _view_masks(self) -> list[np.ndarray | None]:
        # The right image; then the current frame, the previous one, the keyframe, and two for recovery.
        return [None, *[self._mask] * 5]

    def calibrate(self, camera: Camera | None, right_camera: Camera | None = None) -> None:
        """Set the calibration. Tracks carry on."""
        if not all(isinstance(each, Camera | None) for each in (camera, right_camera)):
            raise InputError("a camera must be a Camera; read_calibration reads them from a file")
        self._left_from_right = left_from_right(camera, right_camera) if camera and right_camera else None
        self.camera = camera
        self.right_camera = right_camera if camera else None
        for frame in self._held_frames():
            frame.tracks = frame.tracks.seen_at(frame.tracks.points, camera).with_rays()
            frame.right = NO_TRACKS

    def add_imu(self, stamp: float, gyro: ArrayLike, accel: ArrayLike) -> None:
        """One sample, in the IMU's axes and on its clock: rad/s and m/s^2. Any thread may call this."""
        self._imu.add(stamp, gyro, accel)

    def reset(self) -> None:
        """Start anew with the next image. Ids keep counting."""
        self._clock = Clock()
        self._restart()

    def match_only(self, image: np.ndarray, stamp: float | None = None, descriptors: bool = False) -> Matches:
        """Match against the previous frame and save the work of tracking. All tracks end."""
        frame = self._extract(self._to_grey(image), stamp)
        matches = self._match(self._previous, frame, descriptors)
        self._previous = frame
        self._keyframe = None
        self._recovery.frames = []
        return matches

    def update(
        self,
        image: np.ndarray,
        stamp: float | None = None,
        right: np.ndarray | None = None,
        depth: np.ndarray | None = None,
        descriptors: bool = False,
    ) -> Tracks:
        """`stamp` is seconds. `right` is the stereo partner's image, and `depth` [H, W] is metres."""
        grey, right = self._checked_images(image, right, depth)
        frame = self._extract(grey, stamp)
        imu = self._imu_since_previous(frame)
        matches = self._match(self._previous, frame, descriptors)
        self._follow_tracks(frame, matches)
        self._seed_tracks(frame, matches)
        matches = self._reference_matches(frame, matches, descriptors)
        has_right = self._measure_stereo(frame, right)
        self._measure_depth(frame, depth)
        self._remember(frame)
        return self._result(frame, has_right, matches, imu)

    def _checked_images(
        self, image: np.ndarray, right: np.ndarray | None, depth: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The left and right images in grey. Whatever is refused is refused here, before any change."""
        grey = self._to_grey(image)
        right = None if right is None else self._right_to_grey(right)
        for camera, given in ((self.camera, grey), (self.right_camera, right)):
            if camera and given is not None:
                camera.require_size(given.shape[1], given.shape[0])
        if depth is not None:
            check_depth(depth, grey)
        return grey, right

    def _extract(self, grey: np.ndarray, stamp: float | None) -> TrackedFrame:
        """Starts the extractor on a new frame, and the stream anew if it must."""
        held = [frame.view for frame in self._held_frames()]
        view = next(view for view in self._claim_views()[1:] if view not in held)
        self._networks.extract(view, grey)
        now, jumped = self._clock.advance(stamp)
        if self._previous and (jumped or self._previous.grey.shape != grey.shape):
            log.warning("starting anew: %s", "time jumped back" if jumped else "the image size changed")
            self._restart()
        if self._next_id + self.settings.max_tracks > ID_LIMIT:
            self._next_id = 0
            self._restart()
        return TrackedFrame(view, grey.copy(), now)

    def _imu_since_previous(self, frame: TrackedFrame) -> ImuSamples | None:
        if self._previous and self.camera and self.camera.imu:
            return self._imu.between(self._previous.stamp, frame.stamp, self.camera.imu)
        return None

    def _match(self, source: TrackedFrame | None, frame: TrackedFrame, descriptors: bool = False) -> Matches:
        if source is None:
            return Matches.none(self._networks.features(frame.view, descriptors))
        return self._networks.match(source.view, frame.view, descriptors)

    def _follow(self, frame: TrackedFrame, source: TrackedFrame, matches: Matches | None = None) -> Followed:
        if matches is None:
            matches = self._match(source, frame)
        return follow(self._steps, source, frame, matches, self.camera, self.settings.outlier_threshold)

    def _follow_tracks(self, frame: TrackedFrame, matches: Matches) -> None:
        """Carry the previous frame's tracks over, and look for those of a recent loss."""
        if self._previous:
            tracks, in_view = self._follow(frame, self._previous, matches)
            frame.tracks = self._recovery.restore(tracks, partial(self._follow, frame))
            self._recovery.note_loss(self._previous, self._keyframe, in_view, frame.tracks.size)

    def _seed_tracks(self, frame: TrackedFrame, matches: Matches) -> None:
        """End the tracks that crowd older ones, and fill the budget with new ones."""
        budget = self.settings.max_tracks
        kept = frame.tracks.select(self._steps.thin(frame.tracks.points, frame.view.size, budget))
        new = TrackState.new(self._next_id, self._steps.seed(matches, kept.points, budget), self.camera)
        self._next_id += new.size
        frame.tracks = kept.joined(new.with_rays())
        frame.depths = np.zeros(frame.tracks.size)

    def _reference_matches(self, frame: TrackedFrame, with_previous: Matches, descriptors: bool) -> Matches:
        """The matches that the option `reference` asks for."""
        if self.settings.reference == "keyframe" and self._keyframe is not self._previous:
            return self._match(self._keyframe, frame, descriptors)
        return with_previous

    def _measure_stereo(self, frame: TrackedFrame, right: np.ndarray | None) -> np.ndarray:
        """Give the tracks their right positions and depths. Returns which the right camera sees."""
        if right is None:
            return np.zeros(frame.tracks.size, bool)
        right_view = self._claim_views()[0]
        self._networks.extract(right_view, right)
        matches = self._networks.match(frame.view, right_view)
        rig = self.right_camera, self._left_from_right
        stereo = match_stereo(self._steps, frame, right, matches, *rig, self.settings.epipolar_threshold)
        frame.right = with_velocities(stereo.right.select(stereo.found), frame.stamp, self._previous)
        frame.depths = stereo.depths
        return stereo.found

    def _measure_depth(self, frame: TrackedFrame, depth: np.ndarray | None) -> None:
        """Fill in from a depth image the depths that stereo has not given."""
        if depth is not None:
            frame.depths = np.where(frame.depths > 0, frame.depths, sample_depth(depth, frame.tracks.points))

    def _remember(self, frame: TrackedFrame) -> None:
        if is_keyframe(frame, self._keyframe, self.settings.max_tracks, KeyframeTuning()):
            self._keyframe = frame
        self._previous = frame

    def _result(
        self, frame: TrackedFrame, has_right: np.ndarray, matches: Matches, imu: ImuSamples | None
    ) -> Tracks:
        return Tracks(
            **vars(frame.tracks.observations()),
            ids=frame.tracks.ids.astype(np.uint32),
            ages=frame.tracks.ages.astype(np.uint32),
            has_right=has_right,
            right=frame.right.observations(has_right),
            has_depth=frame.depths > 0,
            depths=frame.depths.astype(np.float32),
            stamp=frame.stamp,
            is_keyframe=frame is self._keyframe,
            reset_count=self.reset_count,
            focal_length=self.camera.focal_length if self.camera else 0.0,
            left_from_right=self._left_from_right,
            matches=matches,
            imu=imu,
        )

    def _restart(self) -> None:
        self._previous = None
        self._keyframe = None
        self._recovery.frames = []
        self.reset_count += 1

    def _held_frames(self) -> list[TrackedFrame]:
        return [frame for frame in (self._previous, self._keyframe, *self._recovery.frames) if frame]
