"""One camera's subscriptions, which hand whole frames to the worker."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.base.awaited import REPLAY_PATIENCE
from featmatch_ros.ros.base.inbox import Message
from featmatch_ros.ros.base.internals import on_qos_mismatch
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.base.reader import Reader
from featmatch_ros.ros.matcher.arrival_stamps import ArrivalStamps
from featmatch_ros.ros.matcher.camera_work import CameraWork
from featmatch_ros.ros.matcher.frame_images import MASK_SECONDS, Bundle
from featmatch_ros.ros.matcher.worker import Worker
from featmatch_ros.ros.messages import ImageMessage
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.sensors.sync import DEPTH_TOLERANCE, LivePartner, Synchroniser
from featmatch_ros.settings import MAX_QUEUE

WAIT_CHECK = 0.05  # seconds between two looks at an image that waits
GRAPH_CHECK = 0.25  # the least seconds between two searches of the ROS graph
INFO_PATIENCE = 0.005  # seconds. Drivers publish camera_info just after its image
MIN_PARTNERS = 10  # messages of each partner that are kept for an image that is late


class CameraInput:
    """Lasts from activate to deactivate. Messages are handled on its reader's thread.

    Making it, ending it and `search_graph` belong to the executor's.
    """

    def __init__(self, node: ManagedNode[MatcherSettings], worker: Worker, work: CameraWork) -> None:
        self._node = node
        self._worker = worker
        self._work = work
        self._health = work.health
        self._topics = topics = work.topics
        settings = node.parameters.current
        if settings.lossless:
            # The middleware drops without a word, so a burst must overflow our own queue first.
            self._qos = QoSProfile(depth=MAX_QUEUE, reliability=ReliabilityPolicy.RELIABLE)
        else:
            self._qos = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._added_topics: set[str] = set()  # that `search_graph` has subscribed to
        self._next_search = 0.0
        self._complete: deque[Bundle] = deque()  # frames that wait only for their camera_info
        self._completed_at = 0.0
        self._info_keeps_up = True
        # On a CPU, a frame that needs the networks outlasts the middleware's queue.
        self._may_run_frames = work.is_on_gpu and not settings.lossless
        self._arrivals = ArrivalStamps(settings.lossless)
        self._reader = Reader(node, self._poll)
        self._search_guard = node.create_guard_condition(self.search_graph)

        # The calibration comes first, so that it is read before an image that arrived with it.
        for topic in work.calibration.topics:
            self._subscribe(CameraInfo, topic, partial(self._on_info, topic))
        image_type = CompressedImage if settings.transport == "compressed" else Image
        partners = {}
        if len(topics.images) == 2:
            partners["right"] = self._partner(image_type, topics.images[1])
        depth_type = CompressedImage if topics.depth == topics.compressed_depth else Image
        partners["depth"] = self._partner(depth_type, topics.depth, DEPTH_TOLERANCE)
        partners["mask"] = self._partner(Image, topics.mask, lasts=MASK_SECONDS)
        self._sync = Synchroniser(partners, lambda name: name == "mask" or work.wants_tracks())
        node.active.callback(self._stop)
        self._health.begin()
        self.search_graph()
        self._subscribe(image_type, topics.images[0], self._on_image)
        self._reader.start()

    def _subscribe(self, kind: type[Message], topic: str, callback: Callable[[Message], None]) -> None:
        events = on_qos_mismatch(partial(self._on_mismatch, topic))
        self._reader.subscribe(kind, topic, callback, self._qos, event_callbacks=events)

    def _partner(
        self, kind: type[ImageMessage], topic: str, min_tolerance: float = 0, lasts: float = 0
    ) -> LivePartner[ImageMessage]:
        def has_publisher() -> bool:
            if topic == self._topics.depth and self._topics.compressed_depth in self._added_topics:
                return True
            return bool(self._node.count_publishers(topic))

        partner = LivePartner[ImageMessage](has_publisher, min_tolerance, lasts)
        self._subscribe(kind, topic, partial(self._on_partner, topic, partner))
        return partner

    def _capacity(self, size: int) -> int:
        """How many frames of `size` bytes may wait."""
        settings = self._node.parameters.current
        if not settings.lossless:
            return 1
        return max(1, min(settings.queue_size, (settings.queue_megabytes << 20) // max(1, size)))

    def _latched_infos(self) -> dict[str, QoSProfile]:
        """The silent camera_info topics that have a latched publisher, each with the QoS to read it."""
        found = {}
        for topic in set(self._work.calibration.silent_topics) - self._added_topics:
            offered = [end.qos_profile for end in self._node.get_publishers_info_by_topic(topic)]
            if latched := [qos for qos in offered if qos.durability == DurabilityPolicy.TRANSIENT_LOCAL]:
                found[topic] = QoSProfile(
                    depth=1, reliability=latched[0].reliability, durability=latched[0].durability
                )
        return found

    def _has_only_compressed_depth(self) -> bool:
        topic = self._topics.compressed_depth
        if self._sync.partners["depth"].alive or topic in self._added_topics:
            return False
        return bool(self._node.count_publishers(topic)) and not self._node.count_publishers(
            self._topics.depth
        )

    def search_graph(self) -> None:
        """Subscribe to a latched camera_info and to compressed depth, where nothing else is on offer.

        To do so unasked would make other drivers warn of incompatible QoS, or compress for nothing.
        """
        node = self._node
        for topic, qos in self._latched_infos().items():
            offer = partial(self._work.calibration.offer, topic)
            subscription = node.create_subscription(CameraInfo, topic, offer, qos)
            node.active.callback(node.destroy_subscription, subscription)
            self._added_topics.add(topic)
        if self._has_only_compressed_depth():
            topic = self._topics.compressed_depth
            depth = self._sync.partners["depth"]
            self._subscribe(CompressedImage, topic, partial(self._on_partner, topic, depth))
            self._added_topics.add(topic)

    def _poll(self) -> float:
        if self._sync.waiting or self._complete:
            self._release()
        if self._complete:
            return max(0.0, self._completed_at + INFO_PATIENCE - time.monotonic())
        return WAIT_CHECK if self._sync.waiting else math.inf

    def _on_info(self, topic: str, message: CameraInfo) -> None:
        self._work.calibration.offer(topic, message)
        self._info_keeps_up |= time.monotonic() - self._completed_at < INFO_PATIENCE

    def _on_image(self, message: ImageMessage) -> None:
        now = time.monotonic()
        stamp = stamp_ns(message.header.stamp)
        self._health.count("received")
        self._sync.add(self._arrivals.stamp(self._topics.images[0], stamp, now), message, now)
        self._release()  # first, since the frame need not wait for the rest
        self._health.received(stamp, len(message.data))
        self._health.problems.clear(f"qos {self._topics.images[0]}")
        for partner in self._sync.partners.values():
            partner.look_for_publisher()
        if now > self._next_search:
            self._next_search = now + GRAPH_CHECK
            if self._latched_infos() or self._has_only_compressed_depth():
                self._search_guard.trigger()

    def _on_partner(self, topic: str, partner: LivePartner[ImageMessage], message: ImageMessage) -> None:
        capacity = max(self._capacity(len(message.data)), MIN_PARTNERS)
        stamp = self._arrivals.stamp(topic, stamp_ns(message.header.stamp), time.monotonic())
        partner.add(stamp, message, capacity)
        self._release()

    def _on_mismatch(self, topic: str, policy: str) -> None:
        remedy = f"Turn lossless off, or set qos_overrides.{topic}.subscription.{policy} to the publisher's"
        text = f"QoS mismatch with a publisher of {topic}, in {policy}. {remedy}"
        self._health.problems.report(f"qos {topic}", text, lasts=math.inf)

    def _release(self) -> None:
        """Hand on every frame that need wait no longer."""
        settings, now = self._node.parameters.current, time.monotonic()
        patience = max(settings.sync_wait, REPLAY_PATIENCE) if settings.lossless else settings.sync_wait
        for arrived, image, partners in self._sync.ready(now, settings.sync_tolerance, patience):
            if not self._complete:
                self._completed_at = now
            self._complete.append(Bundle(arrived, image, **partners, period=self._arrivals.period))
        while self._complete and (settings.lossless or not self._awaits_info(now)):
            bundle = self._complete.popleft()
            frame = partial(self._work.submit, bundle)
            if not (self._may_run_frames and not self._complete and self._worker.run_here(frame)):
                turn = stamp_ns(bundle.image.header.stamp), self._work.head
                self._health.count("busy", self._worker.post(self, frame, self._capacity(bundle.size), turn))
            self._report_missing(bundle)

    def _awaits_info(self, now: float) -> bool:
        """Whether the next frame's is about to come. After a late one, none is awaited until they keep up."""
        if not self._work.calibration.is_info_due(stamp_ns(self._complete[0].image.header.stamp)):
            return False
        self._info_keeps_up &= now - self._completed_at < INFO_PATIENCE
        return self._info_keeps_up

    def _report_missing(self, bundle: Bundle) -> None:
        problems = self._health.problems
        partners = self._sync.partners
        has_no_depth = "right" in partners and bundle.right is None and not partners["depth"].alive
        if has_no_depth and self._work.wants_tracks():
            self._health.count("unpaired")
            problems.report(
                "unpaired",
                f"no image on {self._topics.images[1]} to pair with, so no stereo. "
                "Check the right camera, and sync_tolerance against the two stamps",
            )
        if partners["mask"].alive is False:
            outcome = "an earlier one stands in" if bundle.mask else "frames go unmasked"
            problems.report(
                "mask",
                f"no mask on {self._topics.mask} came in time, so {outcome}. "
                "It must carry its image's stamp; for a slow segmenter, raise sync_wait",
                log_interval=30,
            )

    def _stop(self) -> None:
        self._reader.close()
        self._node.destroy_guard_condition(self._search_guard)
        waiting = len(self._sync.waiting) + len(self._complete)
        self._health.count("deactivated", waiting + self._worker.discard(self))
        self._health.check_drops()
        if self._work.progress:
            self._work.progress.announce(is_active=False)
