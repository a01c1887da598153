"""One camera's frames, from message to publication."""

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from featmatch_ros import msg
from featmatch_ros.errors import InputError, StaleFrameError
from featmatch_ros.frontend.estimation.two_view import MIN_POINTS
from featmatch_ros.frontend.results import Matches, Tracks
from featmatch_ros.frontend.tracker import Tracker
from featmatch_ros.frontend.tracking.depth import check_depth
from featmatch_ros.io.encodings import decode_depth, depth_in_metres, stamp_ns
from featmatch_ros.io.output import drawing
from featmatch_ros.ros import messages
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.matcher.health import Health
from featmatch_ros.ros.matcher.live_calibration import LiveCalibration
from featmatch_ros.ros.matcher.matches_cdr import serialised_matches
from featmatch_ros.ros.matcher.pairing import Bundle
from featmatch_ros.ros.matcher.topics import topics_of
from featmatch_ros.ros.matcher.vins import VinsOutput
from featmatch_ros.ros.node_settings import MatcherSettings

LOST_REMEDY = "Check the exposure, the focus, motion blur and the mask; try preset quality"


def _has_subscriber(publisher: Publisher) -> bool:
    return bool(publisher.get_subscription_count())


class CameraWork:
    """A camera's tracker and publishers. Made at configure; its methods run on the worker's thread."""

    tracker: Tracker  # given by the node, once the networks have loaded

    def __init__(self, node: ManagedNode[MatcherSettings], name: str) -> None:
        self.name = name
        self._parameters = node.parameters
        self._settings = settings = node.parameters.current
        self.topics = topics_of(node, name, settings)
        self.calibration = LiveCalibration(name, self.topics, settings)
        self.health = Health(self.topics.images[0])
        self._painter = drawing.TrackPainter()
        prefix = self.topics.prefix
        self._matches = node.advertise(msg.Matches, f"{prefix}matches", 10)
        self._features = node.advertise(msg.Features, f"{prefix}features", 10)
        self._tracks = node.advertise(msg.Tracks, f"{prefix}tracks", 10)
        best_effort = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._debug = node.advertise(Image, f"{prefix}debug_image", best_effort)
        self._vins = None if settings.vins == "none" else VinsOutput(node, name)
        self._stamps: dict[str, Time] = {}  # of the "previous" frame and of the "keyframe"
        self._reset_count = 0

    def reset(self) -> None:
        """Start anew with the next frame, unless there has been none since the last reset."""
        if self._stamps:
            self._stamps = {}
            self.tracker.reset()
            self._announce_reset()

    def process(self, bundle: Bundle) -> None:
        """Answer one frame. A bad one is counted and dropped; any other error is a fault of the node."""
        if (settings := self._parameters.current) is not self._settings:
            self._settings = settings
            self.tracker.configure(**settings.for_library(live_only=True))
        try:
            self._process(bundle)
        except StaleFrameError as error:
            self.health.count("stale_stamp")
            self.health.problems.report("stale", f"skipped a frame: {error}")
        except InputError as error:
            self.health.count("bad_image")
            self.health.problems.report("bad", f"dropped a bad frame: {error}")
        except Exception:
            self.health.count("fault")
            raise

    def _process(self, bundle: Bundle) -> None:
        settings = self._settings
        header = bundle.image.header
        stamp = stamp_ns(header.stamp) / 1e9
        grey = messages.grey_of(bundle.image)
        wants_features = _has_subscriber(self._features)
        wants_debug = _has_subscriber(self._debug)
        descriptors = wants_features and settings.publish_descriptors
        tracks = self._track(bundle, grey, stamp, descriptors) if self._wants_tracks(wants_debug) else None
        matches = self.tracker.match_only(grey, stamp, descriptors) if tracks is None else tracks.matches
        assert matches is not None

        self._matches.publish(serialised_matches(header, self._stamps.get(settings.reference), matches))
        self._stamps["previous"] = header.stamp
        self._announce_reset()
        if tracks is not None:
            self._publish_tracks(header, grey, tracks)
        if wants_features:
            model, size = self.tracker.model, self.tracker.descriptor_size
            self._features.publish(messages.features_message(header, model, matches.features1, size))
        self.health.published(bundle.arrived, len(matches.features1), len(matches), len(tracks or ()))
        if matches.has_reference and len(matches) < min(MIN_POINTS, self.tracker.settings.max_keypoints // 4):
            self.health.problems.report(
                "tracking", f"tracking is lost, with {len(matches)} matches. {LOST_REMEDY}"
            )
        if wants_debug:
            self._debug.publish(messages.image_message(header, self._picture(grey, matches, tracks)))

    def _wants_tracks(self, wants_debug: bool) -> bool:
        if wants_debug and self._settings.debug_view != "matches":
            return True
        if self._settings.reference == "keyframe":  # the tracks choose the keyframes
            return True
        return _has_subscriber(self._tracks) or (self._vins is not None and self._vins.has_subscriber())

    def _track(self, bundle: Bundle, grey: np.ndarray, stamp: float, descriptors: bool) -> Tracks:
        right = depth = None
        try:
            right = messages.grey_of(bundle.right) if bundle.right else None
            if bundle.depth:
                metres = depth_in_metres(decode_depth(bundle.depth), self._settings.depth_scale)
                check_depth(metres, grey)
                depth = metres
        except InputError as error:
            self.health.problems.report("partner", f"going on without a bad right or depth image: {error}")
        sizes = [None if image is None else (image.shape[1], image.shape[0]) for image in (grey, right)]
        missing = self.calibration.apply(self.tracker, sizes)
        if missing and self._stamps:  # the first image often overtakes its camera_info
            self.health.problems.report("calibration", missing, log_interval=60)
        return self.tracker.update(grey, stamp, right, depth, descriptors)

    def _announce_reset(self) -> None:
        if self.tracker.reset_count != self._reset_count:
            self._reset_count = self.tracker.reset_count
            if self._vins:
                self._vins.reset()

    def _publish_tracks(self, header: Header, grey: np.ndarray, tracks: Tracks) -> None:
        if tracks.is_keyframe:
            self._stamps["keyframe"] = header.stamp
        if _has_subscriber(self._tracks):
            self._tracks.publish(messages.tracks_message(header, (grey.shape[1], grey.shape[0]), tracks))
        if self._vins:
            self._vins.publish(header, tracks)

    def _picture(self, grey: np.ndarray, matches: Matches, tracks: Tracks | None) -> np.ndarray:
        if tracks is None or self._settings.debug_view == "matches":
            return drawing.draw_motion(grey, matches)
        if self._settings.debug_view == "both":
            return self._painter.draw_with_matches(grey, tracks)
        return self._painter.draw(grey, tracks)
