"""`Tracker`: a stream of images in; tracks with stable ids out."""

import logging
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera, left_from_right
from featmatch_ros.frontend.clock import Clock
from featmatch_ros.frontend.estimation.gyro import rotation_between
from featmatch_ros.frontend.image_like import ImageLike
from featmatch_ros.frontend.networks import NetworkUser, serialised
from featmatch_ros.frontend.results import Matches, Tracks
from featmatch_ros.frontend.tracking.cuda_steps import CudaSteps, kernel_tuning
from featmatch_ros.frontend.tracking.depth import sample_depth
from featmatch_ros.frontend.tracking.follow import Followed, follow
from featmatch_ros.frontend.tracking.inertial import Inertial
from featmatch_ros.frontend.tracking.inputs import Images, Inputs
from featmatch_ros.frontend.tracking.keyframe import KeyframeTuning, is_keyframe
from featmatch_ros.frontend.tracking.movers import Movers, MoverTuning
from featmatch_ros.frontend.tracking.projector import ProjectorCheck, ProjectorTuning
from featmatch_ros.frontend.tracking.recover import RecoverTuning, Recovery
from featmatch_ros.frontend.tracking.rotation import is_rolled, match_unrolled, reversed_matches
from featmatch_ros.frontend.tracking.seed import has_texture
from featmatch_ros.frontend.tracking.state import NO_TRACKS, Picture, TrackedFrame, TrackState
from featmatch_ros.frontend.tracking.steps import NumpySteps, Steps
from featmatch_ros.frontend.tracking.stereo import match_stereo, with_velocities
from featmatch_ros.frontend.tracking.stereo_check import StereoCheck
from featmatch_ros.keywords import Keywords

log = logging.getLogger(__name__)

ID_LIMIT = 1 << 32


