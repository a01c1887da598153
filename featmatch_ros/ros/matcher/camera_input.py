"""One camera's subscriptions. Runs on the executor's thread, and hands whole frames to the worker."""

import math
import time
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.recordings.recording import DEPTH_TOLERANCE
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.matcher.camera_work import CameraWork
from featmatch_ros.ros.matcher.pairing import Pairing, Partner
from featmatch_ros.ros.matcher.worker import Worker
from featmatch_ros.ros.node_settings import MatcherSettings

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

PATIENCE = 0.1  # seconds that an image waits for its partners
REPLAY_PATIENCE = 1.0
HEAD_START = 0.003


class CameraInput:
    """Lasts until deactivate."""

    def __init__(self, node: ManagedNode[MatcherSettings], worker: Worker, work: CameraWork) -> None:
        self._node, self._worker, self._work, self._health = node, worker, work, work.health
        settings, topics = node.parameters.current, work.topics
        self._room = settings.queue_size if settings.lossless else 1
        depth = settings.queue_size if settings.lossless else 5
        reliability = ReliabilityPolicy.RELIABLE if settings.lossless else ReliabilityPolicy.BEST_EFFORT

        def subscribe(kind: Any, topic: str, callback: Any) -> None:
            events = SubscriptionEventCallbacks(incompatible_qos=partial(self._on_mismatch, topic))
            node.subscribe(
                kind,
                topic,
                callback,
                QoSProfile(depth=depth, reliability=reliability),
                event_callbacks=events,
            )

        def partner(kind: Any, topic: str, least_tolerance: float = 0) -> Partner:
            made = Partner(max(depth, 10), lambda: node.count_publishers(topic) > 0, least_tolerance)
            subscribe(kind, topic, partial(self._on_partner, made))
            return made

        kind = CompressedImage if settings.transport == "compressed" else Image
        # The calibration comes first, so that it is read before an image that arrived with it.
        for side, topic in enumerate(topics.infos):
            subscribe(CameraInfo, topic, partial(work.calibration.offer, side))
        right = partner(kind, topics.images[1]) if settings.stereo else None
        patience = REPLAY_PATIENCE if settings.lossless else PATIENCE
        self._pairing = Pairing(right, partner(Image, topics.depth, DEPTH_TOLERANCE), patience)
        self._timer = node.create_timer(PATIENCE / 2, self._release, clock=node.steady_clock)
        self._timer.cancel()
        node.active.callback(self._stop)
        self._health.begin()
        subscribe(kind, topics.images[0], self._on_image)

    def _on_image(self, message: Any) -> None:
        self._pairing.waiting.append((time.monotonic(), message))
        self._release()  # first, since the frame need not wait for the rest
        self._health.received(stamp_ns(message.header.stamp))
        self._health.solved(f"qos {self._work.topics.images[0]}")
        self._pairing.depth.look_for_publisher()

    def _on_partner(self, partner: Partner, message: Any) -> None:
        partner.add(message)
        self._release()

    def _on_mismatch(self, topic: str, event: Any) -> None:
        policy = str(event.last_policy_kind).rpartition("_POLICY_")[2].lower()
        cure = f"Turn lossless off, or set qos_overrides.{topic}.subscription.{policy} to the publisher's"
        self._health.problem(
            f"qos {topic}", f"QoS mismatch with a publisher of {topic}, in {policy}. {cure}", math.inf
        )

    def _release(self) -> None:
        pairing = self._pairing
        for bundle in pairing.ready(time.monotonic(), self._node.parameters.current.sync_tolerance):
            if self._worker.post(self, partial(self._work.process, bundle), self._room):
                self._health.count("busy")
                if self._room > 1:
                    self._health.problem(
                        "busy", "the queue is full, so frames are dropped. Replay more slowly"
                    )
            if pairing.right and bundle.right is None and pairing.depth.alive is not True:
                self._health.count("unpaired")
                cure = "Check the right camera, and sync_tolerance against the two stamps"
                self._health.problem(
                    "unpaired",
                    f"no image on {self._work.topics.images[1]} to pair with, so no stereo. {cure}",
                )
        if not pairing.waiting:
            self._timer.cancel()
            # The executor's bookkeeping is a millisecond of Python, which would hold the worker up.
            self._worker.idle.wait(HEAD_START)
        elif self._timer.is_canceled():
            self._timer.reset()

    def _stop(self) -> None:
        self._node.destroy_timer(self._timer)
        self._health.count("deactivated", len(self._pairing.waiting) + self._worker.discard(self))
