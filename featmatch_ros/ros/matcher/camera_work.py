"""One camera's frames, from message to publication."""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from builtin_interfaces.msg import Time

from featmatch_ros.errors import InputError, StaleFrameError
from featmatch_ros.front_end import FrontEnd
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.matching.matches import Matches
from featmatch_ros.ros.base.awaited import Awaited
from featmatch_ros.ros.base.imu_input import ImuInput
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.base.progress import ProgressOutput
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.matcher.arrival_stamps import at_real_speed
from featmatch_ros.ros.matcher.camera_output import Answer, CameraOutput
from featmatch_ros.ros.matcher.frame_images import Bundle, FrameImages, decode_frame
from featmatch_ros.ros.matcher.health import Health
from featmatch_ros.ros.matcher.live_calibration import LiveCalibration, Seen
from featmatch_ros.ros.matcher.reset_counter import ResetCounter
from featmatch_ros.ros.matcher.revisits import Revisits
from featmatch_ros.ros.matcher.topics import topics_of
from featmatch_ros.ros.matcher.worker import Collect, Collected
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.ros.odometry.loan import Loan
from featmatch_ros.ros.odometry.node import Feed, OdometryNode
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.colour import Pixels
from featmatch_ros.sensors.depth import check_depth
from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.imu import MAX_SAMPLES, ImuSample
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Tracks

log = logging.getLogger(__name__)

T = TypeVar("T")

LOST_REMEDY = "Check the exposure, the focus, motion blur and the mask; try preset quality"


