"""`Tracker`: a stream of images in; tracks with stable ids out."""

import logging
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera, left_from_right
from featmatch_ros.frontend.clock import Clock
from featmatch_ros.frontend.estimation.two_view import MIN_POINTS
from featmatch_ros.frontend.grey import to_grey
from featmatch_ros.frontend.imu import ImuBuffer, ImuSamples
from featmatch_ros.frontend.networks import NetworkUser
from featmatch_ros.frontend.results import Matches, Tracks
from featmatch_ros.frontend.tracking import seed as seeding
from featmatch_ros.frontend.tracking.following import Frame, Live, follow
from featmatch_ros.frontend.tracking.recover import Recovery
from featmatch_ros.frontend.tracking.stereo import check_depth, sample_depth, see_from_right, with_velocities

log = logging.getLogger(__name__)

KEYFRAME_SHARE = 0.7  # a frame that has less of the keyframe's tracks is the next keyframe
KEYFRAME_TRAVEL = 0.05  # and so is one where their median motion is this share of the diagonal
ID_LIMIT = 1 << 32


class Tracker(NetworkUser):
    """Takes the fields of `Settings` as keywords. Without a `camera`, tracks are pixels only.

    with Tracker(camera=read_calibration("camera.yaml")[0]) as tracker:
        tracks = tracker.update(image, stamp)
    """

    def __init__(
        self, camera: Camera | None = None, right_camera: Camera | None = None, **options: Any
    ) -> None:
        self._previous: Frame | None = None
        self._keyframe: Frame | None = None
        self._recovery, self._clock = Recovery(), Clock()
        self._next_id = self.reset_count = 0
        self._imu = ImuBuffer()
        self.imu_problem = ""
        self.calibrate(camera, right_camera)
        super().__init__(**options)
        # The current frame, the previous one, the keyframe, and the two that recovery may hold.
        self._views = [self._networks.new_view(self._mask) for _ in range(5)]
        self._right_view = self._networks.new_view()

    def calibrate(self, camera: Camera | None, right_camera: Camera | None = None) -> None:
        """Set the calibration. Tracks carry on."""
        if not all(isinstance(c, Camera | None) for c in (camera, right_camera)):
            raise InputError("a camera must be a Camera; read_calibration reads them from a file")
        self._rig = left_from_right(camera, right_camera) if camera and right_camera else None
        self.camera, self.right_camera = camera, right_camera if camera else None
        for frame in self._held():
            frame.tracks = frame.tracks.seen_at(frame.tracks.points, camera).finite()
            frame.right = Live.none()

    def add_imu(self, stamp: float, gyro: ArrayLike, accel: ArrayLike) -> None:
        """One sample, in the IMU's axes and on its clock: rad/s and m/s^2. Any thread may call this."""
        self._imu.add(stamp, gyro, accel)

    def _imu_since_previous(self, frame: Frame) -> ImuSamples | None:
        if self._previous and self.camera and self.camera.imu:
            return self._imu.between(self._previous.stamp, frame.stamp, self.camera.imu)
        return None

    def reset(self) -> None:
        """Start anew with the next image. Ids keep counting."""
        self._clock = Clock()
        self._restart()

    def _restart(self) -> None:
        self._previous, self._keyframe, self._recovery = None, None, Recovery()
        self.reset_count += 1

    def _held(self) -> list[Frame]:
        return [frame for frame in (self._previous, self._keyframe, *self._recovery.frames) if frame]

    def _begin(self, grey: np.ndarray, stamp: float | None) -> Frame:
        """Starts the extractor on a new frame, and the stream anew if it must."""
        held = [frame.view for frame in self._held()]
        view = next(view for view in self._views if view not in held)
        self._networks.extract(view, grey)
        now, jumped = self._clock.advance(stamp)
        if self._previous and (jumped or self._previous.grey.shape != grey.shape):
            log.warning("starting anew: %s", "time jumped back" if jumped else "the image size changed")
            self._restart()
        if self._next_id + self.settings.max_tracks > ID_LIMIT:
            self._next_id = 0
            self._restart()
        return Frame(view, grey.copy(), now)

    def _match(self, reference: Frame | None, frame: Frame, descriptors: bool = False) -> Matches:
        if reference is None:
            return Matches.none(self._networks.features(frame.view, descriptors))
        return self._networks.match(reference.view, frame.view, descriptors)

    def match_only(self, image: np.ndarray, stamp: float | None = None, descriptors: bool = False) -> Matches:
        """Match against the previous frame and save the work of tracking. All tracks end."""
        frame = self._begin(to_grey(image), stamp)
        matches = self._match(self._previous, frame, descriptors)
        self._previous, self._keyframe, self._recovery.frames = frame, None, []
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
        grey, right = to_grey(image), None if right is None else to_grey(right)
        for camera, given in ((self.camera, grey), (self.right_camera, right)):
            if camera and given is not None:
                camera.require_size(given.shape[1], given.shape[0])
        if depth is not None:
            check_depth(depth, grey)
        frame = self._begin(grey, stamp)
        matches = self._match(self._previous, frame, descriptors)
        frame.tracks = self._replenished(self._survivors(frame, matches), matches)
        if self.settings.reference == "keyframe" and self._keyframe is not self._previous:
            matches = self._match(self._keyframe, frame, descriptors)

        has_right, depths = np.zeros(frame.tracks.size, bool), np.zeros(frame.tracks.size)
        if right is not None:
            self._networks.extract(self._right_view, right)
            across = self._networks.match(frame.view, self._right_view)
            threshold = self.settings.epipolar_threshold
            seen, has_right, depths = see_from_right(
                frame, right, across, self.right_camera, self._rig, threshold
            )
            frame.right = with_velocities(seen.only(has_right), frame.stamp, self._previous)
        if depth is not None:
            depths = np.where(depths > 0, depths, sample_depth(depth, frame.tracks.points))
        imu = self._imu_since_previous(frame)
        if is_keyframe := self._needs_keyframe(frame):
            self._keyframe = frame
        self._previous = frame
        return Tracks(
            **vars(frame.tracks.observations()),
            ids=frame.tracks.ids.astype(np.uint32),
            ages=frame.tracks.ages.astype(np.uint32),
            has_right=has_right,
            right=frame.right.observations(has_right),
            has_depth=depths > 0,
            depths=depths.astype(np.float32),
            stamp=frame.stamp,
            is_keyframe=is_keyframe,
            reset_count=self.reset_count,
            focal_length=self.camera.fx if self.camera else 0.0,
            left_from_right=self._rig,
            matches=matches,
            imu=imu,
        )

    def _follow(self, frame: Frame, source: Frame, matches: Matches | None = None) -> tuple[Live, int]:
        matches = self._match(source, frame) if matches is None else matches
        return follow(source, frame, matches, self.camera, self.settings.outlier_threshold)

    def _survivors(self, frame: Frame, matches: Matches) -> Live:
        if self._previous is None:
            return Live.none()
        tracks, in_view = self._follow(frame, self._previous, matches)
        tracks = self._recovery.restore(tracks, partial(self._follow, frame))
        self._recovery.note_loss(self._previous, self._keyframe, in_view, tracks.size)
        return tracks

    def _replenished(self, tracks: Live, matches: Matches) -> Live:
        features, budget = matches.features1, self.settings.max_tracks
        side = seeding.cell_side(features.width, features.height, budget)
        tracks = tracks.only(
            np.flatnonzero(seeding.uncrowded(tracks.points, seeding.CROWDED * side))[:budget]
        )
        fresh = Live.born(self._next_id, seeding.seeds(matches, tracks.points, budget), self.camera)
        self._next_id += fresh.size
        return tracks.joined(fresh.finite())

    def _needs_keyframe(self, frame: Frame) -> bool:
        if frame.tracks.size < min(MIN_POINTS, self.settings.max_tracks):
            return False
        if self._keyframe is None:
            return True
        then, now = self._keyframe.tracks, frame.tracks
        _, before, after = np.intersect1d(then.ids, now.ids, assume_unique=True, return_indices=True)
        if len(before) < KEYFRAME_SHARE * max(then.size, now.size):
            return True
        travel = np.hypot(*(now.points[after] - then.points[before]).T)
        return bool((travel > KEYFRAME_TRAVEL * np.hypot(*frame.grey.shape)).mean() > 0.5)
