"""The file of the node's map."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from featmatch_ros.errors import InputError
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.ros.base.parameters import Parameters
from featmatch_ros.ros.base.stored_cameras import PLACEHOLDER
from featmatch_ros.ros.node_settings import MatcherSettings

log = logging.getLogger(__name__)

WHOLE_RIG = "map"  # what {camera} stands for in the file of several cameras
SAVE_INTERVAL = 60.0  # the least seconds between two saves that nobody has asked for
SAVE_SHARE = 0.01  # of the time that those may take, since no place is looked up meanwhile


class PlacesFile:
    """Keeps a mapper and `places_file` in step, on a thread of its own. For the executor's thread."""

    def __init__(self, mapper: Mapper, parameters: Parameters[MatcherSettings]) -> None:
        self.mapper = mapper
        self._parameters = parameters
        self._thread = ThreadPoolExecutor(1, "featmatch places")
        self._next_save = time.monotonic() + SAVE_INTERVAL

    def _path(self, camera: str = "") -> Path:
        settings = self._parameters.current
        if not settings.places_file:
            raise InputError("set the parameter places_file first")
        own = WHOLE_RIG if len(settings.cameras) > 1 else "".join(settings.cameras)
        return Path(settings.places_file.replace(PLACEHOLDER, camera or own)).expanduser()

    def _sources(self) -> list[Path]:
        """The rig's file, or until that exists, any in which its cameras have kept their places apart."""
        apart = [self._path(name) for name in self._parameters.current.cameras]
        return apart if not self._path().exists() and any(map(Path.exists, apart)) else [self._path()]

    def _open(self) -> None:
        settings = self._parameters.current
        if not settings.extend_map or (settings.places_file and any(map(Path.exists, self._sources()))):
            self._load()
        elif settings.places_file:
            log.info("beginning a new map, to be saved as %s", self._path())

    def _load(self) -> None:
        sources = self._sources()
        self.mapper.load(*sources)
        log.info("loaded %d places from %s", len(self.mapper), ", ".join(map(str, sources)))

    def _save_changes(self) -> None:
        started = time.monotonic()
        if self.mapper.has_changed and self._parameters.current.places_file:
            try:
                self.mapper.save(self._path())
                log.info("saved %d places to %s", len(self.mapper), self._path())
            except InputError as error:
                log.error("the new places are not saved: %s", error)
        self._next_save = started + max(SAVE_INTERVAL, (time.monotonic() - started) / SAVE_SHARE)

    def open(self) -> "Future[None]":
        """Load the file if it exists. A map that is only to be used must."""
        return self._thread.submit(self._open)

    def load(self) -> "Future[None]":
        """Replace the map by the file's."""
        return self._thread.submit(self._load)

    def save(self) -> "Future[None]":
        """Write the file, unless it holds what this map has never seen."""
        return self._thread.submit(self.mapper.save, self._path())

    def save_changes(self) -> "Future[None]":
        """`save`, if there is a file to write and anything new for it. A failure is logged."""
        return self._thread.submit(self._save_changes)

    def save_if_due(self) -> None:
        """For a robot that may be switched off without a shutdown."""
        if time.monotonic() >= self._next_save:
            self._next_save = float("inf")
            self.save_changes()

    def close(self) -> None:
        """Wait for a save that has begun."""
        self._thread.shutdown()
