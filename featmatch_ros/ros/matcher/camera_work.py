"""One camera's frames, from message to publication."""

import logging
from functools import partial

import numpy as np
from builtin_interfaces.msg import Time

from featmatch_ros.errors import InputError, StaleFrameError
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.io.depth import depth_problem
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.matching.matches import Matches
from featmatch_ros.ros import messages
from featmatch_ros.ros.base.awaited import Awaited
from featmatch_ros.ros.base.imu_input import ImuInput
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.base.progress import ProgressOutput
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.matcher.camera_output import Answer, CameraOutput
from featmatch_ros.ros.matcher.frame_images import FrameImages, decode_frame
from featmatch_ros.ros.matcher.health import Health
from featmatch_ros.ros.matcher.live_calibration import LiveCalibration, Seen
from featmatch_ros.ros.matcher.live_depth import LiveDepth
from featmatch_ros.ros.matcher.pairing import Bundle
from featmatch_ros.ros.matcher.reset_counter import ResetCounter
from featmatch_ros.ros.matcher.revisits import Revisits
from featmatch_ros.ros.matcher.topics import topics_of
from featmatch_ros.ros.matcher.worker import Worker
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.sensors.colour import Pixels
from featmatch_ros.sensors.depth import check_depth
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Tracks

log = logging.getLogger(__name__)

LOST_REMEDY = "Check the exposure, the focus, motion blur and the mask; try preset quality"


