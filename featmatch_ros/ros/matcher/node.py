"""The `matcher` node: camera images in; matches, features and tracks out."""

import logging
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

from std_srvs.srv import Trigger

from featmatch_ros.frontend.tracker import Tracker
from featmatch_ros.ros.base.lifecycle import ManagedNode, exit_now, spin
from featmatch_ros.ros.matcher.camera_input import CameraInput
from featmatch_ros.ros.matcher.camera_work import CameraWork
from featmatch_ros.ros.matcher.worker import Worker
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.runtime import loader as backend

log = logging.getLogger(__name__)


class MatcherNode(ManagedNode[MatcherSettings]):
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
        self.configured.callback(self._cameras.clear)
        self._cameras += [CameraWork(self, name) for name in self.parameters.current.cameras or ("",)]
        self._worker = Worker(self.fail)
        self.configured.callback(self._worker.close)
        self._on_worker(self._load_networks)

    def _load_networks(self) -> None:
        settings, first = self.parameters.current, None
        for camera in self._cameras:
            own: dict[str, Any] = {"mask": settings.mask.replace("{camera}", camera.name)}
            camera.tracker = Tracker(share=first, **own) if first else Tracker(**settings.for_library() | own)
            if not first:
                first = camera.tracker
                self.configured.callback(self._on_worker, first.close)

    def start(self) -> None:
        self.active.callback(self._on_worker, self._reset)  # also waits for the frame in hand
        for camera in self._cameras:
            CameraInput(self, self._worker, camera)
        chosen = self._cameras[0].tracker.settings
        topics = ", ".join(topic for camera in self._cameras for topic in camera.topics.images)
        log.info("active on %s, with preset %s and %d keypoints", topics, chosen.preset, chosen.max_keypoints)

    def _reset(self) -> None:
        for camera in self._cameras:
            camera.reset()

    def _on_reset(self, _: Any, response: Any) -> Any:
        response.success = bool(self._cameras)
        response.message = "the next image starts anew" if self._cameras else "the node is not configured"
        if self._cameras:
            self._on_worker(self._reset)
        return response

    def diagnose(self) -> list[Any]:
        statuses = []
        for camera in self._cameras:
            topic, tracker = camera.topics.images[0], camera.tracker
            camera.health.check_silence(self.count_publishers(topic))
            about = {"backend": tracker.backend, "model": tracker.model, "preset": tracker.settings.preset}
            statuses.append(camera.health.status(f"{self.get_fully_qualified_name()}: {topic}", about))
        return statuses


def main() -> int:
    backend.sole_user = True
    return spin(MatcherNode)
