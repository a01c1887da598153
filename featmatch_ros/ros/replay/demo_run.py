"""Launches the nodes in processes of their own, replays a recording into them, and listens."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import rclpy
from lifecycle_msgs.srv import GetState
from nav_msgs.msg import Odometry

from featmatch_ros import msg
from featmatch_ros.errors import FeatmatchError
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.recordings.recording import Frame, Recording
from featmatch_ros.ros.replay.player import Player, paced, temporary_node

START_SECONDS = 900  # a first start builds the engines
FRAME_SECONDS = 60


@dataclass
class Reply:
    """What came back for one frame."""

    frame: Frame
    sent: float
    latency: float = 0.0
    matches: Any = None
    tracks: Any = None


@contextmanager
def _launched(file: str, arguments: dict[str, Any]) -> Iterator["subprocess.Popen[bytes]"]:
    words = [f"{name}:={value}" for name, value in arguments.items()]
    command = ["ros2", "launch", "featmatch_ros", file, *words]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


class DemoRun:
    def __init__(self, recording: Recording, settings: dict[str, Any]) -> None:
        self._recording, self._settings = recording, settings
        self.with_odometry = len(recording.cameras) == 2 or bool(recording.cameras and recording.depth)
        self.poses: list[Any] = []
        self._reply: Reply | None = None
        self._failed = False

    def _keep(self, name: str, message: Any) -> None:
        if (reply := self._reply) and stamp_ns(message.header.stamp) == reply.frame.stamp_ns:
            setattr(reply, name, message)
            reply.latency = reply.latency or time.monotonic() - reply.sent

    def _ask_state(self, client: Any) -> None:
        """A node that starts by itself answers only once it has tried to."""

        def note(answer: Any) -> None:
            self._failed |= answer.result().current_state.label == "unconfigured"

        if client.service_is_ready():
            client.call_async(GetState.Request()).add_done_callback(note)

    def replies(self) -> Generator[Reply, None, None]:
        """Each frame waits for the last one's answer, so that the latency holds no queueing."""
        namespace = f"featmatch_demo_{os.getpid()}"
        file = "odometry.launch.py" if self.with_odometry else "matcher.launch.py"
        arguments = {
            "namespace": namespace,
            "lossless": True,
            "stereo": bool(self._recording.right),
            "publish_tf": False,
        }
        with (
            temporary_node("demo", namespace, []) as node,
            _launched(file, arguments | self._settings) as process,
        ):

            def until(condition: Callable[[], Any], seconds: float) -> bool:
                deadline = time.monotonic() + seconds
                while not condition() and time.monotonic() < deadline:
                    rclpy.spin_once(node, timeout_sec=0.05)
                    if self._failed or process.poll() is not None:
                        raise FeatmatchError("the node stopped; its log above gives the cause")
                return bool(condition())

            node.create_timer(
                2.0, partial(self._ask_state, node.create_client(GetState, "matcher/get_state"))
            )
            node.create_subscription(
                msg.Matches, "matches", lambda message: self._keep("matches", message), 10
            )
            node.create_subscription(msg.Tracks, "tracks", lambda message: self._keep("tracks", message), 10)
            node.create_subscription(Odometry, "odom", self.poses.append, 10)
            player, listeners = Player(node, self._recording), 1 + self.with_odometry
            if not until(
                lambda: player.is_heard() and node.count_subscribers("tracks") == listeners, START_SECONDS
            ):
                raise FeatmatchError("the node did not become active")
            until(lambda: False, 0.5)  # discovery has to reach the other side too
            last = -1
            for frame in paced(self._recording.frames(), 1):
                if frame.stamp_ns > last:
                    last, self._reply = frame.stamp_ns, (reply := Reply(frame, time.monotonic()))
                    player.publish(frame)
                    if not until(lambda: reply.matches and reply.tracks, FRAME_SECONDS):
                        raise FeatmatchError("the node did not answer a frame; see its log above")
                    yield reply
            until(lambda: False, 0.3)
