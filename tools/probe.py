"""Starts real nodes in processes of their own and talks to them over DDS, for tests and benchmarks."""

import itertools
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from ament_index_python import get_package_prefix
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from featmatch_ros import Camera, msg
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.messages import image_message
from featmatch_ros.ros.replay.session import Session
from featmatch_ros.testing.launched import stop

PATIENCE = 120.0  # seconds; a first configure builds engines
_numbers = itertools.count()


def header(seconds: float, frame_id: str = "camera") -> Any:
    whole, fraction = divmod(round(seconds * 1e9), 10**9)
    return Header(stamp=Time(sec=whole, nanosec=fraction), frame_id=frame_id)


class Probe(Session):
    """Everything lives in a namespace of its own, and ends with the probe."""

    def __init__(self) -> None:
        self.namespace = f"/probe_{os.getpid()}_{next(_numbers)}"
        super().__init__("probe", self.namespace, timeout=PATIENCE)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (self.folder / "log").touch()
        self.received: defaultdict[str, list[Any]] = defaultdict(list)
        self._publishers: dict[str, Any] = {}
        self._clients: dict[str, Any] = {}
        self.process: subprocess.Popen[bytes] | None = None
        self._started = "matcher"
        self.clock = 100.0
        self._diagnoses_after = 0  # nanoseconds
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def _on_diagnostics(self, message: Any) -> None:
        if stamp_ns(message.header.stamp) > self._diagnoses_after:
            own = [status for status in message.status if status.name.startswith(f"{self.namespace}/")]
            self.received["diagnostics"] += own

    def spawn(self, *command: str | Path) -> "subprocess.Popen[bytes]":
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self.callback(self.stop, process)
        return process

    stop = staticmethod(stop)

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def start(self, program: list[str] | None = None, node: str = "matcher", **parameters: Any) -> None:
        """A node, unconfigured. `change` and `set` then speak to it."""
        self._started = node
        (file := self.folder / "parameters.yaml").write_text(
            yaml.safe_dump({"/**": {"ros__parameters": parameters}})
        )
        program = program or [f"{get_package_prefix('featmatch_ros')}/lib/featmatch_ros/{node}"]
        self.process = self.spawn(
            *program, "--ros-args", "-r", f"__ns:={self.namespace}", "--params-file", file
        )

    def activate(self, program: list[str] | None = None, **parameters: Any) -> None:
        self.start(program, "matcher", **parameters)
        self.bring_up()

    def bring_up(self, node: str = "") -> None:
        """Configure and activate a node, by default the one that was started."""
        if not (self.change("configure", node) and self.change("activate", node)):
            raise RuntimeError(f"the node did not become active:\n{self.log}")

    def launch(self, file: str, **arguments: Any) -> None:
        words = (f"{name}:={value}" for name, value in {"namespace": self.namespace, **arguments}.items())
        self.process = self.spawn("ros2", "launch", "featmatch_ros", file, *words)

    def check(self) -> None:
        if self.process and self.process.poll() is not None:
            raise RuntimeError(f"the node exited with {self.process.returncode}:\n{self.log[-3000:]}")

    def settle(self) -> None:
        """Wait until the nodes have discovered every publisher, subscription and client of the probe."""
        for service in self.services(GetState):
            if service.startswith(f"{self.namespace}/"):
                self.request(GetState, service)

    def call(self, kind: Any, service: str, **fields: Any) -> Any:
        if service not in self._clients:
            self._clients[service] = client = self.node.create_client(kind, service)
            self.until(client.service_is_ready)
            self.settle()
        future = self._clients[service].call_async(kind.Request(**fields))
        self.until(future.done)
        return future.result()

    def change(self, transition: str, node: str = "") -> bool:
        number = getattr(Transition, f"TRANSITION_{transition.upper()}")
        service = f"{node or self._started}/change_state"
        return bool(self.call(ChangeState, service, transition=Transition(id=number)).success)

    def state(self, node: str = "matcher") -> str:
        return str(self.call(GetState, f"{node}/get_state").current_state.label)

    def set(self, name: str, value: Any) -> str:
        """Why it was refused; empty if it was not."""
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        (result,) = self.call(SetParameters, f"{self._started}/set_parameters", parameters=parameters).results
        return "" if result.successful else str(result.reason)

    def listen(
        self, kind: Any, topic: str, qos: Any = 200, callback: Callable[[Any], None] | None = None
    ) -> list[Any]:
        self.node.create_subscription(kind, topic, callback or self.received[topic].append, qos)
        self.until(lambda: self.node.count_publishers(topic))
        self.settle()
        return self.received[topic]

    def publisher(self, kind: Any, topic: str, qos: Any = 200, wait: bool = True) -> Any:
        if topic not in self._publishers:
            self._publishers[topic] = publisher = self.node.create_publisher(kind, topic, qos)
            if wait:
                self.until(publisher.get_subscription_count)
                self.settle()
        return self._publishers[topic]

    def send(self, image: Any, seconds: float | None = None, topic: str = "image") -> None:
        """An array or a message, stamped 50 ms after the last unless `seconds` says otherwise."""
        self.clock = self.clock + 0.05 if seconds is None else seconds
        message = image_message(Header(), image) if isinstance(image, np.ndarray) else image
        message.header = header(self.clock)
        self.publisher(type(message), topic).publish(message)

    def send_calibration(
        self, *cameras: Camera, sides: tuple[str, ...] = ("", "right/"), **changes: object
    ) -> None:
        """A camera_info for one camera or for a stereo pair, with `changes` to its fields."""
        for side, fields in zip(sides, info_fields(cameras), strict=False):
            message = CameraInfo(**fields | {"d": fields["d"].tolist()} | changes)
            self.publisher(CameraInfo, f"{side}camera_info").publish(message)
        self.settle()

    def ask(
        self, image: Any, seconds: float | None = None, topic: str = "image", answer: str = "matches"
    ) -> Any:
        """Send a frame, and wait for what it brings."""
        if answer not in self.received:
            self.listen(msg.Matches, answer)
        answers = self.received[answer]
        count = len(answers)
        self.send(image, seconds, topic)
        stamp = header(self.clock).stamp
        return self.until(lambda: [m for m in answers[count:] if m.header.stamp == stamp])[0]

    def diagnosis(self, node: str = "matcher") -> dict[str, str]:
        """The next status's values, and its `message` and `level`."""
        self.settle()
        self._diagnoses_after = time.time_ns()
        statuses = self.received["diagnostics"]
        statuses.clear()
        status = self.until(lambda: [s for s in statuses if s.name.startswith(f"{self.namespace}/{node}")])[0]
        level = ("OK", "WARN", "ERROR")[ord(status.level)]
        return {"message": status.message, "level": level} | {
            value.key: value.value for value in status.values
        }


def raw_image(fields: Any) -> Any:
    """An Image from any object with its fields."""
    message = Image(
        **{name: getattr(fields, name) for name in ("height", "width", "encoding", "is_bigendian", "step")}
    )
    message.data.frombytes(fields.data)
    return message
