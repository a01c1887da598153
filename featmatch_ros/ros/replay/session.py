"""A node that talks to other programs from one thread, and waits for conditions."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import rclpy
from lifecycle_msgs.srv import GetState
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from featmatch_ros.errors import InputError, ReplayError
from featmatch_ros.ros.base.process import prepare_for_images

T = TypeVar("T")

POLL = 0.02  # seconds between two looks at a condition that no message announces
RESEND = 1.0  # seconds. A service's answer is lost if it has yet to discover the client


class Session(ExitStack):
    """A node in a ROS context of its own, which ends with the block. Signals stay Python's.

    No wait lasts longer than `timeout` seconds.
    """

    def __init__(
        self,
        name: str,
        namespace: str = "",
        ros_args: Sequence[str] = (),
        timeout: float = math.inf,
    ) -> None:
        super().__init__()
        self.timeout = timeout
        prepare_for_images()
        context = rclpy.Context()
        try:
            rclpy.init(
                args=[name, *ros_args],
                context=context,
                signal_handler_options=SignalHandlerOptions.NO,
            )
        except RuntimeError as error:
            raise InputError(f"ROS refuses its arguments: {error}") from error
        self.callback(context.try_shutdown)
        self.node = rclpy.create_node(name, namespace=namespace, context=context)
        self.callback(self.node.destroy_node)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.callback(self.executor.shutdown)

    def check(self) -> None:
        """Raise an error if waiting has become pointless."""

    def spin(self, seconds: float, until: Callable[[], Any] = bool) -> Any:
        """Take messages for so long, or until the condition gives something true. Returns what it gave."""
        deadline = time.monotonic() + seconds
        while not (result := until()) and (left := deadline - time.monotonic()) > 0:
            self.check()
            self.executor.spin_once(min(POLL, left))
        return result

    def until(self, condition: Callable[[], T], what: str = "a condition") -> T:
        """Take messages until the condition gives something true, and return that."""
        result: T = self.spin(self.timeout, condition)
        if not result:
            raise ReplayError(f"waited {self.timeout:g} s in vain for {what}")
        return result

    def request(self, kind: Any, service: str, **fields: Any) -> Any:
        """The answer to a request that may be repeated without harm; None if there is no such service.

        DDS announces a process's endpoints in order, and this one's client is the newest. So once the answer
        is here, the other process has discovered all of our publishers and subscriptions too.
        """
        client = self.node.create_client(kind, service)
        requests: list[Any] = []

        def answers() -> list[Any]:
            return [request.result() for request in requests if request.done()]

        def is_settled() -> bool:
            if not self.spin(RESEND, client.service_is_ready):
                return True
            requests.append(client.call_async(kind.Request(**fields)))
            return bool(self.spin(RESEND, answers))

        try:
            self.until(is_settled, f"an answer from {service}")
        finally:
            self.node.destroy_client(client)
        return next(iter(answers()), None)

    def services(self, kind: Any) -> list[str]:
        """The names of the services of a type. Which node has them is known only seconds later."""
        offered = self.node.get_service_names_and_types()
        return [name for name, types in offered if any(each.endswith(f"/{kind.__name__}") for each in types)]

    def state_of(self, node: str) -> str:
        """A lifecycle node's state, such as "active"; empty if it is gone."""
        answer = self.request(GetState, f"{node}/get_state")
        return str(answer.current_state.label) if answer else ""
