"""A lifecycle node that logs why a transition failed, survives a wrong request, and ends cleanly."""

import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Generic

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.publisher import Publisher
from rclpy.qos import QoSPolicyKind, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription
from rclpy.timer import Timer
from std_msgs.msg import Header

from featmatch_ros.errors import ContextLostError, FeatmatchError
from featmatch_ros.ros.base import heartbeat, internals
from featmatch_ros.ros.base.inbox import Message
from featmatch_ros.ros.base.logs import RosHandler
from featmatch_ros.ros.base.parameters import Parameters
from featmatch_ros.ros.base.process import prepare_for_images, release_memory
from featmatch_ros.settings import S

OVERRIDABLE_POLICIES = (
    QoSPolicyKind.HISTORY,
    QoSPolicyKind.DEPTH,
    QoSPolicyKind.RELIABILITY,
    QoSPolicyKind.DURABILITY,
)


class ManagedNode(LifecycleNode, Generic[S]):
    """A lifecycle node with checked parameters and diagnostics.

    Subclasses put what configure makes on `configured`, and what activate makes on `active`.
    Everything but `fail` belongs to the executor's thread.
    """

    own_packages: tuple[str, ...] = ()  # whose log is this node's, also in another node's process

    def __init__(self, name: str, settings: Callable[..., S]) -> None:
        # Undeclared names must reach our callback, which refuses them with the nearest real one.
        super().__init__(name, allow_undeclared_parameters=True)
        self.parameters = Parameters(self, settings)
        self._log = logging.getLogger(type(self).__module__)
        self.configured = ExitStack()
        self.active = ExitStack()
        self.stopping = False
        self.steady_clock = Clock(clock_type=ClockType.STEADY_TIME)  # runs when a bag is paused
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._fault: BaseException | None = None
        self._fault_guard = self.create_guard_condition(self._on_fault)
        internals.refuse_invalid_transitions(self, self._on_refusal)

    def load(self) -> None:
        """The work of configure."""
        raise NotImplementedError

    def start(self) -> None:
        """The work of activate."""
        raise NotImplementedError

    def save(self) -> None:
        """Keep what must outlast the configuration. It runs before cleanup, and before the process ends."""

    def diagnose(self) -> list[DiagnosticStatus]:
        """The statuses for /diagnostics, asked for once a second while active."""
        raise NotImplementedError

    def _publish_diagnostics(self) -> None:
        header = Header(stamp=self.get_clock().now().to_msg())
        self._diagnostics.publish(DiagnosticArray(header=header, status=self.diagnose()))

    def _overrides(self, topic: str, role: str) -> QoSOverridingOptions:
        """The QoS policies that a parameter may set, for a "publisher" or a "subscription".

        Those parameters are read-only, so one that was declared before a cleanup would bring back the
        default of that time. It is left out unless the user has set it.
        """
        given = internals.parameter_overrides(self)
        policies = []
        for policy in OVERRIDABLE_POLICIES:
            name = f"qos_overrides.{self.resolve_topic_name(topic)}.{role}.{policy.name.lower()}"
            if name in given or not self.has_parameter(name):
                policies.append(policy)
        return QoSOverridingOptions(policies)

    def advertise(self, kind: type, topic: str, qos: QoSProfile | int) -> Publisher:
        """A publisher that lasts until cleanup."""
        publisher = self.create_publisher(
            kind, topic, qos, qos_overriding_options=self._overrides(topic, "publisher")
        )
        self.configured.callback(self.destroy_publisher, publisher)
        return publisher

    def subscribe(
        self,
        kind: type[Message],
        topic: str,
        callback: Callable[[Message], None],
        qos: QoSProfile | int,
        **more: object,
    ) -> Subscription:
        """A subscription that lasts until deactivate. `more` goes to `create_subscription`."""
        overrides = self._overrides(topic, "subscription")
        subscription = self.create_subscription(
            kind, topic, callback, qos, qos_overriding_options=overrides, **more
        )
        self.active.callback(self.destroy_subscription, subscription)
        return subscription

    def every(self, seconds: float, callback: Callable[[], None]) -> Timer:
        """A timer on the steady clock that lasts until deactivate."""
        timer = self.create_timer(seconds, callback, clock=self.steady_clock)
        self.active.callback(self.destroy_timer, timer)
        return timer

    def wait_for(self, future: "Future[None]", may_abandon: bool = False) -> None:
        """Wait for another thread. A build can take minutes, which Ctrl-C and get_state must not."""
        started = time.monotonic()
        while wait([future], 0.1).not_done:
            if may_abandon and self.stopping and time.monotonic() - started > 1:
                exit_now(0)
            internals.answer_state_requests(self)
        future.result()

    def fail(self, error: BaseException) -> None:
        """From any thread: log the cause, free everything and go back to unconfigured."""
        self._fault = error
        self._fault_guard.trigger()

    def _on_fault(self) -> None:
        if self._fault and internals.state_label(self) == "active":
            self.trigger_deactivate()

    def _on_refusal(self, transition: str | int) -> None:
        self._log.warning("refused transition %s while %s", transition, internals.state_label(self))

    def _report(self, what: str, error: BaseException) -> None:
        self._log.error("%s: %s", what, error, exc_info=None if isinstance(error, FeatmatchError) else error)
        if isinstance(error, ContextLostError):
            self.save()
            exit_now(1)

    def _attempt(self, name: str, action: Callable[[], None], undo: ExitStack) -> TransitionCallbackReturn:
        try:
            action()
        except Exception as error:  # noqa: BLE001  rclpy would swallow it without a word
            self._report(f"{name} failed", error)
            undo.close()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_configure(self, _: LifecycleState) -> TransitionCallbackReturn:
        """Check and freeze the parameters, and `load`."""

        def configure() -> None:
            self.configured.callback(self.parameters.thaw)
            self.parameters.freeze()
            self.load()
            release_memory()

        return self._attempt("configure", configure, self.configured)

    def on_activate(self, _: LifecycleState) -> TransitionCallbackReturn:
        """Start the diagnostics and the heartbeat, and `start`."""

        def activate() -> None:
            self.every(1.0, self._publish_diagnostics)
            self.start()
            if heartbeat.Heartbeat.is_available:
                self.active.callback(heartbeat.Heartbeat(self).close)

        return self._attempt("activate", activate, self.active)

    def on_deactivate(self, _: LifecycleState) -> TransitionCallbackReturn:
        """Undo activate. An active node has no error transition, so a fault is reported from here."""
        self.active.close()
        fault = self._fault
        self._fault = None
        if fault:
            self._report("stopping after a fault", fault)
            return TransitionCallbackReturn.ERROR
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _: LifecycleState | None) -> TransitionCallbackReturn:
        """Undo activate and configure."""
        self.active.close()
        self.save()
        self.configured.close()
        release_memory()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup


