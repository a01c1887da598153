"""One camera's subscriptions, which hand whole frames to the worker."""

import math
import time
from collections.abc import Callable
from functools import partial

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.recordings.frames import DEPTH_TOLERANCE
from featmatch_ros.ros.base.internals import on_qos_mismatch
from featmatch_ros.ros.base.lifecycle import ManagedNode, Message
from featmatch_ros.ros.matcher.camera_work import CameraWork
from featmatch_ros.ros.matcher.pairing import Bundle, Pairing, Partner
from featmatch_ros.ros.matcher.worker import Worker
from featmatch_ros.ros.messages import ImageMessage
from featmatch_ros.ros.node_settings import MatcherSettings

PATIENCE = 0.1  # seconds that an image waits for its partners
REPLAY_PATIENCE = 1.0  # the same, with lossless
HEAD_START = 0.003  # the most seconds for which the executor leaves the interpreter to the worker


class CameraInput:
    """Lasts from activate to deactivate. Runs on the executor's thread."""

    def __init__(self, node: ManagedNode[MatcherSettings], worker: Worker, work: CameraWork) -> None:
        self._node = node
        self._worker = worker
        self._work = work
        self._health = work.health
        settings = node.parameters.current
        topics = work.topics
        if settings.lossless:
            self._capacity = settings.queue_size
            self._qos = QoSProfile(depth=settings.queue_size, reliability=ReliabilityPolicy.RELIABLE)
        else:
            self._capacity = 1
            self._qos = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)

        # The calibration comes first, so that it is read before an image that arrived with it.
        for side, topic in enumerate(topics.infos):
            self._subscribe(CameraInfo, topic, partial(work.calibration.offer, side))
        image_type = CompressedImage if settings.transport == "compressed" else Image
        right = self._partner(image_type, topics.images[1]) if settings.stereo else None
        depth = self._partner(Image, topics.depth, DEPTH_TOLERANCE)
        self._pairing = Pairing(right, depth, REPLAY_PATIENCE if settings.lossless else PATIENCE)
        self._timer = node.create_timer(PATIENCE / 2, self._release, clock=node.steady_clock)
        self._timer.cancel()  # it runs only while an image waits
        node.active.callback(self._stop)
        self._health.begin()
        self._subscribe(image_type, topics.images[0], self._on_image)

    def _subscribe(self, kind: type[Message], topic: str, callback: Callable[[Message], None]) -> None:
        events = on_qos_mismatch(partial(self._on_mismatch, topic))
        self._node.subscribe(kind, topic, callback, self._qos, event_callbacks=events)

    def _partner(self, kind: type[ImageMessage], topic: str, min_tolerance: float = 0) -> Partner:
        capacity = max(self._qos.depth, 10)
        partner = Partner(capacity, lambda: self._node.count_publishers(topic) > 0, min_tolerance)
        self._subscribe(kind, topic, partial(self._on_partner, partner))
        return partner

    def _on_image(self, message: ImageMessage) -> None:
        self._pairing.waiting.append((time.monotonic(), message))
        self._release()  # first, since the frame need not wait for the rest
        self._health.received(stamp_ns(message.header.stamp))
        self._health.problems.clear(f"qos {self._work.topics.images[0]}")
        self._pairing.depth.look_for_publisher()

    def _on_partner(self, partner: Partner, message: ImageMessage) -> None:
        partner.add(message)
        self._release()

    def _on_mismatch(self, topic: str, policy: str) -> None:
        remedy = f"Turn lossless off, or set qos_overrides.{topic}.subscription.{policy} to the publisher's"
        text = f"QoS mismatch with a publisher of {topic}, in {policy}. {remedy}"
        self._health.problems.report(f"qos {topic}", text, lasts=math.inf)

    def _release(self) -> None:
        """Post every frame that need wait no longer."""
        for bundle in self._pairing.ready(time.monotonic(), self._node.parameters.current.sync_tolerance):
            self._post(bundle)
        if not self._pairing.waiting:
            self._timer.cancel()
            # The executor's bookkeeping is a millisecond of Python, which would hold the worker up.
            self._worker.idle.wait(HEAD_START)
        elif self._timer.is_canceled():
            self._timer.reset()

    def _post(self, bundle: Bundle) -> None:
        problems = self._health.problems
        if self._worker.post(self, partial(self._work.process, bundle), self._capacity):
            self._health.count("busy")
            if self._capacity > 1:
                problems.report("busy", "the queue is full, so frames are dropped. Replay more slowly")
        if self._pairing.right and bundle.right is None and not self._pairing.depth.alive:
            self._health.count("unpaired")
            problems.report(
                "unpaired",
                f"no image on {self._work.topics.images[1]} to pair with, so no stereo. "
                "Check the right camera, and sync_tolerance against the two stamps",
            )

    def _stop(self) -> None:
        self._node.destroy_timer(self._timer)
        self._health.count("deactivated", len(self._pairing.waiting) + self._worker.discard(self))
