"""One camera's places: keyframes are stored as they come, and a return to one is published."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from std_msgs.msg import Header

from featmatch_ros import msg
from featmatch_ros.errors import InputError
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.matching.features import Features
from featmatch_ros.places.relative_pose import RelativePose
from featmatch_ros.places.store import Name, Place, Places
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.messages import packed, time_message, transform_message
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.sensors.colour import Pixels
from featmatch_ros.sensors.image_like import ImageLike

log = logging.getLogger(__name__)

STAMP_LIMIT = 2**31 * 10**9  # nanoseconds


def revisit_message(header: Header, place: Place, pose: RelativePose | None) -> msg.Revisit:
    """The place that the image with this header shows."""
    message = msg.Revisit(header=header, place_name=str(place.name))
    if isinstance(place.name, int) and 0 <= place.name < STAMP_LIMIT:
        message.place_stamp = time_message(place.name)
    message.x0, message.y0 = map(packed, place.matches.points0.T)
    message.x1, message.y1 = map(packed, place.matches.points1.T)
    message.score = packed(place.matches.scores)
    if pose:
        message.pose_inliers = pose.inliers
        message.place_from_current = transform_message(pose.place_from_current)
    return message


class _Places(Places):
    """Holds back what is added until `settle`, so that a keyframe can find the place that it replaces.

    That is the oldest, or the one with its own stamp when a recording is played again.
    """

    _held: tuple[Name, ImageLike | Features] | None = None

    def add(self, name: Name, x: ImageLike | Features) -> None:
        self.settle()
        self._held = name, x

    def settle(self) -> None:
        held, self._held = self._held, None
        if held:
            super().add(*held)


class Revisits:
    """Made at configure. Its methods run on the worker, `start` first."""

    def __init__(self, node: ManagedNode[MatcherSettings], name: str, prefix: str) -> None:
        self._name = name
        self._parameters = node.parameters
        self._publisher = node.advertise(msg.Revisit, f"{prefix}revisits", 10)
        self._recent: set[int] = set()  # the places that are too new to be revisited
        self._has_changed = False  # since the places were last loaded or saved
        self._own_file: tuple[int, ...] | None = None  # as it was then

    def start(self, relocaliser: Any) -> None:
        """Begin on this camera's relocaliser, with the places of `places_file` if that exists."""
        settings = self._parameters.current
        self._relocaliser = relocaliser
        self.use(_Places(relocaliser.matcher, settings.max_places), None)
        if settings.places_file and self.path.exists():
            load_places([self])
            log.info("loaded %d places from %s", len(self.places), self.path)

    def reset(self) -> None:
        """The stream has broken, so even the newest place is worth finding again."""
        self._recent = set()

    def add_keyframe(
        self, header: Header, features: Features, right: Pixels | None, depth: np.ndarray | None
    ) -> None:
        """Publish the best place that a keyframe shows, if any. Then it is a place itself."""
        now = stamp_ns(header.stamp)
        min_age = self._parameters.current.revisit_age * 1e9
        self._recent = {stamp for stamp in self._recent if 0 <= now - stamp < min_age}
        if self._publisher.get_subscription_count():
            found = self.places.find(features, skip=lambda name: name in self._recent)
            if found:
                (pose,) = self._relocaliser.poses(found[:1], features, right, depth)
                self._publisher.publish(revisit_message(header, found[0], pose))
        self._recent.add(now)
        self.places.settle()
        self._has_changed = True

    @property
    def path(self) -> Path:
        """The file that is saved and loaded."""
        settings = self._parameters.current
        if not settings.places_file:
            raise InputError("set the parameter places_file first")
        if len(settings.cameras) > 1 and "{camera}" not in settings.places_file:
            raise InputError("with several cameras, places_file must contain {camera}")
        return Path(settings.places_file.replace("{camera}", self._name)).expanduser()

    def read(self) -> tuple[_Places, tuple[int, ...] | None]:
        """The file's places, which are not yet in use, and its version."""
        version = _version(self.path)
        places = _Places.load(self.path, self._relocaliser.matcher, self.places.capacity)
        assert isinstance(places, _Places)
        places.settle()
        return places, version

    def use(self, places: _Places, version: tuple[int, ...] | None) -> None:
        """Replace the places by what `read` gave."""
        self.places = self._relocaliser.places = places
        self._own_file = version
        self._has_changed = False

    def save(self) -> None:
        """Write the file, unless it holds what this store has never seen."""
        path = self.path
        if _version(path) not in (None, self._own_file):
            raise InputError(
                f"{path} was not loaded, or has changed since, so it is not replaced. "
                "Call load_places, or set places_file to another name"
            )
        self.places.save(path)
        self._own_file = _version(path)
        self._has_changed = False

    def save_changes(self) -> None:
        """`save`, if there is a file to write and anything new for it. A failure is logged."""
        if self._has_changed and self._parameters.current.places_file:
            try:
                self.save()
                log.info("saved %d places to %s", len(self.places), self.path)
            except InputError as error:
                log.error("the new places are not saved: %s", error)


def _version(path: Path) -> tuple[int, ...] | None:
    """What changes whenever a file is written or replaced; None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def save_places(cameras: list[Revisits]) -> None:
    """Write each camera's file."""
    for camera in cameras:
        camera.save()


def load_places(cameras: list[Revisits]) -> None:
    """Replace each camera's places by those of its file; none, unless all files can be read."""
    loaded = [camera.read() for camera in cameras]
    for camera, (places, version) in zip(cameras, loaded, strict=True):
        camera.use(places, version)
