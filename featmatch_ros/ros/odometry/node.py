"""The `odometry` node: a rig's tracks in; nav_msgs/Odometry and a TF out."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from featmatch_ros import msg
from featmatch_ros.errors import InputError
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.build import build_estimator
from featmatch_ros.odometry.status import State
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.ros.base.awaited import Awaited
from featmatch_ros.ros.base.diagnostics import SILENT_SECONDS, status_message
from featmatch_ros.ros.base.imu_input import ImuInput
from featmatch_ros.ros.base.lifecycle import ManagedNode, spin
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.messages import pose_of, tracks_of
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.heads import read_stored
from featmatch_ros.ros.odometry.measured import calibration_values, corrected_rigs, save_rigs
from featmatch_ros.ros.odometry.mounting import on_fixed_axes
from featmatch_ros.ros.odometry.outputs import Outputs
from featmatch_ros.ros.odometry.run import NO_TRACKS, Run
from featmatch_ros.ros.odometry.tracks_input import TracksInput, with_repeat
from featmatch_ros.ros.odometry.wheels import WheelInput
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.tracking.tracks import Tracks

log = logging.getLogger(__name__)

COAST_CHECK = 0.05  # seconds between two looks at whether frames are overdue
IMU_POLL = 0.005  # and between two looks for samples, with publish_at_imu_rate
PATH_PERIOD = 0.5  # seconds


class Feed(NamedTuple):
    """A camera of a configured matcher in this process."""

    has_backlog: Callable[[], bool]
    has_player: Callable[[], bool]  # that sends nothing until a frame has been answered


class OdometryNode(ManagedNode[OdometrySettings]):
    """Runs on the executor's thread, but for the frames of a `Feed`, which come on the matcher's worker.

    Both hold the lock while they use the run, the inputs or the outputs.
    """

    own_packages = "featmatch_ros.odometry", "featmatch_ros.ros.odometry"

    def __init__(self) -> None:
        super().__init__("odometry", OdometrySettings)
        self.feeds: dict[str, Feed] = {}  # by the topics of their tracks; replaced whole
        self.mapper: Mapper | None = None  # that matcher's
        self.is_active = False
        self._lock = threading.RLock()
        self._transforms = Transforms(self)
        self._outputs: Outputs | None = None
        self._heads: dict[str, int] = {}  # each camera's number, by the topic of its tracks
        self._heard_at: list[float] = []  # for each camera
        self._last_read: dict[int, Tracks] = {}  # from messages
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.create_service(Trigger, "~/save_calibration", self._on_save_calibration)

    def load(self) -> None:
        """Read the calibration, compile the estimator, and make the publishers."""
        self._stored = read_stored(self.parameters.current)
        with ThreadPoolExecutor(1, "featmatch compiler") as thread:
            self.wait_for(thread.submit(build_estimator), may_abandon=True)
        self._outputs = Outputs(self, self._transforms, lambda: self.used_mapper)
        self.configured.callback(setattr, self, "_outputs", None)
        self._reset()

    def _reset(self) -> None:
        if self._outputs:
            self._transforms.forget_motion()
            self._outputs.clear_path()
            self._run = Run(self.parameters, self._transforms, self._outputs, self._stored)

    def start(self) -> None:
        """Subscribe, and watch for missing frames."""
        settings = self.parameters.current
        self._heard_at = [time.monotonic()] * len(settings.head_names)
        self._imu = ImuInput(self, self._add_imu)
        self._wheels = None
        if not settings.guess_frame:
            self._wheels = WheelInput(self, lambda message: self._run.wheels.add(message))
        self._awaited_motion = [Awaited() for _ in settings.head_names]
        if settings.lossless:
            self._imu.prefer_reliable()
            self.every(COAST_CHECK, self._imu.prefer_reliable)
        elif settings.publish_at_imu_rate:
            self.every(IMU_POLL, self._on_imu_poll)
        self.subscribe(PoseWithCovarianceStamped, "set_pose", self._on_set_pose, 1)
        self.subscribe(PoseWithCovarianceStamped, "initialpose", self._on_initial_pose, 1)
        self._tracks = [
            TracksInput(self, f"{name}/tracks" if name else "tracks", partial(self._on_tracks, head))
            for head, name in enumerate(settings.head_names)
        ]
        self._heads = {each.topic: head for head, each in enumerate(self._tracks)}
        self._search_publishers()
        self.every(COAST_CHECK, self._on_coast_check)
        self.every(PATH_PERIOD, self._publish_path)
        self.is_active = True
        self.active.callback(self._stop)

    def _stop(self) -> None:
        with self._lock:
            self.is_active = False

    def lose_feeds(self) -> None:
        """From any thread: the matcher is about to destroy its publishers."""
        with self._lock:
            self.feeds, self.mapper = {}, None

    @property
    def used_mapper(self) -> Mapper | None:
        """The matcher's, unless `relocalise` is off. Any thread may ask."""
        return self.mapper if self.parameters.current.relocalise else None

    @property
    def camera_from_base(self) -> np.ndarray | None:
        """The base [4, 4] in the optical frame that the library's poses are of. Any thread may ask."""
        with self._lock:
            mounting = self._run.heads.mounting if self.is_active else None
        return None if mounting is None else inverse(mounting.base_from_camera)

    def _search_publishers(self) -> None:
        for each in self._tracks:
            each.search(has_own_publisher=each.topic in self.feeds)

    @property
    def _followed_feeds(self) -> list[Feed]:
        return [feed for topic, feed in self.feeds.items() if topic in self._heads]

    def follows(self, topic: str) -> bool:
        """Whether it takes the frames of the feed whose tracks have this topic. Any thread may ask."""
        return self.is_active and topic in self._heads and topic in self.feeds

    @contextmanager
    def lent(self, topic: str) -> Iterator[tuple[Run | None, int]]:
        """The run under the lock and the feed's head, if it `follows` that. An error is this node's fault."""
        with self._lock:
            try:
                yield (self._run, self._heads[topic]) if self.follows(topic) else (None, 0)
            except InputError as error:
                self._run.problems.report("bad", f"dropped a frame: {error}")
            except Exception as error:  # noqa: BLE001  the matcher goes on
                self.fail(error)

    def hear(self, head: int, stamp: int, own: Header | None = None) -> None:
        """Under the lock: read what belongs to a frame. `own` is its header if it is from a feed."""
        if own is not None:
            self._tracks[head].skip(own)
        if self.parameters.current.lossless:
            self._imu.await_stamp(stamp + self._run.imu.offset, 0)
            self._awaited_motion[head].wait(partial(self._has_motion_until, stamp), 0)
        self._read_inboxes()
        self._heard_at[head] = time.monotonic()

    def _has_motion_until(self, stamp: int) -> bool:
        """Whether the wheels and the cameras' joints have reached a stamp, where there are any."""
        self._read_inboxes()
        run, base = self._run, self.parameters.current.base_frame
        joints = (self._transforms.newest_stamp(base, head.finder.frame) for head in run.heads.all)
        stamps = [each for each in joints if each is not None]
        if run.wheels.is_expected or (self._wheels and self.count_publishers(self._wheels.topic)):
            stamps.append(run.wheels.newest_stamp or 0)
        return all(each >= stamp for each in stamps)

    def _add_imu(self, sample: ImuSample) -> None:
        self._run.imu.buffer.add(sample)
        self._run.imu.frame = self._imu.frame_id

    def _read_inboxes(self) -> None:
        self._imu.read()
        if self._wheels:
            self._run.wheels.is_expected |= self._wheels.is_remapped
            self._wheels.read()
        self._transforms.refresh()

    def _on_tracks(self, head: int, message: msg.Tracks) -> None:
        with self._lock:
            try:
                self._last_read[head] = tracks = with_repeat(self._last_read.get(head), tracks_of(message))
                self.hear(head, tracks.stamp_ns)
                self._run.update(head, message.header, tracks)
            except InputError as error:
                self._heard_at[head] = time.monotonic()
                self._run.problems.report("bad", f"dropped a bad tracks message: {error}")

    def _on_coast_check(self) -> None:
        """In a replay, a frame that the matcher or the player has yet to get to is not missing."""
        with self._lock:
            self._search_publishers()
            self._read_inboxes()
            is_coming = (feed.has_backlog() or feed.has_player() for feed in self._followed_feeds)
            if not (self.parameters.current.lossless and any(is_coming)):
                self._run.coast_if_overdue()

    def _on_imu_poll(self) -> None:
        with self._lock:
            self._read_inboxes()
            self._run.publish_new_samples()

    def _publish_path(self) -> None:
        assert self._outputs is not None
        with self._lock:
            self._outputs.publish_path()
            self._outputs.draw_map()

    def _on_set_pose(self, message: PoseWithCovarianceStamped) -> None:
        with self._lock:
            self._read_inboxes()
            try:
                self._run.set_pose(*self._pose_in(self.parameters.current.odom_frame, message))
            except InputError as error:
                self._run.problems.report("set_pose", f"ignored a set_pose message: {error}", log_interval=0)

    def _on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        """Without a map, it is meant for another node."""
        with self._lock:
            if self._outputs is None or self.used_mapper is None:
                return
            self._read_inboxes()
            try:
                pose, covariance = self._pose_in(self.parameters.current.map_name, message)
            except InputError as error:
                self._run.problems.report("hint", f"ignored an initialpose message: {error}", log_interval=0)
                return
            self._outputs.map.hint(pose, covariance)
            log.info("looking for the robot near x %.3f, y %.3f of the map", *pose[:2, 3])

    def _pose_in(self, target: str, message: PoseWithCovarianceStamped) -> tuple[np.ndarray, np.ndarray]:
        """A message's pose [4, 4] and its covariance [6, 6] in another frame."""
        given, covariance = pose_of(message.pose)
        frame = message.header.frame_id or target
        target_from_frame = self._transforms.at(target, frame)
        if target_from_frame is None:
            from_target, from_frame = map(self._run.answers.base_from, (target, frame))
            if from_target is None or from_frame is None:
                raise InputError(f"there is no TF from {target} to its frame, '{frame}'")
            target_from_frame = inverse(from_target) @ from_frame
        turn = on_fixed_axes(target_from_frame)
        return target_from_frame @ given, turn @ covariance @ turn.T

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        with self._lock:
            self._reset()
        response.success = True
        response.message = "the next pose is the origin"
        return response

    def _on_save_calibration(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        path = self.parameters.current.calibration_output
        try:
            if self._outputs is None or not path:
                raise InputError("the node is not configured, or calibration_output names no file")
            with self._lock:
                run = self._run
                rigs = corrected_rigs(path, run.odometry.calibration, run.heads, run.imu)
            response.message = f"wrote {save_rigs(rigs)}"
            response.success = True
        except InputError as error:
            response.message = str(error)
        return response

    def _silent_topics(self) -> list[str]:
        return [
            each.topic
            for each, heard_at in zip(self._tracks, self._heard_at, strict=True)
            if time.monotonic() - heard_at > SILENT_SECONDS
            and not ((feed := self.feeds.get(each.topic)) and feed.has_backlog())
        ]

    def diagnose(self) -> list[DiagnosticStatus]:
        """The state, the counts since the last reset, the measured calibration, and what is wrong."""
        with self._lock:
            run = self._run
            silent = self._silent_topics()
            is_silent = len(silent) == len(self._tracks)
            if self._imu.problem and (is_silent or not self.parameters.current.lossless):
                run.problems.report("imu topic", self._imu.problem, lasts=0.5, log_interval=30)
            problems = run.problems.texts()
            state = run.answers.state
            if is_silent and state is not State.COASTING:
                problems = [NO_TRACKS, *(text for text in problems if NO_TRACKS not in text)]
                state = State.LOST
            elif silent and not is_silent:
                problems.append(f"no tracks arrive on {', '.join(silent)}; the other cameras carry on")
            if self.count_publishers(topic := self.resolve_topic_name("odom")) > 1:
                problems.append(f"another node publishes on {topic} too. Rename one, as with odom_topic")
            values = {**run.answers.counts, "state": state, "imu_received": self._imu.received}
            if (mapper := self.used_mapper) is not None:
                values |= {"places": len(mapper), "loops": 0, "relocalised": 0, **mapper.counts}
                problems += filter(None, [mapper.status.value])
            values |= calibration_values(run.odometry.calibration, run.heads)
        name = self.get_fully_qualified_name()
        if state is State.LOST:
            return [status_message(name, "", [], values, errors=problems or ["there is no pose yet"])]
        return [status_message(name, "", problems, values)]


def main() -> int:
    """The `odometry` program."""
    return spin(lambda: [OdometryNode()])