class CameraWork:
    """One head of the node's `FrontEnd`, and its output. Made at configure.

    Its methods run in the worker's jobs; any thread may ask `wants_tracks` too.
    """

    front_end: FrontEnd  # given by the node, once the networks have loaded
    imu: ImuInput  # given by the node, at activate

    def __init__(
        self, node: ManagedNode[MatcherSettings], head: int, name: str, transforms: Transforms
    ) -> None:
        self.name = name
        self.odometry: OdometryNode | None = None  # in this process; given by the node
        self.head = head
        self._parameters = node.parameters
        self._settings = settings = node.parameters.current
        self.topics = topics_of(node, name, settings)
        self.calibration = LiveCalibration(name, self.topics, settings, transforms)
        self.health = Health(self.topics.images[0], settings.lossless)
        self.progress = ProgressOutput(node, self.topics.by_name()) if settings.lossless else None
        self._count_publishers = node.count_publishers
        self._awaited_infos = Awaited()
        self._awaited_change = Awaited()
        prefix = self.topics.prefix
        self._output = CameraOutput(node, name, prefix)
        self.revisits: Revisits | None = None  # given by the node, if it keeps a map
        self.tracks_topic = self._output.tracks_topic
        self._stamps: dict[str, Time] = {}  # of the "previous" frame and of the "keyframe"
        self._resets = ResetCounter(self.tracks_topic, outlives_process=not settings.lossless)
        self._reset_count = 0
        self._has_tracked = False
        self._last_arrival = 0.0  # of the previous frame, on the monotonic clock
        self._live_tracks = 0  # of the previous frame
        self._has_imu_mounting = False
        self._held_samples: deque[ImuSample] = deque(maxlen=MAX_SAMPLES)  # until it has one

    @property
    def feed(self) -> Feed:
        """What an odometry in this process may ask."""
        return Feed(
            has_backlog=lambda: self.health.has_backlog,
            has_player=lambda: self.progress is not None and self.progress.has_player,
        )

    def add_sample(self, sample: ImuSample) -> None:
        """The tracker gets no samples without their mounting, for it would give them the camera's axes."""
        if self._has_imu_mounting:
            self.tracker.add_sample(sample)
        else:
            self._held_samples.append(sample)

    @property
    def tracker(self) -> Tracker:
        """This head's."""
        return self.front_end.trackers[self.head]

    @property
    def is_on_gpu(self) -> bool:
        """Whether a frame goes on by itself between its submission and its collection."""
        return self.tracker.backend == "tensorrt"

    def reset(self) -> None:
        """Start anew with the next frame, unless there has been none since the last reset."""
        if self._stamps:
            self._stamps = {}
            self._live_tracks = 0
            self.tracker.reset()
            self._count_resets()
            self._output.announce(self._reset_count)

    def wants_tracks(self) -> bool:
        """Whether anything needs tracks, and with them the right image and the depth."""
        settings = self._parameters.current
        needs_keyframes = settings.reference == "keyframe" or self.revisits is not None  # tracks choose them
        is_followed = self.odometry is not None and self.odometry.follows(self.tracks_topic)
        return needs_keyframes or is_followed or self._output.wants_tracks()

    def submit(self, bundle: Bundle) -> Collect:
        """Start on a frame, and give what finishes it."""
        images = self._attempt(partial(self._submit, bundle))
        if isinstance(images, InputError):
            return partial(self._dropped, bundle, images)
        return partial(self._collect, bundle, images)

    def _attempt(self, step: Callable[[], T]) -> T | InputError:
        """A bad frame is only dropped. Any other error is a fault of the node."""
        try:
            return step()
        except InputError as error:
            return error
        except Exception:
            self.health.count("fault")
            raise

    def _dropped(self, bundle: Bundle, error: InputError) -> Collected:
        is_stale = isinstance(error, StaleFrameError)
        cause = "stale_stamp" if is_stale else "bad_image"
        text = f"skipped a frame: {error}" if is_stale else f"dropped a bad frame: {error}"
        self.health.count(cause)
        self.health.problems.report(cause, text)
        return Collected(partial(self._finish, bundle, text))

    def _finish(self, bundle: Bundle, problem: str = "") -> None:
        if self.progress:
            self.progress.finished(bundle.image.header, problem)

    def _submit(self, bundle: Bundle) -> FrameImages:
        if (settings := self._parameters.current) is not self._settings:
            self._settings = settings
            self.tracker.configure(**settings.for_library(live_only=True))
        header = bundle.image.header
        stamp = stamp_ns(header.stamp)
        wants_tracks = self.wants_tracks()
        images = decode_frame(bundle, settings, wants_tracks, self.calibration.depth_scale)
        if wants_tracks:
            if settings.lossless:
                self._await_inputs(stamp)
            self._calibrate(bundle, images)
            depth, images.depth = images.depth, None
            if bundle.depth and depth is not None:
                with images.optional("depth image"):
                    images.depth = self._usable_depth(bundle, depth, images.left)
        others = [None] * self.front_end.rig.heads[self.head].left
        frame = Frame(
            stamp, [*others, images.left, images.right], [*others, images.depth], [*others, images.mask]
        )
        descriptors = settings.publish_descriptors and self._output.wants_features()
        loan = None
        if self.odometry:
            loan = Loan(self.odometry, self.tracks_topic, header, self.tracker, self._resets.count)
        self.front_end.odometry = loan
        if self.revisits and self.front_end.mapper is not None:
            self.revisits.prepare(self.front_end.mapper, self.head, header.frame_id)
        predict = loan.camera_motion_to if loan else None
        matches = self._output.wants_matches()
        self.front_end.submit(
            frame, matches=matches, descriptors=descriptors, tracks=wants_tracks, predict=predict
        )
        if loan and self.is_on_gpu and not settings.lossless:
            loan.hear(stamp)
        return images

    def _collect(self, bundle: Bundle, images: FrameImages) -> Collected:
        result = self._attempt(self.front_end.collect)
        if isinstance(result, InputError):
            return self._dropped(bundle, result)
        matches, tracks = result.matches[self.head], result.tracks[self.head]
        header = bundle.image.header
        if tracks is not None and not stamp_ns(header.stamp):
            tracks = at_real_speed(tracks, bundle.arrived - self._last_arrival, bundle.period)
        self._last_arrival = bundle.arrived
        self._has_tracked |= tracks is not None
        count_before = self._reset_count
        self._count_resets()
        if tracks is not None and self._reset_count != count_before:
            self._live_tracks = 0  # they have ended, and were not lost
        kind = (self.tracker.model, self.tracker.descriptor_size) if self._output.wants_features() else None
        reference = self._stamps.get(self._settings.reference)
        answer = Answer(header, images.left, matches, reference, tracks, self._reset_count, kind)

        is_keyframe = tracks is not None and tracks.is_keyframe
        self._stamps["previous"] = header.stamp
        if is_keyframe:
            self._stamps["keyframe"] = header.stamp
        if tracks is None and self._live_tracks:
            log.info("%s has no subscriber, so all tracks end and reset_count rises", self.tracks_topic)
        self._judge(images, matches, tracks)
        self._live_tracks = len(tracks or ())
        if self.revisits:
            self.revisits.publish(result.revisits)
        return Collected(partial(self._publish, bundle, answer), may_wait=self.is_on_gpu)

    def _publish(self, bundle: Bundle, answer: Answer) -> None:
        self._output.publish(answer)
        matches, tracks = answer.matches, answer.tracks
        keypoints = 0 if matches is None else len(matches.features1)
        self.health.published(bundle.arrived, keypoints, len(matches or ()), len(tracks or ()))
        self._output.publish_picture(answer)
        self._finish(bundle)

    def _await_inputs(self, stamp: int) -> None:
        """The calibration and the IMU's samples, which may arrive after their image."""
        seconds = self._settings.sync_wait
        calibration = self.calibration
        self._awaited_infos.wait(
            lambda: not any(map(self._count_publishers, calibration.silent_topics)), seconds
        )
        self._awaited_change.wait(lambda: not calibration.is_info_due(stamp), 0)
        self.imu.await_stamp(stamp + nanoseconds(calibration.imu_time_offset), seconds)

    def _calibrate(self, bundle: Bundle, images: FrameImages) -> None:
        left = Seen((images.left.shape[1], images.left.shape[0]), bundle.image.header.frame_id)
        right = None
        if images.right is not None:
            frame_id = (bundle.right or bundle.image).header.frame_id
            right = Seen((images.right.shape[1], images.right.shape[0]), frame_id)
        stamp = stamp_ns(bundle.image.header.stamp)
        imu_frame = self.imu.frame_id if self.imu.received else None
        missing = self.calibration.apply(self.tracker, stamp, left, right, imu_frame)
        self._has_imu_mounting = self.imu.received > 0 and not self.calibration.imu_problem
        while self._has_imu_mounting and self._held_samples:
            self.tracker.add_sample(self._held_samples.popleft())
        if self._stamps:  # the first image often overtakes its camera_info, and TF
            for kind, text in (("calibration", missing), ("mounting", self.calibration.imu_problem)):
                if text:
                    self.health.problems.report(kind, text, log_interval=60)

    def _usable_depth(self, bundle: Bundle, depth: np.ndarray, image: Pixels) -> np.ndarray:
        assert bundle.depth is not None
        depth = self.calibration.registered(depth, bundle.depth.header.frame_id, image.shape)
        check_depth(depth, image)
        return depth

    def _judge(self, images: FrameImages, matches: Matches | None, tracks: Tracks | None) -> None:
        """Report what has gone wrong with this frame."""
        problems = self.health.problems
        for partner, text in images.problems.items():
            problems.report(partner, text)
        has_lost_all = tracks is not None and not tracks.view_fault and not tracks.ages.any()
        enough = min(MIN_POINTS, self.tracker.settings.max_keypoints // 4)
        if matches is None:
            if has_lost_all and (self._live_tracks or not tracks):
                problems.report("tracking", f"tracking is lost: no track survives. {LOST_REMEDY}")
        elif matches.has_reference and len(matches) < enough:
            problems.report("tracking", f"tracking is lost, with {len(matches)} matches. {LOST_REMEDY}")
        elif matches.has_reference and self._live_tracks and has_lost_all:
            problems.report(
                "survival",
                f"no track survives, though there are {len(matches)} matches: they agree on no motion of "
                "the camera. Check the calibration, image_geometry and outlier_threshold",
            )
        if self.tracker.projector_problem:
            problems.show("projector", self.tracker.projector_problem)
        fault = self.tracker.stereo_fault
        for kind, text in (("imu", self.tracker.imu_problem), ("stereo", fault.value if fault else "")):
            if text and tracks is not None:
                problems.show(kind, text)  # the tracker has logged it

    def _count_resets(self) -> None:
        if not self._has_tracked:
            return
        count = self._resets.count(self.tracker.reset_count)
        if count != self._reset_count:
            self._reset_count = count
            if self.front_end.mapper is not None:
                self.front_end.mapper.reset()
