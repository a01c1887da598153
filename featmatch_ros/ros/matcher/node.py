"""The `matcher` node: camera images in; matches, features and tracks out."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from diagnostic_msgs.msg import DiagnosticStatus
from std_srvs.srv import Trigger

from featmatch_ros.errors import InputError
from featmatch_ros.front_end import FrontEnd
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.ros.base.imu_input import ImuInput
from featmatch_ros.ros.base.lifecycle import ManagedNode, spin
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.matcher.camera_input import CameraInput
from featmatch_ros.ros.matcher.camera_work import CameraWork
from featmatch_ros.ros.matcher.places_file import PlacesFile
from featmatch_ros.ros.matcher.revisits import Revisits
from featmatch_ros.ros.matcher.worker import Worker
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.ros.odometry.node import OdometryNode
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.srv import NamePlace

log = logging.getLogger(__name__)

IMU_POLL = 0.005  # seconds between two readings of the IMU's inbox, so that a frame finds it nearly empty
SILENT_IMU_POLL = 0.5
IMU_SEARCH = 0.1  # seconds between two looks for a reliable publisher
SAVE_CHECK = 5.0  # seconds between two looks at whether the map is due to be saved
NO_MAP = "the node is not configured, or has neither max_places nor places_file"
ODOMETRY_CHECK = 0.02  # seconds between two looks at whether a player may start


class MatcherNode(ManagedNode[MatcherSettings]):
    """Each camera has a thread that receives its messages and pairs them.

    One worker reads the IMU and TF, runs the `FrontEnd` and publishes. `odometry` is a node in the same
    process, which then gets the cameras' frames without a message.
    """

    def __init__(self, odometry: OdometryNode | None = None) -> None:
        super().__init__("matcher", MatcherSettings)
        self._odometry = odometry
        self._cameras: list[CameraWork] = []
        self._inputs: list[CameraInput] = []
        self._places: PlacesFile | None = None
        self._transforms = Transforms(self)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.create_service(Trigger, "~/save_places", partial(self._on_places, PlacesFile.save))
        self.create_service(Trigger, "~/load_places", partial(self._on_places, PlacesFile.load))
        self.create_service(NamePlace, "~/name_place", self._on_name_place)

    def _on_worker(self, function: Callable[[], None], may_abandon: bool = False) -> None:
        self.wait_for(self._worker.call(function), may_abandon)

    def load(self) -> None:
        """Start the worker, make the publishers, and load the networks and the map."""
        self.configured.callback(self._cameras.clear)
        settings = self.parameters.current
        names = settings.cameras or ("",)
        self._worker = Worker(self.fail, in_order=len(names) if settings.lossless else 0)
        self.configured.callback(self._worker.close)
        self._cameras += [CameraWork(self, head, name, self._transforms) for head, name in enumerate(names)]
        if self._odometry:
            for camera in self._cameras:
                camera.odometry = self._odometry
            self._odometry.feeds = {camera.tracks_topic: camera.feed for camera in self._cameras}
            self.configured.callback(self._odometry.lose_feeds)
        self._on_worker(self._load_networks, may_abandon=True)
        if (mapper := self._cameras[0].front_end.mapper) is not None:
            self._load_map(mapper)

    def _load_map(self, mapper: Mapper) -> None:
        places = PlacesFile(mapper, self.parameters)
        self.configured.callback(places.close)
        self.wait_for(places.open(), may_abandon=True)
        self._places = places
        self.configured.callback(setattr, self, "_places", None)
        revisits = Revisits(self, [camera.topics.prefix for camera in self._cameras])
        for camera in self._cameras:
            camera.revisits = revisits
        if self._odometry:
            self._odometry.mapper = mapper
            self.configured.callback(self._odometry.lose_feeds)

    def _load_networks(self) -> None:
        """Each head has room for a stereo pair, and is calibrated as its frames come."""
        settings = self.parameters.current
        front_end = FrontEnd(
            Rig.of_heads([(None, None)] * len(self._cameras)),
            odometry=False,
            max_places=settings.map_capacity,
            live=not settings.lossless,
            masks=[settings.mask.replace("{camera}", camera.name) for camera in self._cameras],
            private_context=True,
            **settings.for_library(),
        )
        self.configured.callback(self._on_worker, front_end.close)
        for camera in self._cameras:
            camera.front_end = front_end

    def start(self) -> None:
        """Subscribe to the IMU and to every camera."""
        self.active.callback(self._on_worker, self._reset)  # also waits for the frame in hand
        self._transforms.forget_mountings()
        self._imu = ImuInput(self, self._add_sample)
        for camera in self._cameras:
            camera.imu = self._imu
        if self.parameters.current.lossless:
            self._imu.prefer_reliable()
            self.every(IMU_SEARCH, self._imu.prefer_reliable)
        self._worker.poll(self._read_imu)
        self.active.callback(self._worker.poll, None)
        self.active.callback(self._inputs.clear)
        self._inputs += [CameraInput(self, self._worker, camera) for camera in self._cameras]
        if self.parameters.current.lossless:
            self._announce()
        elif self._places:  # saving fits the map, which would make a replay depend on the clock
            self.every(SAVE_CHECK, self._places.save_if_due)
        chosen = self._cameras[0].tracker.settings
        topics = ", ".join(topic for camera in self._cameras for topic in camera.topics.images)
        log.info("active on %s, with preset %s and %d keypoints", topics, chosen.preset, chosen.max_keypoints)

    def _announce(self) -> None:
        """Tell a player to start, once the odometry is active too."""

        def check() -> None:
            if self._odometry is None or self._odometry.is_active:
                timer.cancel()
                for camera in self._cameras:
                    if camera.progress:
                        camera.progress.announce(is_active=True)

        timer = self.every(ODOMETRY_CHECK, check)
        check()
        if not timer.is_canceled():
            log.info("a player starts once the odometry node is active too")

    def _add_sample(self, sample: ImuSample) -> None:
        for camera in self._cameras:
            camera.add_sample(sample)

    def _read_imu(self) -> float:
        self._imu.read()
        return SILENT_IMU_POLL if not self._imu.received or self._imu.is_silent else IMU_POLL

    def save(self) -> None:
        """Write the places that have been added. The worker is idle."""
        if self._places:
            self.wait_for(self._places.save_changes())

    def _reset(self) -> None:
        for camera in self._cameras:
            camera.reset()

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success = bool(self._cameras)
        response.message = "the next image starts anew" if self._cameras else "the node is not configured"
        if self._cameras:
            self._on_worker(self._reset)
        return response

    def _on_places(
        self, action: Callable[[PlacesFile], "Future[None]"], _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        try:
            if self._places is None:
                raise InputError(NO_MAP)
            self.wait_for(action(self._places))
            response.success, response.message = True, f"{len(self._places.mapper)} places"
        except InputError as error:
            response.message = str(error)
        return response

    def _on_name_place(self, request: NamePlace.Request, response: NamePlace.Response) -> NamePlace.Response:
        try:
            if self._places is None:
                raise InputError(NO_MAP)
            if not self.parameters.current.extend_map:
                raise InputError("extend_map is off, so the map stays as it is")
            self._places.mapper.name(
                request.name, self._odometry.camera_from_base if self._odometry else None
            )
            response.success = True
        except InputError as error:
            response.message = str(error)
        return response

    def diagnose(self) -> list[DiagnosticStatus]:
        """One status for each camera."""
        for camera_input in self._inputs:
            camera_input.search_graph()
        statuses = []
        is_replay = self.parameters.current.lossless
        for camera in self._cameras:
            topic = camera.topics.images[0]
            tracker = camera.tracker
            camera.health.check_silence(self.count_publishers(topic))
            if self._imu.problem and not (is_replay and camera.health.is_working):
                camera.health.problems.report("imu topic", self._imu.problem, lasts=0.5, log_interval=30)
            about = {
                "backend": tracker.backend,
                "model": tracker.model,
                "preset": tracker.settings.preset,
                "imu_received": self._imu.received,
            }
            statuses.append(camera.health.status(f"{self.get_fully_qualified_name()}: {topic}", about))
        return statuses


def main() -> int:
    """The `matcher` program."""
    return spin(lambda: [MatcherNode()])
