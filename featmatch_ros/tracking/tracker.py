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
from featmatch_ros.matching.networks import NetworkUser, serialised
from featmatch_ros.sensors.clock import Clock, nanoseconds
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.sensors.image_like import ImageLike
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.settings import Settings
from featmatch_ros.tracking.backend import Backend
from featmatch_ros.tracking.build import build_tracker
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cpu.backend import CpuBackend
from featmatch_ros.tracking.cuda.backend import CudaBackends
from featmatch_ros.tracking.emitter import ALTERNATING
from featmatch_ros.tracking.frame_work import Collected, FrameWork
from featmatch_ros.tracking.inputs import Images, Inputs
from featmatch_ros.tracking.launches import Predictor
from featmatch_ros.tracking.state import TrackedFrame
from featmatch_ros.tracking.stream import Stream
from featmatch_ros.tracking.tracks import StereoFault, Tracks, ViewFault

log = logging.getLogger(__name__)

ID_LIMIT = 1 << 32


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
        self._collectable: Collected | Exception | None = None
        self._set_cameras(camera, right_camera, *further_cameras)
        super().__init__(share, private_context, **options)
        self._inputs = Inputs(self.settings.bit_depth, self._mask, self._networks.can_read)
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
    def reset_count(self) -> int:
        """How often the stream has started anew."""
        return self._stream.reset_count

    @property
    def stereo_fault(self) -> StereoFault | None:
        """Why the last right image was not used."""
        return self._stream.stereo_fault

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
        self._stream.restart()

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
        finish, _ = self._take_in(images, stamp_ns, descriptors).start_tracking(images, True, None)
        _, tracks = finish()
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
        work = self._take_in(images, stamp_ns, descriptors)
        if tracks:
            finish, uses_networks = work.start_tracking(images, matches or descriptors, predict)
        else:
            finish, uses_networks = work.start_matching(), True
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

    def _take_in(self, images: Images, stamp_ns: int | None, descriptors: bool) -> FrameWork:
        """Take in a frame's left image, and start the stream anew if it must."""
        self._networks.require_open()
        self.check_stamp(stamp_ns)
        stream, picture = self._stream, self._backend.picture(images.left)
        picture.load()  # a GPU works on it from now on
        size = picture.size
        held = [frame.view for frame in stream.held_frames()]
        spare, *views = self._claim_views()
        view = next(view for view in views if view not in held)
        view.size = size
        self._networks.set_mask(view, stream.fixed.masked(images.mask, images.left.shape))
        self._inputs.accept(images)
        stream.settings = self.settings
        now, jumped = self._clock.advance(stamp_ns)
        if stream.previous and (jumped or stream.previous.view.size != size):
            log.warning("starting anew: %s", "time jumped back" if jumped else "the image size changed")
            stream.restart()
        if stream.next_id + stream.settings.max_tracks > ID_LIMIT:
            stream.next_id = 0
            stream.restart()
        frame = TrackedFrame(view, picture, now)
        return FrameWork(self._networks, self._backend, stream, frame, spare, descriptors)
