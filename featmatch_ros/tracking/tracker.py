"""`Tracker`: a stream of images in; tracks with stable ids out."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.keywords import Keywords
from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import NetworkUser, serialised
from featmatch_ros.sensors.clock import Clock, nanoseconds
from featmatch_ros.sensors.colour import Colour
from featmatch_ros.sensors.depth import sample_depth
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.sensors.grey import is_same, undone_if_refused
from featmatch_ros.sensors.image_like import ImageLike
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.tracking.cpu.steps import NumpySteps, Steps
from featmatch_ros.tracking.cpu.stepwise import Stepwise
from featmatch_ros.tracking.cuda.graphs import tracking_graphs
from featmatch_ros.tracking.cuda.one_launch import OneLaunch, is_ordinary, is_steady
from featmatch_ros.tracking.cuda.steps import CudaSteps
from featmatch_ros.tracking.inputs import Images, Inputs
from featmatch_ros.tracking.projector import ProjectorCheck, ProjectorTuning
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame
from featmatch_ros.tracking.stereo_check import StereoCheck
from featmatch_ros.tracking.stream import Outcome, Stream
from featmatch_ros.tracking.tracks import StereoFault, Tracks

log = logging.getLogger(__name__)

ID_LIMIT = 1 << 32

# The camera at a stamp from the one at the last frame [4, 4], if anything can predict that.
Predictor = Callable[[int], np.ndarray | None]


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
        self._stream = Stream()
        self._clock = Clock()
        self._stereo_check = StereoCheck()
        self._projector_check = ProjectorCheck(ProjectorTuning())
        self.reset_count = 0
        self.stereo_fault: StereoFault | None = None  # why the last right image was not used
        self._set_cameras(camera, right_camera, *further_cameras)
        super().__init__(share, private_context, **options)
        self._graphs = self._networks.attached(tracking_graphs)
        self._steps: Steps = CudaSteps(self._graphs) if self._graphs else NumpySteps()
        self._inputs = Inputs(self.settings.bit_depth, self._mask, on_gpu=self._graphs is not None)
        self._finish: Callable[[], tuple[Matches, Tracks | None]] | None = None

    @property
    def camera(self) -> Camera | None:
        """The (left) camera's calibration."""
        return self._stream.camera

    @property
    def right_camera(self) -> Camera | None:
        """The right camera's."""
        return self._stream.right_camera

    @property
    def imu_problem(self) -> str:
        """Why the IMU is set aside, with the likely cause; empty if it is in use, or if there is none."""
        return self._stream.inertial.problem

    @property
    def projector_problem(self) -> str:
        """Empty, unless the images show the dots of an IR projector."""
        return self._projector_check.problem

    @property
    def gyro_bias(self) -> np.ndarray:
        """As the tracks show it so far: rad/s [3], along the IMU's axes."""
        return self._stream.inertial.bias

    @serialised
    def calibrate(
        self, camera: Camera | None, right_camera: Camera | None = None, *further_cameras: Camera
    ) -> None:
        """Set the calibration. Tracks carry on."""
        self._set_cameras(camera, right_camera, *further_cameras)

    @serialised
    def correct_stereo(self, left_from_right: np.ndarray) -> None:
        """Use this transform [4, 4] between the two cameras, until `calibrate`. No track is touched."""
        self._stream.left_from_right = np.array(left_from_right, float)

    def _set_cameras(
        self, camera: Camera | None, right_camera: Camera | None, *further_cameras: Camera
    ) -> None:
        if not all(isinstance(each, Camera | None) for each in (camera, right_camera, *further_cameras)):
            raise InputError("a camera must be a Camera; read_calibration reads them from a file")
        self._stream.calibrate(camera, right_camera)

    def add_imu(self, stamp: float, gyro: ArrayLike, accel: ArrayLike) -> None:
        """One sample, in the IMU's axes and on its clock: rad/s and m/s^2. Any thread may call this.

        Add the samples up to a frame's stamp before that frame. The mounting is the camera's `imu`.
        """
        self.add_sample(ImuSample.of(stamp, gyro, accel))

    def add_sample(self, sample: ImuSample) -> None:
        """`add_imu` with an exact stamp."""
        self._stream.inertial.buffer.add(sample)

    @serialised
    def reset(self) -> None:
        """Start anew with the next image. Ids keep counting."""
        self._clock = Clock()
        self._restart()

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
        stamp_ns = None if stamp is None else nanoseconds(stamp)
        self.submit(HeadImages(image, right, depth, mask), stamp_ns, descriptors)
        _, tracks = self.collect()
        assert tracks is not None
        return tracks

    @serialised
    def submit(
        self,
        given: HeadImages,
        stamp_ns: int | None,
        descriptors: bool = False,
        tracks: bool = True,
        predict: Predictor | None = None,
    ) -> None:
        """Start on a frame. Without `tracks` it is only matched: all tracks end, and `reset_count` rises."""
        stream = self._stream
        steady = tracks and self._graphs is not None and is_steady(stream, stereo=given.right is not None)
        with undone_if_refused(*self._inputs.converters):
            if tracks:
                images = self._inputs.checked((stream.camera, stream.right_camera), *given)
            else:
                images = self._inputs.checked((None, None), given.left, mask=given.mask)
            frame = self._extract(images, stamp_ns, with_right=steady or isinstance(images.right, Colour))
        if not tracks:
            self._finish = partial(self._finish_matching, frame, images, descriptors)
            return
        stream.inertial.advance(stream.previous, frame)
        launch = self._launch(frame, images) if steady else None
        self._finish = partial(self._finish_tracking, frame, images, launch, descriptors)

    @serialised
    def collect(self) -> tuple[Matches, Tracks | None]:
        """Finish the frame that was submitted."""
        finish, self._finish = self._finish, None
        assert finish is not None
        return finish()

    def _finish_matching(
        self, frame: TrackedFrame, images: Images, descriptors: bool
    ) -> tuple[Matches, None]:
        stream = self._stream
        self._watch(frame, images)
        matches = self._match(stream.previous, frame, descriptors)
        if any(held.tracks.size for held in stream.held_frames()):
            self._restart()
        stream.previous = frame
        return matches, None

    def _finish_tracking(
        self, frame: TrackedFrame, images: Images, launch: OneLaunch | None, descriptors: bool
    ) -> tuple[Matches, Tracks]:
        stream = self._stream
        right = self._watch(frame, images)
        is_repeat = stream.previous is not None and is_same(stream.previous.grey, frame.grey)
        matches = launch.matches(descriptors) if launch else self._match(stream.previous, frame, descriptors)
        outcome = (launch and launch.finish()) or self._track_stepwise(frame, right, matches)
        matches = self._reference_matches(frame, matches, descriptors)
        has_right = self._check_stereo(frame, outcome)
        self._measure_depth(frame, images.depth)
        stream.remember(frame, outcome.overlap, self.settings.max_tracks)
        usable = stream.left_from_right is not None and not self.stereo_fault
        candidates = outcome.right_candidates if usable else None
        return matches, self._result(frame, has_right, matches, is_repeat, candidates)

    def _view_masks(self) -> list[np.ndarray | None]:
        # A right or unrolled image; then this frame, the previous one, the keyframe, and two for recovery.
        return [None, *[self._mask] * 5]

    def _extract(self, images: Images, stamp_ns: int | None, with_right: bool = False) -> TrackedFrame:
        """Starts the extractor on a new frame, and the stream anew if it must."""
        stream = self._stream
        held = [frame.view for frame in stream.held_frames()]
        spare, *views = self._claim_views()
        view = next(view for view in views if view not in held)
        self._networks.set_mask(view, images.mask)
        if with_right and images.right is not None:
            self._networks.extract_pair([view, spare], [images.left, images.right])
        else:
            self._networks.extract(view, images.left)
        now, jumped = self._clock.advance(stamp_ns)
        if stream.previous and (jumped or stream.previous.grey.shape != images.left.shape):
            log.warning("starting anew: %s", "time jumped back" if jumped else "the image size changed")
            self._restart()
        if stream.next_id + self.settings.max_tracks > ID_LIMIT:
            stream.next_id = 0
            self._restart()
        blank = np.empty(images.left.shape, np.uint8)  # only its size counts until `_watch` replaces it
        return TrackedFrame(view, blank, now)

    def _launch(self, frame: TrackedFrame, images: Images) -> OneLaunch | None:
        """Queue the rest of the frame's work on the GPU, if it is an ordinary one."""
        previous = self._stream.previous
        if not (self._graphs and previous and is_ordinary(previous, frame)):
            return None
        right = None if images.right is None else self._claim_views()[0]
        return OneLaunch(self._networks, self._graphs, self._stream, frame, right)

    def _watch(self, frame: TrackedFrame, images: Images) -> np.ndarray | None:
        """The work that needs nothing from the matcher, which runs meanwhile on a GPU.

        It gives the frame its grey image, and returns the right camera's.
        """
        frame.grey = self._networks.own_grey(frame.view, images.left)
        self._projector_check.watch(frame.grey)
        right = None
        if images.right is not None:
            right = self._networks.own_grey(self._claim_views()[0], images.right)
            self._stereo_check.watch(frame.grey, right)
        self._stream.inertial.compare()
        return right

    def _match(self, source: TrackedFrame | None, frame: TrackedFrame, descriptors: bool = False) -> Matches:
        if source is None:
            return Matches.none(self._networks.features(frame.view, descriptors))
        return self._networks.match(source.view, frame.view, descriptors)

    def _track_stepwise(self, frame: TrackedFrame, right: np.ndarray | None, matches: Matches) -> Outcome:
        stepwise = Stepwise(self._networks, self._steps, self._stream, frame, self._claim_views()[0])
        return stepwise.track(matches, right)

    def _reference_matches(self, frame: TrackedFrame, with_previous: Matches, descriptors: bool) -> Matches:
        """The matches that the option `reference` asks for."""
        stream = self._stream
        if self.settings.reference == "keyframe" and stream.keyframe is not stream.previous:
            return self._match(stream.keyframe, frame, descriptors)
        return with_previous

    def _check_stereo(self, frame: TrackedFrame, outcome: Outcome) -> np.ndarray:
        """Which tracks the right camera sees. If it cannot be trusted, the frame loses all that it gave."""
        reported, self.stereo_fault = self.stereo_fault, None
        if outcome.right_matches is not None:
            cameras = self.camera, self.right_camera
            self.stereo_fault = self._stereo_check.fault(outcome.right_matches, frame.tracks.depths, cameras)
        if not self.stereo_fault:
            return outcome.has_right
        if self.stereo_fault != reported:
            log.warning("%s", self.stereo_fault.value)
        frame.right = NO_TRACKS
        frame.tracks = frame.tracks._replace(depths=np.zeros(frame.tracks.size))
        return np.zeros(frame.tracks.size, bool)

    def _measure_depth(self, frame: TrackedFrame, depth: np.ndarray | None) -> None:
        """Fill in from a depth image the depths that stereo has not given."""
        if depth is not None:
            tracks = frame.tracks
            sampled = sample_depth(depth, tracks.points)
            frame.tracks = tracks._replace(depths=np.where(tracks.depths > 0, tracks.depths, sampled))

    def _result(
        self,
        frame: TrackedFrame,
        has_right: np.ndarray,
        matches: Matches,
        is_repeat: bool,
        candidates: np.ndarray | None,
    ) -> Tracks:
        """Nothing in it is shared with the tracker's state."""
        stream, tracks = self._stream, frame.tracks
        return Tracks(
            **vars(tracks.observations()),
            ids=tracks.ids.astype(np.uint32),
            ages=tracks.ages.astype(np.uint32),
            has_right=has_right,
            right=frame.right.observations(has_right),
            has_depth=tracks.depths > 0,
            depths=tracks.depths.astype(np.float32),
            stamp_ns=frame.stamp_ns,
            is_keyframe=frame is stream.keyframe,
            reset_count=self.reset_count,
            focal_length=stream.camera.focal_length if stream.camera else 0.0,
            left_from_right=None if stream.left_from_right is None else stream.left_from_right.copy(),
            matches=matches,
            imu=stream.inertial.samples and stream.inertial.samples.copy(),
            imu_health=stream.inertial.health,
            stereo_fault=self.stereo_fault,
            is_repeat=is_repeat,
            right_candidates=candidates,
        )

    def _restart(self) -> None:
        self._stream.restart()
        self.reset_count += 1
