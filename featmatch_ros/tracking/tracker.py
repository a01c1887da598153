"""`Tracker`: a stream of images in; tracks with stable ids out."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import MIN_BASELINE, Camera
from featmatch_ros.geometry.se3 import checked_rigid, distance_of
from featmatch_ros.keywords import Keywords
from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import NetworkUser, View, serialised
from featmatch_ros.sensors.clock import Clock, nanoseconds
from featmatch_ros.sensors.colour import Pixels, grey_on_host
from featmatch_ros.sensors.depth import sample_depth
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.sensors.image_like import ImageLike
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.settings import Settings
from featmatch_ros.tracking.backend import Backend, Stereo
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cpu.backend import CpuBackend
from featmatch_ros.tracking.cuda.backend import CudaBackend
from featmatch_ros.tracking.emitter import ALTERNATING, carried_depths
from featmatch_ros.tracking.guide import Guide, is_rolled
from featmatch_ros.tracking.inputs import Images, Inputs
from featmatch_ros.tracking.launches import FrameTracking, Launches, Predictor
from featmatch_ros.tracking.refine import start_refining
from featmatch_ros.tracking.state import NO_TRACKS, Picture, TrackedFrame
from featmatch_ros.tracking.stereo_check import StereoCheck
from featmatch_ros.tracking.stream import Stream
from featmatch_ros.tracking.tracks import StereoFault, Tracks, ViewFault

log = logging.getLogger(__name__)

ID_LIMIT = 1 << 32

Collected = tuple[Matches, Tracks | None]


def _only(kept: np.ndarray, frame: TrackedFrame, stereo: Stereo | None) -> tuple[TrackedFrame, Stereo | None]:
    """Copies of a frame and its stereo with the tracks that are `kept` [N]."""
    if stereo:
        stereo = Stereo(
            stereo.has_right[kept], stereo.right.select(kept[stereo.has_right]), stereo.candidates[kept]
        )
    return replace(
        frame, tracks=frame.tracks.select(kept), right=stereo.right if stereo else NO_TRACKS
    ), stereo


class Tracker(NetworkUser):
    """Takes the fields of `Settings` as keywords. Without a `camera`, tracks are pixels only.

    with Tracker(*read_calibration("camera.yaml")) as tracker:
        tracks = tracker.update(image, stamp)

    A rig's cameras after the first two are not used. Threads take turns on a tracker and on whatever
    shares its engines. Only `add_imu` never waits. `config` is the tuning, by default that of `share`.
    """

    _keeps_images = True

    def __init__(
        self,
        camera: Camera | None = None,
        right_camera: Camera | None = None,
        *further_cameras: Camera,
        share: NetworkUser | None = None,
        private_context: bool = False,
        config: TrackerConfig | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        self.config: TrackerConfig = config or (
            share.config if isinstance(share, Tracker) else TrackerConfig()
        )
        self._stream = Stream(self.config, Settings())
        self._clock = Clock()
        self._stereo_check = StereoCheck(self.config.stereo)
        self._collectable: Collected | Exception | None = None
        self.reset_count = 0
        self.stereo_fault: StereoFault | None = None  # why the last right image was not used
        self._set_cameras(camera, right_camera, *further_cameras)
        super().__init__(share, private_context, **options)
        on_gpu = self._networks.attached(CudaBackend, self.config)
        self._backend: Backend = on_gpu or CpuBackend()
        self._inputs = Inputs(self.settings.bit_depth, self._mask, on_gpu=on_gpu is not None)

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
        """Empty, unless most of the view is fixed to the camera, as dots are, or an emitter alternates."""
        if self._stream.fixed.is_proven:
            return ViewFault.FIXED.value
        return ALTERNATING if self._stream.emitter.alternates else ""

    @property
    def gyro_bias(self) -> np.ndarray:
        """As the tracks show it so far: rad/s [3], along the IMU's axes."""
        return self._stream.inertial.bias

    @serialised
    def calibrate(
        self, camera: Camera | None, right_camera: Camera | None = None, *further_cameras: Camera
    ) -> None:
        """Set the calibration, and undo `correct_stereo`. Tracks carry on."""
        self._set_cameras(camera, right_camera, *further_cameras)

    @serialised
    def correct_stereo(self, left_from_right: np.ndarray) -> None:
        """Test and triangulate later frames with this transform [4, 4] between the two cameras.

        Unlike `calibrate`, it leaves the tracks their history and their right velocities.
        """
        if self._stream.left_from_right is None:
            raise InputError("only a calibrated stereo pair can be corrected")
        transform = checked_rigid(left_from_right, "left_from_right")
        if distance_of(transform) < MIN_BASELINE:
            raise InputError("left_from_right puts both cameras in one place")
        self._stream.set_stereo(transform)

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
        images = self.check(HeadImages(image, right, depth, mask))
        _, tracks = self._start_tracking(images, stamp_ns, descriptors, None)()
        assert tracks is not None
        return tracks

    def check(self, given: HeadImages, tracks: bool = True) -> Images:
        """The images as the next `submit` takes them, or the error that it would raise. Nothing changes."""
        if tracks:
            return self._inputs.checked(given, self.camera, self.right_camera)
        return self._inputs.checked(HeadImages(given.left, mask=given.mask), None, None)

    def check_stamp(self, stamp_ns: int | None) -> None:
        """Refuse a stale stamp as `submit` would. That counts as one late frame."""
        self._clock.check(stamp_ns)

    @serialised
    def submit(
        self,
        given: HeadImages | Images,
        stamp_ns: int | None,
        descriptors: bool = False,
        tracks: bool = True,
        predict: Predictor | None = None,
    ) -> None:
        """Start on a frame. A GPU works on it until `collect`, and until then its arrays must not change.

        Any other use of the engines meanwhile, on any thread, first finishes the frame, and so may call
        `predict`. That guides the tracks where the matches find too few. Without `tracks` the frame is only
        matched: all tracks end, and `reset_count` rises.
        """
        images = given if isinstance(given, Images) else self.check(given, tracks)
        if tracks:
            finish = self._start_tracking(images, stamp_ns, descriptors, predict)
        else:
            finish = self._start_matching(images, stamp_ns, descriptors)
        self._collectable = None
        self._networks.leave(partial(self._settle, finish))

    def _settle(self, finish: Callable[[], Collected]) -> None:
        """An error is kept for `collect`, since this may run in another user's turn."""
        try:
            self._collectable = finish()
        except Exception as error:  # noqa: BLE001
            self._collectable = error

    @serialised
    def collect(self) -> Collected:
        """The matches and the tracks of the frame that was submitted last."""
        collected, self._collectable = self._collectable, None
        if collected is None:
            raise InputError("no frame has been submitted")
        if isinstance(collected, Exception):
            raise collected
        return collected

    def _view_masks(self) -> list[np.ndarray | None]:
        # A right and an unrolled image; this frame, the last, a lit one, the keyframe, and two for recovery.
        return [None, None, *[self._mask] * 6]

    def _picture(self, view: View, pixels: Pixels) -> Picture:
        return Picture(partial(self._networks.own_grey, view, pixels), view.slot)

    def _extract(self, images: Images, stamp_ns: int | None, right_view: View | None) -> TrackedFrame:
        """Start the extractor on a new frame, and the stream anew if it must."""
        self.check_stamp(stamp_ns)
        stream = self._stream
        held = [frame.view for frame in stream.held_frames()]
        view = next(view for view in self._claim_views()[2:] if view not in held)
        self._networks.set_mask(view, stream.fixed.masked(images.mask, images.left.shape))
        if right_view and images.right is not None:
            self._networks.extract_pair([view, right_view], [images.left, images.right])
        else:
            self._networks.extract(view, images.left)
        self._inputs.accept(images)
        stream.settings = self.settings
        now, jumped = self._clock.advance(stamp_ns)
        if stream.previous and (jumped or stream.previous.view.size != view.size):
            log.warning("starting anew: %s", "time jumped back" if jumped else "the image size changed")
            self._restart()
        if stream.next_id + stream.settings.max_tracks > ID_LIMIT:
            stream.next_id = 0
            self._restart()
        return TrackedFrame(view, self._picture(view, images.left), now)

    def _start_matching(
        self, images: Images, stamp_ns: int | None, descriptors: bool
    ) -> Callable[[], Collected]:
        stream = self._stream
        frame = self._extract(images, stamp_ns, None)
        last = stream.lit or stream.previous
        pairs = [(last.view, frame.view)] if last else []
        matchings = self._networks.start_matches(pairs, descriptors)
        refined = self._refine(last, frame, Guide(matchings[0])) if matchings else None

        def finish() -> Collected:
            self._watch(frame, None)
            matches = refined() if refined else self._match(None, frame, descriptors)
            if any(held.tracks.size for held in stream.held_frames()):
                self._restart()
            if last:
                stream.fixed.watch_matches(last, frame, matches)
            stream.lit = stream.lit_depth = None
            stream.previous = frame
            return matches, None

        return finish

    def _start_tracking(
        self, images: Images, stamp_ns: int | None, descriptors: bool, predict: Predictor | None
    ) -> Callable[[], Collected]:
        stream = self._stream
        right_view, spare, *_ = self._claim_views()
        right: tuple[Picture, View | None] | None = None
        if images.right is not None:
            right = self._picture(right_view, images.right), right_view
            if stream.left_from_right is not None and is_rolled(stream.left_from_right, self.config.guiding):
                right = Picture(grey_on_host(images.right).copy()), None  # it is extracted once it is upright
        frame = self._extract(images, stamp_ns, right[1] if right else None)
        stream.inertial.advance(stream.previous, frame)
        launches = Launches(self._backend, stream, frame, predict=predict)
        tracking = FrameTracking(self._networks, launches, right, spare, descriptors)
        refers_back = self._reference is not stream.previous
        refined = None if refers_back else self._refine(stream.previous, frame, tracking.guide)
        return partial(self._finish_tracking, frame, tracking, refined, images.depth, descriptors)

    def _finish_tracking(
        self,
        frame: TrackedFrame,
        tracking: FrameTracking,
        refined: Callable[[], Matches] | None,
        depth: np.ndarray | None,
        descriptors: bool,
    ) -> Collected:
        stream = self._stream
        is_lit = self._watch(frame, tracking.right_picture)
        if is_lit and stream.previous:
            tracking.drop()
            matches = refined() if refined else self._match(self._reference, frame, descriptors)
            stream.lit, stream.lit_depth = frame, None if depth is None else depth.copy()
            return matches, self._result(frame, None, matches, False, ViewFault.LIT)
        is_repeat = stream.previous is not None and is_same(stream.previous.grey, frame.grey)
        _, (frame.tracks, _, overlap, stereo), right_matches = tracking.finish()
        matches = refined() if refined else self._match(self._reference, frame, descriptors)
        stereo = self._trusted(frame, stereo, right_matches)
        frame.right = stereo.right if stereo else NO_TRACKS
        self._measure_depth(frame, depth)
        stream.remember(frame, overlap)
        is_scene = stream.fixed.judge(
            frame, stream.camera, stream.inertial.samples, depth is not None, is_repeat
        )
        if is_scene is None:
            return matches, self._result(frame, stereo, matches, is_repeat)
        tracks = self._result(*_only(is_scene, frame, stereo), matches, is_repeat, ViewFault.FIXED)
        stream.inertial.note(frame.tracks.select(is_scene), frame.stamp_ns)  # the rest would blame the gyro
        stream.end(stream.fixed.ended)
        return matches, tracks

    def _watch(self, frame: TrackedFrame, right: Picture | None) -> bool:
        """The work that needs nothing from the matcher, which runs meanwhile on a GPU. True if it is lit."""
        if right:
            self._stereo_check.watch(frame.grey, right.grey)
        self._stream.inertial.compare()
        return self._stream.emitter.is_lit(frame.grey)

    @property
    def _reference(self) -> TrackedFrame | None:
        """The frame that the option `reference` names."""
        stream = self._stream
        return stream.keyframe if self.settings.reference == "keyframe" else stream.lit or stream.previous

    def _match(self, source: TrackedFrame | None, frame: TrackedFrame, descriptors: bool) -> Matches:
        if source is None:
            return Matches.none(self._networks.features(frame.view, descriptors))
        return self._refine(
            source, frame, Guide(self._networks.match(source.view, frame.view, descriptors))
        )()

    def _refine(
        self, source: TrackedFrame | None, frame: TrackedFrame, guide: Guide
    ) -> Callable[[], Matches]:
        """The matches as users get them. Tracks are guided by the keypoints, whatever `refine_matches` is."""
        if source is None:
            return lambda: guide.matches
        pictures = source.picture, frame.picture
        return start_refining(self._backend, self.config, self.settings, pictures, frame.view.size, guide)

    def _trusted(self, frame: TrackedFrame, stereo: Stereo | None, matches: Matches | None) -> Stereo | None:
        """What the right camera sees, unless it has a fault. Then the frame loses its depths too."""
        reported, self.stereo_fault = self.stereo_fault, None
        if matches is not None:
            cameras, rig = (self.camera, self.right_camera), self._stream.left_from_right
            self.stereo_fault = self._stereo_check.fault(matches, frame.tracks.depths, cameras, rig)
        if not self.stereo_fault:
            return stereo
        if self.stereo_fault != reported:
            log.warning("%s", self.stereo_fault.value)
        frame.tracks = frame.tracks._replace(depths=np.zeros(frame.tracks.size))
        return None

    def _measure_depth(self, frame: TrackedFrame, depth: np.ndarray | None) -> None:
        """Fill in from a depth image the depths that stereo has not given, and then from a lit frame's."""
        stream = self._stream

        def fill(depths: np.ndarray) -> None:
            known = frame.tracks.depths
            frame.tracks = frame.tracks._replace(depths=np.where(known > 0, known, depths))

        if depth is not None:
            fill(sample_depth(depth, frame.tracks.points))
        if stream.lit and stream.lit_depth is not None and stream.previous and stream.camera:
            fill(carried_depths(stream.lit_depth, stream.lit.stamp_ns, stream.previous, frame, stream.camera))

    def _result(
        self,
        frame: TrackedFrame,
        stereo: Stereo | None,
        matches: Matches,
        is_repeat: bool,
        view_fault: ViewFault | None = None,
    ) -> Tracks:
        """Nothing in it is shared with the tracker's state."""
        stream, tracks = self._stream, frame.tracks
        has_right = stereo.has_right if stereo else np.zeros(tracks.size, bool)
        return Tracks(
            **vars(tracks.observations()),
            ids=tracks.ids.astype(np.uint32),
            ages=tracks.ages.astype(np.uint32),
            has_right=has_right,
            right=frame.right.observations(has_right),
            has_depth=tracks.depths > 0,
            depths=tracks.depths.astype(np.float32),
            stamp_ns=frame.stamp_ns,
            is_keyframe=stream.keyframe is not None and frame.view is stream.keyframe.view,
            reset_count=self.reset_count,
            focal_length=stream.camera.focal_length if stream.camera else 0.0,
            left_from_right=None if stream.calibrated_rig is None else stream.calibrated_rig.copy(),
            matches=matches,
            imu=stream.inertial.samples and stream.inertial.samples.copy(),
            imu_window=stream.inertial.window,
            imu_health=stream.inertial.health,
            stereo_fault=self.stereo_fault,
            is_repeat=is_repeat,
            view_fault=view_fault,
            right_candidates=stereo.candidates if stereo and stream.left_from_right is not None else None,
        )

    def _restart(self) -> None:
        self._stream.restart()
        self.reset_count += 1
