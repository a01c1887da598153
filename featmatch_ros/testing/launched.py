"""A launch file that runs in a ROS domain of its own, and a session in that domain."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lifecycle_msgs.srv import GetState
from rcl_interfaces.srv import GetParameters

from featmatch_ros import msg
from featmatch_ros.errors import InputError, ReplayError
from featmatch_ros.ros.base.progress import PROGRESS_QOS, progress_topic
from featmatch_ros.ros.replay.session import Session
from featmatch_ros.testing.isolation import confined_to, free_domain

LaunchFile = str | os.PathLike[str] | tuple[str, str]

STOP_SECONDS = 30  # for which launch may take to end its processes
STATE_POLL = 0.1  # seconds


def _launch_words(file: LaunchFile) -> tuple[str, ...]:
    if isinstance(file, tuple):
        return file
    if Path(file).is_file():
        return (str(Path(file).resolve()),)
    if len(Path(file).parts) > 1:
        raise InputError(f"there is no launch file {file}")
    return "featmatch_ros", str(file)


def stop(process: "subprocess.Popen[bytes]") -> int:
    """End a process that leads a session, as Ctrl-C does, and give its exit status. None of it is left."""
    process.send_signal(signal.SIGINT)
    try:
        return process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return process.wait()


class Launched(Session):
    """The launched processes write their logs to this one's stderr."""

    def __init__(self, file: LaunchFile, arguments: Mapping[str, object], timeout: float) -> None:
        command = ["ros2", "launch", *_launch_words(file), *(f"{k}:={v}" for k, v in arguments.items())]
        super().__init__("featmatch_replay", str(arguments.get("namespace", "")), timeout=timeout)
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True)
        self.callback(stop, self._process)

    def check(self) -> None:
        """The launch must not end."""
        if self._process.poll() is not None:
            raise ReplayError("the launch has ended; its log above gives the cause")

    def _is_ready(self, node: str) -> bool:
        """Whether a lifecycle node is active, or none of ours. Raises an error if it never will be."""
        if self.state_of(node) not in ("unconfigured", "inactive", "active"):
            return False
        answer = self.request(GetParameters, f"{node}/get_parameters", names=["autostart", "lossless"])
        if not (answer and len(answer.values) == 2 and all(value.type for value in answer.values)):
            return True
        autostart, lossless = (value.bool_value for value in answer.values)
        state = self.state_of(node)  # one that starts by itself has given its parameters only after trying to
        if autostart and state != "active":
            raise ReplayError(f"{node} did not start; its log above gives the cause")
        if state == "active" and not lossless:
            raise ReplayError(f"{node} would drop frames: the launch file must pass lossless:=true to it")
        return state == "active"

    def _image_topics(self) -> list[str]:
        """Those of the lossless cameras, once all of our nodes are active."""
        self.spin(STATE_POLL)
        topics = self.node.get_topic_names_and_types()  # first: a process's services precede its Progress
        waiting = [name for name in self.services(GetState) if not self._is_ready(name.rpartition("/")[0])]
        if waiting:
            return []
        return [name.rpartition("/")[0] for name, types in topics if "featmatch_ros/msg/Progress" in types]

    def await_inputs(self, image_topic: str) -> dict[str, str]:
        """The topics that a camera's node reads, once it is active. Of several, the one on `image_topic`."""
        topics = self.until(self._image_topics, "the launched nodes to become active")
        if len(topics) > 1 and image_topic not in topics:
            raise InputError(f"the launch reads {' and '.join(topics)}, but the recording has {image_topic}")
        topic = progress_topic(topics[0] if len(topics) == 1 else image_topic)
        heard: list[msg.Progress] = []
        subscription = self.node.create_subscription(msg.Progress, topic, heard.append, PROGRESS_QOS)
        self.until(lambda: heard, topic)
        self.node.destroy_subscription(subscription)
        return dict(rule.split(":=") for rule in heard[0].inputs)


@contextmanager
def launched(file: LaunchFile, arguments: Mapping[str, object], timeout: float) -> Iterator[Launched]:
    """Run a launch file for as long as the block, apart from all other ROS traffic."""
    with free_domain() as domain:
        with confined_to(domain):
            session = Launched(file, arguments, timeout)
        with session:
            yield session