class Tracker(NetworkUser):
    """Takes the fields of `Settings` as keywords. Without a `camera`, tracks are pixels only.

    with Tracker(*read_calibration("camera.yaml")) as tracker:
        tracks = tracker.update(image, stamp)

    A rig's cameras after the first two are not used. Threads take turns on a tracker and on whatever
    shares its engines. Only `add_imu` never waits.
    """

    _keeps_images = True

    def __init__(
        self,
        camera: Camera | None = None,
        right_camera: Camera | None = None,
        *further_cameras: Camera,
        share: NetworkUser | None = None,
        private_context: bool = False,
        **options: Unpack[Keywords],
    ) -> None:
        self._previous: TrackedFrame | None = None
        self._keyframe: TrackedFrame | None = None
        self._recovery = Recovery(RecoverTuning())
        self._movers = Movers(MoverTuning())
        self._clock = Clock()
        self._inertial = Inertial()
        self._stereo_check = StereoCheck()
        self._projector_check = ProjectorCheck(ProjectorTuning())
        self._next_id = 0
        self.reset_count = 0
        self.stereo_problem = ""  # why the last right image was not used
        self._set_cameras(camera, right_camera, *further_cameras)
        super().__init__(share, private_context, **options)
        graphs = self._networks.tracking_graphs(kernel_tuning())
        self._steps: Steps = CudaSteps(graphs) if graphs else NumpySteps()
        self._inputs = Inputs(self.settings.bit_depth, self._mask)

    @property
    def imu_problem(self) -> str:
        """Why the IMU is set aside, with the likely cause; empty if it is in use, or if there is none."""
        return self._inertial.problem

    @property
    def projector_problem(self) -> str:
        """Empty, unless the images show the dots of an IR projector."""
        return self._projector_check.problem

    @property
    def gyro_bias(self) -> np.ndarray:
        """As the tracks show it so far: rad/s [3], along the IMU's axes."""
        return self._inertial.bias

    @serialised
    def calibrate(
        self, camera: Camera | None, right_camera: Camera | None = None, *further_cameras: Camera
    ) -> None:
        """Set the calibration. Tracks carry on."""
        self._set_cameras(camera, right_camera, *further_cameras)

    def _set_cameras(
        self, camera: Camera | None, right_camera: Camera | None, *further_cameras: Camera
    ) -> None:
        if not all(isinstance(each, Camera | None) for each in (camera, right_camera, *further_cameras)):
            raise InputError("a camera must be a Camera; read_calibration reads them from a file")
        self._left_from_right = left_from_right(camera, right_camera) if camera and right_camera else None
        self.camera = camera
        self.right_camera = right_camera if camera else None
        self._inertial.calibrate(camera)
        for frame in self._held_frames():
            frame.tracks = frame.tracks.seen_at(frame.tracks.points, camera).with_rays()
            frame.right = NO_TRACKS

    def add_imu(self, stamp: float, gyro: ArrayLike, accel: ArrayLike) -> None:
        """One sample, in the IMU's axes and on its clock: rad/s and m/s^2. Any thread may call this.

        Add the samples up to a frame's stamp before that frame. The mounting is the camera's `imu`.
        """
        self._inertial.buffer.add(stamp, gyro, accel)

    @serialised
    def reset(self) -> None:
        """Start anew with the next image. Ids keep counting."""
        self._clock = Clock()
        self._restart()

    @serialised
    def match_only(
        self,
        image: ImageLike,
        stamp: float | None = None,
        descriptors: bool = False,
        mask: np.ndarray | None = None,
    ) -> Matches:
        """Match against the previous frame and save the work of tracking.

        All tracks end. If there were any, `reset_count` rises.
        """
        frame = self._extract(self._inputs.checked((None, None), image, mask=mask), stamp)
        matches = self._match(self._previous, frame, descriptors)
        if any(held.tracks.size for held in self._held_frames()):
            self._restart()
        self._previous = frame
        return matches

    @serialised
    def update(
        self,
        image: ImageLike,
        stamp: float | None = None,
        right: ImageLike | None = None,
        depth: np.ndarray | None = None,
        descriptors: bool = False,
        mask: np.ndarray | None = None,
    ) -> Tracks:
        """`stamp` is seconds. `right` is the stereo partner's image, and `depth` [H, W] is metres.

        Where this frame's `mask` [H, W] is 0, it has no keypoints and tracks end.
        """
        images = self._inputs.checked((self.camera, self.right_camera), image, right, depth, mask)
        frame = self._extract(images, stamp)
        self._inertial.advance(self._previous, frame)
        matches = self._match(self._previous, frame, descriptors)
        guide = self._follow_tracks(frame, matches)
        self._seed_tracks(frame, guide)
        matches = self._reference_matches(frame, matches, descriptors)
        has_right = self._measure_stereo(frame, images.right)
        self._measure_depth(frame, images.depth)
        self._remember(frame)
        return self._result(frame, has_right, matches)

    def _view_masks(self) -> list[np.ndarray | None]:
        # A right or unrolled image; then this frame, the previous one, the keyframe, and two for recovery.
        return [None, *[self._mask] * 5]

    def _extract(self, images: Images, stamp: float | None) -> TrackedFrame:
        """Starts the extractor on a new frame, and the stream anew if it must."""
        held = [frame.view for frame in self._held_frames()]
        view = next(view for view in self._claim_views()[1:] if view not in held)
        self._networks.set_mask(view, images.mask)
        self._networks.extract(view, images.grey)
        now, jumped = self._clock.advance(stamp)
        self._projector_check.watch(images.grey)
        if self._previous and (jumped or self._previous.grey.shape != images.grey.shape):
            log.warning("starting anew: %s", "time jumped back" if jumped else "the image size changed")
            self._restart()
        if self._next_id + self.settings.max_tracks > ID_LIMIT:
            self._next_id = 0
            self._restart()
        return TrackedFrame(view, images.grey.copy(), now)

    def _match(self, source: TrackedFrame | None, frame: TrackedFrame, descriptors: bool = False) -> Matches:
        if source is None:
            return Matches.none(self._networks.features(frame.view, descriptors))
        return self._networks.match(source.view, frame.view, descriptors)

    def _match_image(self, frame: TrackedFrame, grey: np.ndarray) -> Matches:
        """From a frame to an image that is not kept."""
        view = self._claim_views()[0]
        self._networks.extract(view, grey)
        return self._networks.match(frame.view, view)

    def _guide(self, source: TrackedFrame, frame: TrackedFrame, matches: Matches) -> Matches:
        """The matches that guide the tracks: these, or better ones once the gyro's roll is undone."""
        rotation = rotation_between(frame.attitude, source.attitude)
        if rotation is None or not is_rolled(rotation):
            return matches
        unrolled = reversed_matches(match_unrolled(source.grey, rotation, partial(self._match_image, frame)))
        return max(matches, unrolled, key=lambda each: each.scores.sum())

    def _follow(self, frame: TrackedFrame, source: TrackedFrame, guide: Matches | None = None) -> Followed:
        if guide is None:
            guide = self._guide(source, frame, self._match(source, frame))
        return follow(self._steps, source, frame, guide, self.camera, self.settings.outlier_threshold)

    def _follow_tracks(self, frame: TrackedFrame, matches: Matches) -> Matches:
        """Carry the previous frame's tracks over, and those of a recent loss. Returns their guide."""
        if (previous := self._previous) is None:
            return matches
        guide = self._guide(previous, frame, matches)
        followed = self._follow(frame, previous, guide)
        self._inertial.compare(followed.tracks, frame.stamp)
        movers = self._movers.update(followed, frame, frame.stamp - previous.stamp)
        if len(movers):  # they are no loss, and must not come back
            for held in self._held_frames():
                held.tracks = held.tracks.select(~np.isin(held.tracks.ids, movers))
        frame.tracks = self._recovery.restore(followed.tracks, partial(self._follow, frame))
        self._recovery.note_loss(previous, self._keyframe, followed.in_view - len(movers), frame.tracks.size)
        return guide

    def _seed_tracks(self, frame: TrackedFrame, guide: Matches) -> None:
        """End the tracks that crowd older ones, and fill the budget with new ones."""
        if not frame.tracks.size and not has_texture(frame.grey):
            return  # the extractor finds keypoints even in a dark camera's noise
        seeds = self._steps.seed(frame, guide, self._movers.points, self.settings.max_tracks)
        new = TrackState.new(self._next_id, seeds.points, self.camera)
        self._next_id += new.size
        frame.tracks = frame.tracks.select(seeds.kept).joined(new.with_rays())

    def _reference_matches(self, frame: TrackedFrame, with_previous: Matches, descriptors: bool) -> Matches:
        """The matches that the option `reference` asks for."""
        if self.settings.reference == "keyframe" and self._keyframe is not self._previous:
            return self._match(self._keyframe, frame, descriptors)
        return with_previous

    def _measure_stereo(self, frame: TrackedFrame, right: np.ndarray | None) -> np.ndarray:
        """Give the tracks their right positions and depths. Returns which the right camera sees."""
        reported, self.stereo_problem = self.stereo_problem, ""
        if right is None:
            return np.zeros(frame.tracks.size, bool)
        cameras = self.camera, self.right_camera
        match = partial(self._match_image, frame)
        stereo = match_stereo(
            self._steps,
            frame,
            Picture(right, self._claim_views()[0].slot),
            match,
            cameras,
            self._left_from_right,
            self.settings.epipolar_threshold,
        )
        self.stereo_problem = self._stereo_check.problem(
            frame.grey, right, stereo.matches, stereo.depths, cameras
        )
        if self.stereo_problem:
            if self.stereo_problem != reported:
                log.warning("%s", self.stereo_problem)
            return np.zeros(frame.tracks.size, bool)
        frame.right = with_velocities(stereo.right.select(stereo.found), frame.stamp, self._previous)
        frame.tracks = frame.tracks._replace(depths=stereo.depths)
        return stereo.found

    def _measure_depth(self, frame: TrackedFrame, depth: np.ndarray | None) -> None:
        """Fill in from a depth image the depths that stereo has not given."""
        if depth is not None:
            tracks = frame.tracks
            sampled = sample_depth(depth, tracks.points)
            frame.tracks = tracks._replace(depths=np.where(tracks.depths > 0, tracks.depths, sampled))

    def _remember(self, frame: TrackedFrame) -> None:
        if is_keyframe(frame, self._keyframe, self.settings.max_tracks, KeyframeTuning()):
            self._keyframe = frame
        self._previous = frame

    def _result(self, frame: TrackedFrame, has_right: np.ndarray, matches: Matches) -> Tracks:
        """Nothing in it is shared with the tracker's state."""
        tracks = frame.tracks
        return Tracks(
            **vars(tracks.observations()),
            ids=tracks.ids.astype(np.uint32),
            ages=tracks.ages.astype(np.uint32),
            has_right=has_right,
            right=frame.right.observations(has_right),
            has_depth=tracks.depths > 0,
            depths=tracks.depths.astype(np.float32),
            stamp=frame.stamp,
            is_keyframe=frame is self._keyframe,
            reset_count=self.reset_count,
            focal_length=self.camera.focal_length if self.camera else 0.0,
            left_from_right=None if self._left_from_right is None else self._left_from_right.copy(),
            matches=matches,
            imu=self._inertial.samples,
            stereo_problem=self.stereo_problem,
        )

    def _restart(self) -> None:
        self._previous = None
        self._keyframe = None
        self._recovery.frames = []
        self._movers = Movers(MoverTuning())
        self._inertial.start_anew()
        self.reset_count += 1

    def _held_frames(self) -> list[TrackedFrame]:
        return [frame for frame in (self._previous, self._keyframe, *self._recovery.frames) if frame]
