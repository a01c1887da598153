"""`Tracker`: a stream of images in; tracks with stable ids out."""

import logging
import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.keywords import Keywords
from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import NetworkUser, serialised
from featmatch_ros.sensors.clock import Clock, nanoseconds
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.sensors.image_like import ImageLike
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.settings import Settings
from featmatch_ros.tracking.backend import Backend, Stereo
from featmatch_ros.tracking.build import build_tracker
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cpu.backend import CpuBackend
from featmatch_ros.tracking.cuda.backend import CudaBackends
from featmatch_ros.tracking.emitter import ALTERNATING
from featmatch_ros.tracking.frame_tracking import FrameTracking
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.inputs import Images, Inputs
from featmatch_ros.tracking.launches import Launches, Predictor
from featmatch_ros.tracking.outputs import measure_depth, only, tracks_of
from featmatch_ros.tracking.refine import start_refining
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame
from featmatch_ros.tracking.stereo_check import StereoCheck
from featmatch_ros.tracking.stream import Stream
from featmatch_ros.tracking.tracks import StereoFault, Tracks, ViewFault

log = logging.getLogger(__name__)

ID_LIMIT = 1 << 32

Collected = tuple[Matches | None, Tracks | None]


def _no_matches() -> None:
    return None


class Tracker(NetworkUser):
    """Takes the fields of `Settings` as keywords. Without a `camera`, tracks are pixels only.

    with Tracker(*read_calibration("camera.yaml")) as tracker:
        tracks = tracker.update(image, stamp)

    A rig's cameras after the first two are not used. Threads take turns on a tracker and on whatever
    shares its engines. Only `add_imu` never waits. `config` is the tuning, by default that of `share`.
    """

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
        self._inputs = Inputs(self.settings.bit_depth, self._mask)
        self._on_gpu = self._networks.attached(CudaBackends, self.config)
        build_tracker()  # all compiles now, and not at the first image
        with self._networks.turn():
            _ = self._backend

    @cached_property
    def _backend(self) -> Backend:
        """On a GPU each tracker has its own, so that a rig's heads run side by side."""
        return self._on_gpu.lend(self) if self._on_gpu else CpuBackend()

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

    def correct_stereo(self, rotation: ArrayLike) -> None:
        """Test and triangulate later frames with the right camera turned by this rotation vector [3].

        That is against its calibration, and about its own axes. Unlike `calibrate`, it leaves the tracks
        their history and their right velocities. Call it between frames.
        """
        angles = np.asarray(rotation, float)
        if self._stream.calibrated_rig is None:
            raise InputError("only a calibrated stereo pair can be corrected")
        if angles.shape != (3,) or not math.isfinite(sum(correction := tuple(angles.tolist()))):
            raise InputError("the rotation must be three finite numbers, in radians")
        self._stream.correction = correction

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

        Where this frame's `mask` [H, W] is 0, it has no keypoints and tracks end. The result has `matches`,
        so the networks run on every frame; `FrontEnd` gives the same tracks sooner.
        """
        stamp_ns = None if stamp is None else nanoseconds(stamp)
        images = self.check(HeadImages(image, right, depth, mask))
        _, tracks = self._start_tracking(images, stamp_ns, True, descriptors, None)[0]()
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
        matches: bool = True,
    ) -> None:
        """Start on a frame. A GPU works on it until `collect`.

        Any other use of this tracker or of the engines meanwhile, on any thread, may first finish the frame,
        and so call `predict`. That guides the tracks where the matches find too few. Without `matches` or
        `descriptors`, the networks run only if the tracks need them. Without `tracks` the frame is only
        matched: all tracks end, and `reset_count` rises. Until `collect`, the frame's arrays must not change.
        """
        images = given if isinstance(given, Images) else self.check(given, tracks)
        if tracks:
            finish, uses_networks = self._start_tracking(
                images, stamp_ns, matches or descriptors, descriptors, predict
            )
        else:
            finish, uses_networks = self._start_matching(images, stamp_ns, descriptors), True
        self._collectable = None
        self._networks.leave(partial(self._settle, finish), None if uses_networks else self)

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

    @serialised
    def close(self) -> None:
        """Free its features, and the engines unless they belong to another."""
        super().close()
        if self._on_gpu:
            self._on_gpu.take_back(self)
            vars(self).pop("_backend", None)

    def _view_masks(self) -> list[np.ndarray | None]:
        # An image that is not kept; this frame, the last, a lit one, the keyframe, and two for recovery.
        return [None, *[self._mask] * 6]

    def _new_frame(self, images: Images, stamp_ns: int | None) -> TrackedFrame:
        """Take in a frame's left image, and start the stream anew if it must."""
        self._networks.require_open()
        self.check_stamp(stamp_ns)
        stream, picture = self._stream, self._backend.picture(images.left)
        size = picture.size  # which reads it, so that a GPU loads it from now on
        held = [frame.view for frame in stream.held_frames()]
        view = next(view for view in self._claim_views()[1:] if view not in held)
        view.size = size
        self._networks.set_mask(view, stream.fixed.masked(images.mask, images.left.shape))
        self._inputs.accept(images)
        stream.settings = self.settings
        now, jumped = self._clock.advance(stamp_ns)
        if stream.previous and (jumped or stream.previous.view.size != size):
            log.warning("starting anew: %s", "time jumped back" if jumped else "the image size changed")
            self._restart()
        if stream.next_id + stream.settings.max_tracks > ID_LIMIT:
            stream.next_id = 0
            self._restart()
        return TrackedFrame(view, picture, now)

    def _start_matching(
        self, images: Images, stamp_ns: int | None, descriptors: bool
    ) -> Callable[[], Collected]:
        stream, networks = self._stream, self._networks
        frame = self._new_frame(images, stamp_ns)
        last, view = stream.lit or stream.previous, frame.extracted(networks)
        matching = networks.start_match(last.extracted(networks), view, descriptors) if last else None
        refined = self._refine(last, frame, Guide(matching)) if matching else None

        def finish() -> Collected:
            stream.inertial.compare()
            matches = refined() if refined else self._match(None, frame, descriptors)
            self._is_lit(frame)
            if any(held.tracks.size for held in stream.held_frames()):
                self._restart()
            if last:
                stream.fixed.watch_matches(last, frame, matches)
            stream.lit = stream.lit_depth = None
            stream.previous = frame
            return matches, None

        return finish

    def _start_tracking(
        self,
        images: Images,
        stamp_ns: int | None,
        matches: bool,
        descriptors: bool,
        predict: Predictor | None,
    ) -> tuple[Callable[[], Collected], bool]:
        """Gives the call that finishes the frame, and whether the networks have been started."""
        stream = self._stream
        frame = self._new_frame(images, stamp_ns)
        right = None if images.right is None else self._backend.picture(images.right)
        stream.inertial.advance(stream.previous, frame)
        launches = Launches(self._backend, stream, frame, predict=predict)
        tracking = FrameTracking(self._networks, launches, right, self._claim_views()[0], descriptors)
        stream.inertial.cut_window(stream.previous, frame)
        matched: Callable[[], Matches | None] = _no_matches
        if matches and self._reference is stream.previous:
            matched = self._refine(stream.previous, frame, tracking.networks_guide())
        elif matches:
            matched = partial(self._match, self._reference, frame, descriptors)
        return partial(self._finish_tracking, frame, tracking, matched, images.depth), tracking.uses_networks

    def _finish_tracking(
        self,
        frame: TrackedFrame,
        tracking: FrameTracking,
        matched: Callable[[], Matches | None],
        depth: np.ndarray | None,
    ) -> Collected:
        stream = self._stream
        result = partial(tracks_of, stream, reset_count=self.reset_count)
        if tracking.right:  # a GPU works meanwhile
            self._stereo_check.watch(frame.picture, tracking.right)
        stream.inertial.compare()
        is_repeat = stream.previous is not None and is_same(stream.previous.grey, frame.grey)
        outcome = tracking.wait()
        if self._is_lit(frame) and stream.previous:
            matches = matched()
            stream.lit, stream.lit_depth = frame, None if depth is None else depth.copy()
            return matches, result(frame, None, matches, self.stereo_fault, False, ViewFault.LIT)
        (frame.tracks, _, overlap, stereo), right_matches = tracking.finish(outcome, is_repeat)
        matches = matched()
        stereo = self._trusted(frame, stereo, right_matches)
        frame.right = stereo.right if stereo else NO_TRACKS
        measure_depth(stream, frame, depth)
        stream.remember(frame, overlap)
        is_scene = stream.fixed.judge(
            frame, stream.camera, stream.inertial.samples, depth is not None, is_repeat
        )
        if is_scene is None:
            return matches, result(frame, stereo, matches, self.stereo_fault, is_repeat)
        tracks = result(
            *only(is_scene, frame, stereo), matches, self.stereo_fault, is_repeat, ViewFault.FIXED
        )
        stream.inertial.note(frame.tracks.select(is_scene), frame.stamp_ns)  # the rest would blame the gyro
        stream.end(stream.fixed.ended)
        return matches, tracks

    def _is_lit(self, frame: TrackedFrame) -> bool:
        """Whether an emitter that alternates has lit it. Each frame must be asked about once."""
        tuning = self.config.emitter
        is_large = min(frame.view.size) >= tuning.min_side
        return is_large and self._stream.emitter.is_lit(self._backend.look(frame.picture, tuning))

    @property
    def _reference(self) -> TrackedFrame | None:
        """The frame that the option `reference` names."""
        stream = self._stream
        return stream.keyframe if self.settings.reference == "keyframe" else stream.lit or stream.previous

    def _match(self, source: TrackedFrame | None, frame: TrackedFrame, descriptors: bool) -> Matches:
        networks = self._networks
        view = frame.extracted(networks)
        if source is None:
            return Matches.none(networks.features(view, descriptors))
        return self._refine(
            source, frame, Guide(networks.match(source.extracted(networks), view, descriptors))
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
        if stereo:
            cameras = self.camera, self.right_camera
            rig = None if matches is None else self._stream.left_from_right
            self.stereo_fault = self._stereo_check.fault(matches, frame.tracks.depths, cameras, rig)
        if not self.stereo_fault:
            return stereo
        if self.stereo_fault != reported:
            log.warning("%s", self.stereo_fault.value)
        frame.tracks = frame.tracks._replace(depths=np.zeros(frame.tracks.size))
        return None

    def _restart(self) -> None:
        self._stream.restart()
        self.reset_count += 1