def exit_now(status: int) -> None:
    """For when a compiler is busy or TensorRT broken. Files are written atomically, so none is harmed."""
    sys.stdout.flush()
    os._exit(status)


def _route_logs(nodes: Sequence[ManagedNode[Any]]) -> None:
    """The library's log is the first node's, but for the others' own packages."""
    for node in nodes:
        for package in ("featmatch_ros",) if node is nodes[0] else node.own_packages:
            logger = logging.getLogger(package)
            logger.addHandler(RosHandler(node.get_logger()))
            logger.setLevel(logging.INFO)
            logger.propagate = False


def _serve(node: ManagedNode[Any], stop_all: Callable[[], None]) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        # Not from the launch file: after a respawn, its request goes to the dead node's service.
        autostart = node.get_parameter("autostart").value
        if autostart and node.trigger_configure() == TransitionCallbackReturn.SUCCESS:
            node.trigger_activate()
        while not node.stopping:
            executor.spin_once(0.2)
    finally:
        stop_all()
        node.on_shutdown(None)


def spin(make_nodes: Callable[[], Sequence[ManagedNode[Any]]]) -> int:
    """Run nodes until a signal, which only sets a flag, so that any moment is safe. Gives the status.

    Each has an executor and a thread of its own, so that one's long transition does not hold up another.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: exit_now(0))
    prepare_for_images()
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        nodes = make_nodes()
    except RuntimeError as error:
        print(f"featmatch: cannot start with these arguments or parameter files: {error}", file=sys.stderr)
        return 2
    _route_logs(nodes)
    taken = {name for node in nodes for name in node.parameters.taken}
    for node in nodes:
        node.parameters.warn_of_unknown(taken)

    def stop_all(*_: object) -> None:
        for node in nodes:
            node.stopping = True

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop_all)
    try:
        with ThreadPoolExecutor(len(nodes), "featmatch executor") as threads:
            others = [threads.submit(_serve, node, stop_all) for node in nodes[1:]]
            _serve(nodes[0], stop_all)  # only this thread handles signals
        for other in others:
            other.result()
    finally:
        for node in nodes:
            node.destroy_node()
        rclpy.try_shutdown()
    for number in (signal.SIGINT, signal.SIGTERM):  # else Python restores their defaults as it ends
        signal.signal(number, signal.SIG_IGN)
    return 0
