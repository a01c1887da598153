"""The `matcher` node: camera images in; matches, features and tracks out."""

import logging
from collections.abc import Callable
from concurrent.futures import wait

from diagnostic_msgs.msg import DiagnosticStatus
from std_srvs.srv import Trigger

from featmatch_ros.frontend.tracker import Tracker
from featmatch_ros.ros.base.lifecycle import ManagedNode, exit_now, spin
from featmatch_ros.ros.matcher.camera_input import CameraInput
from featmatch_ros.ros.matcher.camera_work import CameraWork
from featmatch_ros.ros.matcher.worker import Worker
from featmatch_ros.ros.node_settings import MatcherSettings

log = logging.getLogger(__name__)


class MatcherNode(ManagedNode[MatcherSettings]):
    """The executor's thread receives messages and pairs them; one worker thread tracks and publishes."""

    def __init__(self) -> None:
        super().__init__("matcher", MatcherSettings)
        self._cameras: list[CameraWork] = []
        self.create_service(Trigger, "~/reset", self._on_reset)

    def _on_worker(self, function: Callable[[], None]) -> None:
        """Run it there, and wait. Building engines can take minutes, which Ctrl-C must not."""
        future = self._worker.call(function)
        while wait([future], 1.0).not_done:
            if self.stopping:
                exit_now(0)
        future.result()

    def load(self) -> None:
        """Make the publishers, start the worker, and load the networks on it."""
        self.configured.callback(self._cameras.clear)
        self._cameras += [CameraWork(self, name) for name in self.parameters.current.cameras or ("",)]
        self._worker = Worker(self.fail)
        self.configured.callback(self._worker.close)
        self._on_worker(self._load_networks)

    def _load_networks(self) -> None:
        """The first camera's tracker owns the networks, and the others share them."""
        settings = self.parameters.current
        first, *others = self._cameras
        options = settings.for_library()
        options["mask"] = settings.mask.replace("{camera}", first.name)
        first.tracker = Tracker(private_context=True, **options)
        self.configured.callback(self._on_worker, first.tracker.close)
        for camera in others:
            camera.tracker = Tracker(share=first.tracker, mask=settings.mask.replace("{camera}", camera.name))

    def start(self) -> None:
        """Subscribe to every camera."""
        self.active.callback(self._on_worker, self._reset)  # also waits for the frame in hand
        for camera in self._cameras:
            CameraInput(self, self._worker, camera)
        chosen = self._cameras[0].tracker.settings
        topics = ", ".join(topic for camera in self._cameras for topic in camera.topics.images)
        log.info("active on %s, with preset %s and %d keypoints", topics, chosen.preset, chosen.max_keypoints)

    def _reset(self) -> None:
        for camera in self._cameras:
            camera.reset()

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success = bool(self._cameras)
        response.message = "the next image starts anew" if self._cameras else "the node is not configured"
        if self._cameras:
            self._on_worker(self._reset)
        return response

    def diagnose(self) -> list[DiagnosticStatus]:
        """One status for each camera."""
        statuses = []
        for camera in self._cameras:
            topic = camera.topics.images[0]
            tracker = camera.tracker
            camera.health.check_silence(self.count_publishers(topic))
            about = {"backend": tracker.backend, "model": tracker.model, "preset": tracker.settings.preset}
            statuses.append(camera.health.status(f"{self.get_fully_qualified_name()}: {topic}", about))
        return statuses


def main() -> int:
    """The `matcher` program."""
    return spin(MatcherNode)
