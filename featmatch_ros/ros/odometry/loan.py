"""The odometry node's `Odometry`, as the matcher's `FrontEnd` has it for one frame."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from std_msgs.msg import Header

from featmatch_ros.odometry.anchors import Fix
from featmatch_ros.odometry.odometry import Odometry, Pose
from featmatch_ros.odometry.status import Reason, State, Status
from featmatch_ros.ros.odometry.node import OdometryNode
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Tracks


class Loan(Odometry):
    """Passes on each member that `FrontEnd` uses, with the wheels' guess. It has no estimate of its own.

    Each holds the node's lock only while it runs, so that the node coasts, resets and changes state during
    a slow frame. While the node is not active, they give None. `count_resets` turns the tracker's
    `reset_count` into the published one, which also rises when the matcher is configured anew.
    """

    def __init__(
        self, node: OdometryNode, header: Header, tracker: Tracker, count_resets: Callable[[int], int]
    ) -> None:
        self.status = Status(State.LOST, Reason.NO_TRACKS)
        self._node = node
        self._header = header
        self._tracker = tracker
        self._count_resets = count_resets

    @property
    def wants_places_since(self) -> int | None:
        """As the node's odometry says."""
        with self._node.lent() as run:
            return run.odometry.wants_places_since if run else None

    def motion_to(self, stamp_ns: int, guess: np.ndarray | None = None) -> np.ndarray | None:
        """As the node's odometry predicts it."""
        with self._node.lent() as run:
            return run.odometry.motion_to(stamp_ns, run.guess(stamp_ns)) if run else None

    def stereo_rotation(self, head: int = 0) -> np.ndarray:
        """As the node's odometry has measured it."""
        with self._node.lent() as run:
            return run.odometry.stereo_rotation(head) if run else np.zeros(3)

    def update(
        self,
        tracks: Tracks | Sequence[Tracks | None],
        guess: np.ndarray | None = None,
        fixes: Iterable[Fix] = (),
    ) -> Pose | None:
        """The node publishes the pose under the same lock, so that no reset or coasting comes between."""
        camera = self._tracker.camera
        (tracks,) = [tracks] if isinstance(tracks, Tracks) else tracks  # type: ignore[assignment]
        assert isinstance(tracks, Tracks)
        tracks = replace(tracks, reset_count=self._count_resets(tracks.reset_count))
        with self._node.lent() as run:
            if run:
                self._node.hear(tracks.stamp_ns, own=self._header)
                pose = run.update(self._header, tracks, fixes, camera.imu if camera else None)
                self.status = run.odometry.status
                return pose
        return None
