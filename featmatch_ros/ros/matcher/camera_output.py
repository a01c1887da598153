"""One camera's publishers."""

from dataclasses import replace
from typing import NamedTuple

from builtin_interfaces.msg import Time
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from featmatch_ros import msg
from featmatch_ros.io import cdr
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.output import drawing
from featmatch_ros.matching.matches import Matches
from featmatch_ros.ros import messages
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.matcher.vins import VinsOutput
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.sensors.colour import Pixels
from featmatch_ros.sensors.grey import GreyConverter
from featmatch_ros.tracking.tracks import Tracks


class Answer(NamedTuple):
    """All that is published of one frame. Later frames change none of it."""

    header: Header
    image: Pixels
    matches: Matches | None  # None if nothing has wanted them
    reference_stamp: Time | None
    tracks: Tracks | None
    reset_count: int
    feature_kind: tuple[str, int] | None  # the model and its descriptor size, if features are wanted


def _has_subscriber(publisher: Publisher) -> bool:
    return bool(publisher.get_subscription_count())


class CameraOutput:
    """Made at configure. The worker's jobs publish; any thread may ask what is wanted."""

    def __init__(self, node: ManagedNode[MatcherSettings], name: str, prefix: str) -> None:
        self._parameters = node.parameters
        settings = node.parameters.current
        self._to_grey = GreyConverter(settings.bit_depth)  # for debug_image
        self._painter = drawing.TrackPainter()
        self._matches = node.advertise(msg.Matches, f"{prefix}matches", 10)
        self._features = node.advertise(msg.Features, f"{prefix}features", 10)
        self._tracks = node.advertise(msg.Tracks, f"{prefix}tracks", 10)
        best_effort = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._debug = node.advertise(Image, f"{prefix}debug_image", best_effort)
        self._vins = None if settings.vins == "none" else VinsOutput(node, name)
        self._reset_count = 0
        self.tracks_topic: str = self._tracks.topic_name

    def wants_tracks(self) -> bool:
        """Whether any subscriber needs them."""
        if _has_subscriber(self._tracks) or (self._vins and self._vins.has_subscriber()):
            return True
        return self._parameters.current.debug_view != "matches" and _has_subscriber(self._debug)

    def wants_matches(self) -> bool:
        """Whether any subscriber needs the networks to run on every frame."""
        if _has_subscriber(self._matches) or self.wants_features():
            return True
        return self._parameters.current.debug_view != "tracks" and _has_subscriber(self._debug)

    def wants_features(self) -> bool:
        """Whether `features` has a subscriber."""
        return _has_subscriber(self._features)

    def announce(self, reset_count: int) -> None:
        """Restart the estimator, if the count has changed."""
        if self._vins and reset_count != self._reset_count:
            self._vins.reset()
        self._reset_count = reset_count

    def publish(self, answer: Answer) -> None:
        """All but the picture. Tracks go first, since estimators wait for them."""
        header, image, matches, reference_stamp, tracks, reset_count, feature_kind = answer
        stamped = cdr.Header(stamp_ns(header.stamp), header.frame_id)
        if tracks is not None:
            tracks = replace(tracks, reset_count=reset_count)
            if _has_subscriber(self._tracks):
                self._tracks.publish(cdr.serialised_tracks(stamped, tracks, (image.shape[1], image.shape[0])))
        if matches is not None:
            reference_ns = stamp_ns(reference_stamp) if reference_stamp else 0
            self._matches.publish(cdr.serialised_matches(stamped, matches, reference_ns))
        self.announce(reset_count)
        if tracks is not None and self._vins:
            self._vins.publish(header, tracks)
        if feature_kind and matches is not None:
            features = matches.features1
            if not self._parameters.current.publish_descriptors:
                features = replace(features, descriptors=None)
            self._features.publish(cdr.serialised_features(stamped, features, *feature_kind))

    def publish_picture(self, answer: Answer) -> None:
        """Draw `debug_image`, if it has a subscriber."""
        if not _has_subscriber(self._debug):
            return
        grey = self._to_grey(answer.image)
        view = self._parameters.current.debug_view
        matches = answer.matches
        if matches is not None and (answer.tracks is None or view == "matches"):
            picture = drawing.draw_motion(grey, matches)
        else:
            assert answer.tracks is not None
            tracks = replace(answer.tracks, reset_count=answer.reset_count)
            is_both = view == "both" and matches is not None
            picture = (self._painter.draw_with_matches if is_both else self._painter.draw)(grey, tracks)
        self._debug.publish(messages.image_message(answer.header, picture))
