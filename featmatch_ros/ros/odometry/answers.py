"""What a run says: its poses, its state, and what is wrong."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.odometry import UNKNOWN, Pose
from featmatch_ros.odometry.status import State
from featmatch_ros.odometry.waypoint import Waypoint
from featmatch_ros.ros.base.diagnostics import Problems
from featmatch_ros.ros.base.logs import Throttle
from featmatch_ros.ros.base.transforms import TransformTree
from featmatch_ros.ros.odometry.mounting import BasePose, Mounting
from featmatch_ros.ros.odometry.outputs import Outputs

log = logging.getLogger(__name__)

OPENINGS = {
    State.TRACKING: "",
    State.COASTING: "coasting: ",
    State.LOST: "tracking is lost, so no pose is published: ",
}
SAME = np.eye(4)
NO_STAMPS = "the images' stamps are all 0, so the twist is unknown, and the IMU and the wheels are not used"


class Answers:
    """For one thread at a time. Stamps are nanoseconds, as the messages are to carry them."""

    def __init__(
        self, outputs: Outputs, transforms: TransformTree, waypoint: Callable[[], Waypoint | None]
    ) -> None:
        self.problems = Problems(log)
        self.counts = Counter(poses=0, lost=0, restarts=0, inliers=0, coasting=0)
        self.state = State.LOST
        self.published_until = -math.inf
        self.floor: float | None = None  # the z of odom to which poses must yet be confined
        self._in_frames: dict[str, np.ndarray] = {}  # the last pose [4, 4] in the frames that only we join
        self._outputs = outputs
        self._transforms = transforms
        self._waypoint = waypoint
        self._log = Throttle(log)
        self._notes: dict[str, str] = {}

    def note(self, kind: str, text: str) -> None:
        """Add a fault of the set-up to every status, until its text is empty."""
        if text == self._notes.get(kind, ""):
            return
        if text:
            self._notes[kind] = text
            self.problems.report(kind, text, lasts=math.inf, log_interval=60)
        else:
            del self._notes[kind]
            self.problems.clear(kind)

    def publish(
        self, stamp: int, pose: Pose, mounting: Mounting, even_if_late: bool = False, on_path: bool = True
    ) -> None:
        """A pose that has been overtaken must not take a live robot's odom back in time."""
        self.note("stamps", NO_STAMPS * (stamp == 0 and bool(self._in_frames)))
        if "stamps" in self._notes:
            pose = replace(pose, twist=np.zeros(6), twist_covariance=UNKNOWN * np.eye(6))
        base = mounting.of_base(pose, self.floor)
        if even_if_late or pose.stamp_ns > self.published_until:
            self.published_until = max(self.published_until, pose.stamp_ns)
            self._publish(stamp, pose, base, mounting)
        if on_path:
            self._outputs.add_to_path(stamp, base.transform, pose.state)

    def _publish(self, stamp: int, pose: Pose, base: BasePose, mounting: Mounting) -> None:
        """TF cannot say that a pose in the map is a guess, so such a one goes only to the topic."""
        outputs = self._outputs
        settings = outputs.settings
        frame = mounting.stand_in or settings.base_frame
        outputs.publish_odom(stamp, frame, base)
        in_map = outputs.map.locate(pose, mounting, self._waypoint)
        map_from_base = in_map.transform if in_map and not in_map.is_guessed else None
        self.note("tf", outputs.tf.send(stamp, frame, base.transform, map_from_base))
        self._in_frames = {frame: SAME, settings.odom_frame: base.transform}
        if in_map:
            outputs.map.publish(stamp, in_map)
            self._in_frames[settings.map_name] = in_map.transform

    def base_from(self, frame: str) -> np.ndarray | None:
        """A frame's place [4, 4] at the last pose. The node's TF tree lacks what it broadcasts itself."""
        for known, known_from_base in self._in_frames.items():
            if (known_from_frame := self._transforms.at(known, frame)) is not None:
                return np.asarray(inverse(known_from_base) @ known_from_frame)
        return None

    def publish_status(self, stamp: int, state: State, inliers: int, reason: str) -> None:
        """`odom/status` alone, for a frame that changes no state."""
        reason = " | ".join(filter(None, (reason, *self._notes.values())))
        self._outputs.publish_status(stamp, state, inliers, reason)

    def report(self, stamp: int, pose: Pose | None, reason: str) -> None:
        """Take on the state of a frame, or of a pose between frames."""
        self.state = pose.state if pose else State.LOST
        self.counts["inliers"] = pose.inliers if pose else 0
        self.counts["poses" if pose else "lost"] += 1
        self.counts["coasting"] += self.state is State.COASTING
        self.counts["restarts"] += bool(pose and pose.restarted)
        self.publish_status(stamp, self.state, self.counts["inliers"], reason)
        if pose is None:
            self._outputs.mark_loss()
        self.problems.clear("state")
        if reason:
            text = OPENINGS[self.state] + reason
            self._log.warn(text, text)
            self.problems.show("state", text, lasts=math.inf)
