"""Every use of a part of rclpy that is private, or that differs between ROS releases.

This is the file to check first under a new release.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

from lifecycle_msgs.srv import ChangeState, GetState
from rclpy.context import Context
from rclpy.exceptions import InvalidHandle
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.subscription import Subscription

try:
    from rclpy.event_handler import QoSRequestedIncompatibleQoSInfo, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import QoSRequestedIncompatibleQoSInfo, SubscriptionEventCallbacks


def parameter_overrides(node: Node) -> dict[str, Parameter]:
    """What the command line and the parameter files give, including names that nothing has declared."""
    return dict(node._parameter_overrides)


def state_label(node: LifecycleNode) -> str:
    """The lifecycle state, such as "active"."""
    return str(node._state_machine.current_state[1])


def refuse_invalid_transitions(node: LifecycleNode, on_refusal: Callable[[str | int], None]) -> None:
    """Answer False to a request that the state does not allow. rclpy would let it end the process."""
    change_state = node._service_change_state.callback

    def checked(request: ChangeState.Request, response: ChangeState.Response) -> ChangeState.Response:
        wanted = request.transition.label or request.transition.id
        if any(wanted in (number, label) for number, label, *_ in node._state_machine.available_transitions):
            return change_state(request, response)
        on_refusal(wanted)
        response.success = False
        return response

    node._service_change_state.callback = checked


def answer_state_requests(node: LifecycleNode) -> None:
    """Serve get_state from inside a long transition, which holds the executor's thread."""
    service = node._service_get_state
    while True:
        with service.handle:
            request, header = service.handle.service_take_request(GetState.Request)
        if header is None:
            return
        service.send_response(service.callback(request, GetState.Response()), header)


def take_message(subscription: Subscription, serialised: bool = False) -> Any:
    """Its oldest message, without an executor. None if it has none, or another thread has destroyed it."""
    try:
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, serialised)
    except InvalidHandle:
        return None
    return None if taken is None else taken[0]


def new_guard(context: Context) -> GuardCondition:
    """A guard condition that no executor knows of."""
    return GuardCondition(None, None, context=context)


def _held(stack: ExitStack, subscriptions: Iterable[Subscription]) -> list[Subscription]:
    """Those that still exist, and now do so for as long as the stack is open."""
    held = []
    for subscription in subscriptions:
        with suppress(InvalidHandle):
            stack.enter_context(subscription.handle)
            held.append(subscription)
    return held


def wait_for_messages(
    context: Context, subscriptions: Iterable[Subscription], guard: GuardCondition, seconds: float
) -> Iterator[Subscription]:
    """Those that have a message, once any has, or the guard is triggered, or the time is up.

    It tidies up after the last, so that no message waits for that.
    """
    with ExitStack() as stack:
        held = _held(stack, subscriptions)
        wait_set = rclpy_implementation.WaitSet(len(held), 1, 0, 0, 0, 0, context.handle)
        wait_set.add_guard_condition(guard.handle)
        for subscription in held:
            wait_set.add_subscription(subscription.handle)
        wait_set.wait(round(seconds * 1e9))
        ready = wait_set.get_ready_entities("subscription")
        yield from (subscription for subscription in held if subscription.handle.pointer in ready)


def run_events(context: Context, subscriptions: Iterable[Subscription]) -> None:
    """Call back for the QoS events of subscriptions that no executor serves."""
    with ExitStack() as stack:
        handlers = []
        for subscription in _held(stack, subscriptions):
            for handler in subscription.event_handlers:
                with suppress(InvalidHandle):
                    stack.enter_context(handler)
                    handlers.append(handler)
        if not handlers:
            return
        wait_set = rclpy_implementation.WaitSet(0, 0, 0, 0, 0, len(handlers), context.handle)
        for handler in handlers:
            handler.add_to_wait_set(wait_set)
        wait_set.wait(0)
        for handler in handlers:
            if handler.is_ready(wait_set) and (event := handler.take_data()) is not None:
                handler.callback(event)


def on_qos_mismatch(callback: Callable[[str], None]) -> SubscriptionEventCallbacks:
    """A subscription's events that call back with the policy, such as "reliability", that does not fit."""

    def on_event(event: QoSRequestedIncompatibleQoSInfo) -> None:
        callback(str(event.last_policy_kind).rpartition("_POLICY_")[2].lower())

    return SubscriptionEventCallbacks(incompatible_qos=on_event)
