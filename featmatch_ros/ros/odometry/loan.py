"""The odometry node's `Odometry`, as the matcher's `FrontEnd` has it for one frame."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from std_msgs.msg import Header

from featmatch_ros.odometry.odometry import Odometry, Pose
from featmatch_ros.odometry.status import Reason, State, Status
from featmatch_ros.odometry.waypoint import Waypoint
from featmatch_ros.ros.odometry.node import OdometryNode
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Tracks


class Loan(Odometry):
    """Passes on each member that `FrontEnd` uses, for the camera whose tracks have this `topic`.

    It has no estimate of its own. Each member holds the node's lock only while it runs, so that the node
    coasts, resets and changes state during a slow frame. While the node does not follow the camera, they
    give None. `count_resets` turns the tracker's `reset_count` into the published one, which also rises
    when the matcher is configured anew.
    """

    def __init__(
        self,
        node: OdometryNode,
        topic: str,
        header: Header,
        tracker: Tracker,
        count_resets: Callable[[int], int],
    ) -> None:
        self.status = Status(State.LOST, Reason.NO_TRACKS)
        self._node = node
        self._topic = topic
        self._header = header
        self._tracker = tracker
        self._count_resets = count_resets
        self._has_heard = False

    def hear(self, stamp_ns: int) -> None:
        """Have the node read the IMU, the wheels and TF now, while a GPU works, and not in `update`."""
        with self._node.lent(self._topic) as (run, head):
            if run:
                self._node.hear(head, stamp_ns, own=self._header)
                self._has_heard = True

    def waypoint(self, head: int = 0) -> Waypoint | None:
        """That of the node's odometry for this camera, unless the node is to use no map."""
        with self._node.lent(self._topic) as (run, own):
            return run.odometry.waypoint(own) if run and self._node.used_mapper is not None else None

    def camera_motion_to(self, stamp_ns: int) -> np.ndarray | None:
        """This camera at a coming stamp from the one at its last frame [4, 4], as the node predicts it."""
        with self._node.lent(self._topic) as (run, head):
            return run.motion_to(head, stamp_ns) if run else None

    def mount(self, mountings: Sequence[np.ndarray]) -> None:
        """Nothing: the matcher's cameras share no frame, and the node finds the mountings itself."""

    def stereo_rotation(self, head: int = 0) -> np.ndarray:
        """As the node's odometry has measured it for this camera, whichever number the matcher gives it."""
        with self._node.lent(self._topic) as (run, own):
            if run:
                return run.odometry.stereo_rotation(own)
        return np.zeros(3)

    def update(
        self,
        tracks: Tracks | Sequence[Tracks | None],
        guess: np.ndarray | None = None,
    ) -> Pose | None:
        """The node publishes the pose under the same lock, so that no reset or coasting comes between."""
        (own,) = [tracks] if isinstance(tracks, Tracks) else [each for each in tracks if each is not None]
        if (count := self._count_resets(own.reset_count)) != own.reset_count:
            own = replace(own, reset_count=count)
        cameras = [*filter(None, (self._tracker.camera, self._tracker.right_camera))]
        with self._node.lent(self._topic) as (run, head):
            if run:
                if not self._has_heard:
                    self._node.hear(head, own.stamp_ns, own=self._header)
                pose = run.update(head, self._header, own, cameras)
                self.status = run.odometry.status
                return pose
        return None
