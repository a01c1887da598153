"""Publishes each camera's returns to a place of the map."""

from collections.abc import Iterable, Sequence

from std_msgs.msg import Header

from featmatch_ros import msg
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.places.status import Revisit
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.messages import packed, time_message, transform_message
from featmatch_ros.ros.node_settings import MatcherSettings


def revisit_message(revisit: Revisit, frame_id: str) -> msg.Revisit:
    """The place that an image has shown."""
    place, pose = revisit.place, revisit.pose
    header = Header(stamp=time_message(revisit.stamp_ns), frame_id=frame_id)
    message = msg.Revisit(
        header=header, place_name=str(place.name), place_stamp=time_message(revisit.place_stamp_ns)
    )
    message.x0, message.y0 = map(packed, place.matches.points0.T)
    message.x1, message.y1 = map(packed, place.matches.points1.T)
    message.score = packed(place.matches.scores)
    if pose:
        message.pose_inliers = pose.inliers
        message.place_from_current = transform_message(pose.place_from_current)
    return message


class Revisits:
    """Made at configure, with the prefix of each camera's topics. Its methods run on the worker."""

    def __init__(self, node: ManagedNode[MatcherSettings], prefixes: Sequence[str]) -> None:
        self._parameters = node.parameters
        self._publishers = [node.advertise(msg.Revisit, f"{prefix}revisits", 10) for prefix in prefixes]
        self._frame_ids = [""] * len(prefixes)

    def prepare(self, mapper: Mapper, head: int, frame_id: str) -> None:
        """Before a camera's frame: give the mapper the live parameters, and say if revisits are wanted."""
        settings = self._parameters.current
        is_wanted = any(publisher.get_subscription_count() for publisher in self._publishers)
        mapper.revisit_age = settings.revisit_age if is_wanted else None
        mapper.extend = settings.extend_map
        self._frame_ids[head] = frame_id

    def publish(self, revisits: Iterable[Revisit]) -> None:
        """They may be of any camera, and of earlier frames."""
        for revisit in revisits:
            self._publishers[revisit.head].publish(revisit_message(revisit, self._frame_ids[revisit.head]))
