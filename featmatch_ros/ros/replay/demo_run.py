"""Launches the nodes in processes of their own, replays a recording into them, and listens."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import rclpy
from lifecycle_msgs.srv import GetState
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.task import Future

from featmatch_ros import msg
from featmatch_ros.errors import FeatmatchError
from featmatch_ros.frontend.results import Features, Matches, Tracks
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.recordings.frames import Frame, Recording
from featmatch_ros.ros.messages import tracks_of
from featmatch_ros.ros.replay.pacing import paced
from featmatch_ros.ros.replay.player import DISCOVERY_SECONDS, Player, temporary_node
from featmatch_ros.settings import Settings

START_SECONDS = 900  # a first start builds the engines
FRAME_SECONDS = 60


@dataclass
class Reply:
    """What came back for one frame."""

    frame: Frame
    matches: Matches
    reference_stamp_ns: int  # of the frame that the matches start in
    tracks: Tracks
    latency: float  # seconds from publishing the image to the first answer


@contextmanager
def _launched(file: str, arguments: Mapping[str, object]) -> Iterator["subprocess.Popen[bytes]"]:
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


def _matches_of(message: msg.Matches) -> Matches:
    """The message has only the matched keypoints, so match i pairs keypoint i with keypoint i."""
    scores = np.array(message.score)
    first = Features(message.width, message.height, np.column_stack([message.x0, message.y0]), scores)
    second = Features(message.width, message.height, np.column_stack([message.x1, message.y1]), scores)
    indices = np.arange(len(scores))
    return Matches(first, second, np.column_stack([indices, indices]), scores, 0)


class _Listener:
    """Waits for the launched nodes' answers, and fails as soon as those nodes do."""

    def __init__(self, node: Node, process: "subprocess.Popen[bytes]") -> None:
        self._node = node
        self._process = process
        self._has_failed = False
        self._awaited_ns = -1
        self._answers: dict[type, tuple[msg.Matches | msg.Tracks, float]] = {}  # with their arrival times
        self._state_client = node.create_client(GetState, "matcher/get_state")
        node.create_timer(2.0, self._ask_state)
        node.create_subscription(msg.Matches, "matches", self._keep, 10)
        node.create_subscription(msg.Tracks, "tracks", self._keep, 10)

    def _ask_state(self) -> None:
        """A node that starts by itself answers only once it has tried to."""
        if self._state_client.service_is_ready():
            self._state_client.call_async(GetState.Request()).add_done_callback(self._note_state)

    def _note_state(self, answer: Future) -> None:
        self._has_failed |= answer.result().current_state.label == "unconfigured"

    def _keep(self, message: msg.Matches | msg.Tracks) -> None:
        if stamp_ns(message.header.stamp) == self._awaited_ns:
            self._answers[type(message)] = message, time.monotonic()

    def spin(self, seconds: float, until: Callable[[], bool] = lambda: False) -> bool:
        """Take messages for so long, or until the condition holds. Returns whether it does."""
        deadline = time.monotonic() + seconds
        while not until() and time.monotonic() < deadline:
            rclpy.spin_once(self._node, timeout_sec=0.05)
            if self._has_failed or self._process.poll() is not None:
                raise FeatmatchError("the node stopped; its log above gives the cause")
        return until()

    def reply_to(self, frame: Frame, sent: float) -> Reply:
        """Wait for the matches and the tracks of the frame that was published at `sent`."""
        self._awaited_ns = frame.stamp_ns
        self._answers = {}
        if not self.spin(FRAME_SECONDS, lambda: len(self._answers) == 2):
            raise FeatmatchError("the node did not answer a frame; see its log above")
        matches = self._answers[msg.Matches][0]
        tracks = self._answers[msg.Tracks][0]
        latency = min(arrival for _, arrival in self._answers.values()) - sent
        return Reply(
            frame, _matches_of(matches), stamp_ns(matches.reference_stamp), tracks_of(tracks), latency
        )


class DemoRun:
    """One recording through the matcher node, and through the odometry node if it has stereo or depth."""

    def __init__(self, recording: Recording, settings: Mapping[str, object]) -> None:
        self._recording = recording
        self._settings = settings
        self.with_odometry = len(recording.cameras) == 2 or bool(recording.cameras and recording.depth)
        self.positions: dict[int, np.ndarray] = {}  # by stamp, along the first camera's optical axes

    def _keep_position(self, odometry: Odometry) -> None:
        body = odometry.pose.pose.position
        self.positions[stamp_ns(odometry.header.stamp)] = np.array([-body.y, -body.z, body.x])

    def replies(self) -> Generator[Reply, None, None]:
        """Each frame waits for the last one's answer, so that the latency holds no queueing."""
        namespace = f"featmatch_demo_{os.getpid()}"
        file = "odometry.launch.py" if self.with_odometry else "matcher.launch.py"
        track_listeners = 2 if self.with_odometry else 1
        arguments = {
            "namespace": namespace,
            "lossless": True,
            "stereo": bool(self._recording.right),
            "publish_tf": False,
            **self._settings,
        }
        with temporary_node("demo", namespace, []) as node, _launched(file, arguments) as process:
            listener = _Listener(node, process)
            node.create_subscription(Odometry, "odom", self._keep_position, 10)
            player = Player(node, self._recording, bit_depth=Settings().updated(self._settings).bit_depth)

            def is_active() -> bool:
                return player.is_heard() and node.count_subscribers("tracks") == track_listeners

            if not listener.spin(START_SECONDS, is_active):
                raise FeatmatchError("the node did not become active")
            listener.spin(DISCOVERY_SECONDS)
            last_stamp_ns = -1
            for item in paced(self._recording.frames(), 1):
                if not isinstance(item, Frame):
                    player.publish_imu(item)
                elif item.stamp_ns > last_stamp_ns:
                    last_stamp_ns = item.stamp_ns
                    sent = time.monotonic()
                    player.publish(item)
                    yield listener.reply_to(item, sent)
            listener.spin(0.3)  # for the last pose