class CameraWork:
    """A camera's tracker and its output. Made at configure.

    Its methods run as the worker's jobs; any thread may ask `wants_tracks` too.
    """

    tracker: Tracker  # given by the node, once the networks have loaded
    imu: ImuInput  # given by the node, at activate

    def __init__(
        self, node: ManagedNode[MatcherSettings], name: str, transforms: Transforms, worker: Worker
    ) -> None:
        self.name = name
        self._worker = worker
        self._parameters = node.parameters
        self._settings = settings = node.parameters.current
        self.topics = topics_of(node, name, settings)
        self.calibration = LiveCalibration(name, self.topics, settings, transforms)
        self.health = Health(self.topics.images[0], settings.lossless)
        self.progress = ProgressOutput(node, self.topics.by_name()) if settings.lossless else None
        self._count_publishers = node.count_publishers
        self._awaited_infos = Awaited()
        self._depth = LiveDepth(self.topics, transforms)
        prefix = self.topics.prefix
        self._output = CameraOutput(node, name, prefix)
        self.revisits = Revisits(node, name, prefix) if settings.max_places else None
        self._stamps: dict[str, Time] = {}  # of the "previous" frame and of the "keyframe"
        self._resets = ResetCounter(self._output.tracks_topic, outlives_process=not settings.lossless)
        self._reset_count = 0
        self._has_tracked = False
        self._live_tracks = 0  # of the previous frame

    def reset(self) -> None:
        """Start anew with the next frame, unless there has been none since the last reset."""
        if self._stamps:
            self._stamps = {}
            self._live_tracks = 0
            self.tracker.reset()
            self._count_resets()
            self._output.announce(self._reset_count)

    def process(self, bundle: Bundle) -> None:
        """Answer one frame. A bad one is counted and dropped; any other error is a fault of the node."""
        if (settings := self._parameters.current) is not self._settings:
            self._settings = settings
            self.tracker.configure(**settings.for_library(live_only=True))
        try:
            self._process(bundle)
        except StaleFrameError as error:
            self._drop(bundle, "stale_stamp", f"skipped a frame: {error}")
        except InputError as error:
            self._drop(bundle, "bad_image", f"dropped a bad frame: {error}")
        except Exception:
            self.health.count("fault")
            raise

    def _drop(self, bundle: Bundle, cause: str, text: str) -> None:
        self.health.count(cause)
        self.health.problems.report(cause, text)
        if self.progress:
            self.progress.finished(bundle.image.header, text)

    def _process(self, bundle: Bundle) -> None:
        settings = self._settings
        header = bundle.image.header
        wants_tracks = self.wants_tracks()
        wants_features = self._output.wants_features()
        descriptors = (wants_features and settings.publish_descriptors) or self.revisits is not None
        images = decode_frame(bundle, settings, for_tracks=wants_tracks)
        if wants_tracks:
            tracks = self._track(bundle, images, descriptors)
            matches = tracks.matches
            assert matches is not None
        else:
            tracks = None
            self.tracker.submit(
                HeadImages(images.left, mask=images.mask), stamp_ns(header.stamp), descriptors, False
            )
            self._worker.run_deferred()
            matches, _ = self.tracker.collect()
        self._count_resets()
        kind = (self.tracker.model, self.tracker.descriptor_size) if wants_features else None
        reference = self._stamps.get(settings.reference)
        answer = Answer(header, images.left, matches, reference, tracks, self._reset_count, kind)
        is_new_place = bool(self.revisits and tracks and tracks.is_keyframe)
        # Only a GPU works on the next frame meanwhile. A revisit must not overtake its frame's messages.
        if self.tracker.backend == "tensorrt" and not is_new_place:
            self._worker.defer(partial(self._publish, answer, bundle.arrived))
        else:
            self._worker.run_deferred()
            self._publish(answer, bundle.arrived)

        self._stamps["previous"] = header.stamp
        if tracks is not None and tracks.is_keyframe:
            self._stamps["keyframe"] = header.stamp
        if tracks is None and self._live_tracks:
            log.info(
                "%s has no subscriber, so all tracks end and reset_count rises", self._output.tracks_topic
            )
        self._judge(images, matches, tracks)
        self._live_tracks = len(tracks or ())
        if self.revisits and tracks is not None:
            self.revisits.add_frame(header, tracks, images.right, images.depth)
        if self.progress:
            self._worker.run_deferred()
            self.progress.finished(header)

    def _publish(self, answer: Answer, arrived: float) -> None:
        self._output.publish(answer)
        matches = answer.matches
        self.health.published(arrived, len(matches.features1), len(matches), len(answer.tracks or ()))
        self._output.publish_picture(answer)

    def wants_tracks(self) -> bool:
        """Whether anything needs tracks, and with them the right image and the depth."""
        settings = self._parameters.current
        needs_keyframes = settings.reference == "keyframe" or self.revisits is not None  # tracks choose them
        return needs_keyframes or self._output.wants_tracks()

    def _track(self, bundle: Bundle, images: FrameImages, descriptors: bool) -> Tracks:
        stamp = messages.seconds_of(bundle.image.header.stamp)
        if self._settings.lossless:
            self._await_inputs(stamp)
        self._calibrate(bundle, images)
        depth = None
        if bundle.depth and images.depth is not None:
            with images.optional("depth image"):
                depth = self._usable_depth(bundle, images.depth, images.left)
        images.depth = depth
        given = HeadImages(images.left, images.right, depth, images.mask)
        self.tracker.submit(given, stamp_ns(bundle.image.header.stamp), descriptors)
        self._worker.run_deferred()
        _, tracks = self.tracker.collect()
        assert tracks is not None
        self._has_tracked = True
        return tracks

    def _await_inputs(self, stamp: float) -> None:
        """The calibration and the IMU's samples, which may arrive after their image."""
        seconds = self._settings.sync_wait
        calibration = self.calibration
        self._awaited_infos.wait(
            lambda: not any(map(self._count_publishers, calibration.silent_topics)), seconds
        )
        self.imu.await_stamp(stamp + calibration.imu_time_offset, seconds)

    def _calibrate(self, bundle: Bundle, images: FrameImages) -> None:
        left = Seen((images.left.shape[1], images.left.shape[0]), bundle.image.header.frame_id)
        right = None
        if images.right is not None:
            frame_id = (bundle.right or bundle.image).header.frame_id
            right = Seen((images.right.shape[1], images.right.shape[0]), frame_id)
        missing = self.calibration.apply(
            self.tracker, left, right, self.imu.frame_id if self.imu.received else None
        )
        if self._stamps:  # the first image often overtakes its camera_info, and TF
            for kind, text in (("calibration", missing), ("mounting", self.calibration.imu_problem)):
                if text:
                    self.health.problems.report(kind, text, log_interval=60)

    def _usable_depth(self, bundle: Bundle, depth: np.ndarray, image: Pixels) -> np.ndarray:
        assert bundle.depth is not None
        if problem := depth_problem(depth[::4, ::4]):
            self.health.problems.report("depth unit", problem, log_interval=60)
        depth_frame = bundle.depth.header.frame_id
        info = self.calibration.depth_info
        camera = self.tracker.camera
        depth = self._depth.registered(
            depth, depth_frame, info, camera, bundle.image.header.frame_id, image.shape
        )
        check_depth(depth, image)
        return depth

    def _judge(self, images: FrameImages, matches: Matches, tracks: Tracks | None) -> None:
        """Report what has gone wrong with this frame."""
        problems = self.health.problems
        for partner, text in images.problems.items():
            problems.report(partner, text)
        enough = min(MIN_POINTS, self.tracker.settings.max_keypoints // 4)
        if matches.has_reference and len(matches) < enough:
            problems.report("tracking", f"tracking is lost, with {len(matches)} matches. {LOST_REMEDY}")
        elif matches.has_reference and tracks is not None and self._live_tracks and not tracks.ages.any():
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
            if self.revisits:
                self.revisits.reset()
