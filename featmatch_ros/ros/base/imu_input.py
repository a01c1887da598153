"""The `imu` topic."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Imu

from featmatch_ros.errors import InputError
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.base.awaited import Awaited
from featmatch_ros.ros.base.diagnostics import SILENT_SECONDS
from featmatch_ros.ros.base.inbox import Inbox, Unscheduled
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.sensors.imu_messages import ImuMessages

HISTORY = 4000  # samples that may wait to be read: 10 s at 400 Hz


class ImuInput:
    """Hands every sample to a sink. Lasts from activate to deactivate.

    One thread at a time calls `read` and `await_stamp`, and the executor's `prefer_reliable`.
    Any may look at the rest.
    """

    def __init__(self, node: ManagedNode[Any], sink: Callable[[ImuSample], None]) -> None:
        self.topic: str = node.resolve_topic_name("imu")
        self.frame_id = ""
        self.received = 0
        self._sink = sink
        self._messages = ImuMessages()
        self._is_remapped = self.topic != node.resolve_topic_name("imu", only_expand=True)
        self._heard_at = time.monotonic()
        self._bad_sample = ""
        self._bad_until = 0.0
        self._node = node
        self._newest_ns = -1
        self._offset_ns = nanoseconds(node.parameters.current.imu_offset)
        self._accel_scale = node.parameters.current.accel_scale
        self._awaited = Awaited()
        qos = QoSProfile(depth=HISTORY, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._inbox = Inbox[Imu](
            node.subscribe(Imu, "imu", lambda _: None, qos, callback_group=Unscheduled())
        )
        self._reliable: Inbox[Imu] | None = None

    def prefer_reliable(self) -> None:
        """For a replay: subscribe reliably, if the publishers offer that. Most drivers' do not."""
        node = self._node
        offered = {end.qos_profile.reliability for end in node.get_publishers_info_by_topic(self.topic)}
        if self._reliable is None and offered == {ReliabilityPolicy.RELIABLE}:
            group = Unscheduled()
            subscription = node.create_subscription(Imu, "imu", lambda _: None, HISTORY, callback_group=group)
            node.active.callback(node.destroy_subscription, subscription)
            self._reliable = Inbox(subscription)

    def await_stamp(self, stamp: int, seconds: float) -> None:
        """For a replay: read until the samples reach a stamp of the IMU's clock, if any are to come."""

        def has_come() -> bool:
            self.read()
            return self._newest_ns - self._offset_ns >= stamp or not self._node.count_publishers(self.topic)

        self._awaited.wait(has_come, seconds)

    def _arrived(self) -> list[Imu]:
        """The reliable subscription takes over with its first sample."""
        reliable = self._reliable
        earlier = list(self._inbox.take_all())
        if reliable is None or reliable is self._inbox:
            return earlier
        later = list(reliable.take_all())
        if not later:
            return earlier
        self._inbox = reliable
        first = stamp_ns(later[0].header.stamp)
        return [
            *(each for each in earlier if stamp_ns(each.header.stamp) < first),
            *(each for each in later if stamp_ns(each.header.stamp) > self._newest_ns),
        ]

    def read(self) -> None:
        """Pass on the samples that have arrived."""
        for message in self._arrived():
            self._newest_ns = stamp_ns(message.header.stamp)
            self.frame_id = message.header.frame_id
            self.received += 1
            self._heard_at = time.monotonic()
            try:
                self._pass_on(message)
            except InputError as error:
                self._bad_sample = f"dropped a sample of {self.topic}: {error}"
                self._bad_until = self._heard_at + SILENT_SECONDS

    def _pass_on(self, message: Imu) -> None:
        if sample := self._messages.sample(self._newest_ns - self._offset_ns, message):
            (x, y, z), scale = sample.accel, self._accel_scale
            self._sink(sample if scale == 1 else sample._replace(accel=(scale * x, scale * y, scale * z)))

    @property
    def is_silent(self) -> bool:
        """Nothing has come for a while."""
        return time.monotonic() - self._heard_at > SILENT_SECONDS

    @property
    def problem(self) -> str:
        """What is wrong with the topic. Having no IMU is not, unless the user has named one."""
        if self.is_silent and self.received:
            return f"the IMU has fallen silent on {self.topic}. Is its driver still running?"
        if self.is_silent and self._is_remapped:
            return f"the IMU is silent: nothing has arrived on {self.topic}. Check the name and the driver"
        return self._bad_sample if time.monotonic() < self._bad_until else ""


def missing_mounting(camera_frame: str, imu_frame: str) -> str:
    """What to tell a user whose IMU cannot be used for want of a mounting."""
    return (
        f"the IMU is not used, since its mounting is unknown: there is no TF from '{camera_frame}' to "
        f"'{imu_frame}'. Publish one, or set calibration to a file that has the IMU"
    )
