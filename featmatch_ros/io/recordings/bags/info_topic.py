"""The cameras that a bag's camera_info topic describes, from its first message to its last."""

import logging
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.io.calibration.camera_info import content_of, from_camera_info, is_blank
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.recordings.bags import realsense
from featmatch_ros.io.recordings.bags.reader import BagReader
from featmatch_ros.sensors.clock import SECOND

log = logging.getLogger(__name__)

FIRST_MESSAGES = 30  # among which a usable one is sought: drivers start with an empty one
SAME_CLOCK_NS = 60 * SECOND  # by which the first stamps of a topic and of its images may differ


class InfoTopic:
    """`image` is its images' topic, and `image_size` gives their width and height."""

    def __init__(
        self,
        reader: BagReader,
        name: str,
        image: str,
        rectified: bool,
        image_size: Callable[[], tuple[int, int] | None],
    ) -> None:
        self._reader = reader
        self._name = name
        self._image = image
        self._rectified = rectified
        self._image_size = image_size
        self._content: object = None  # of the first usable message
        self._frame_id = ""
        self._start_ns = 0
        self.first = self._first_camera()

    def _camera(self, info: Any) -> Camera:
        size = self._image_size() if max(info.binning_x, info.binning_y) > 1 else None
        return from_camera_info(realsense.as_ros_would_publish(info), self._rectified, size)

    def _candidates(self) -> Iterator[Any]:
        """Two cameras may share the topic, so messages in the images' own frame come first."""
        own = [message.header.frame_id for message in self._reader.opening(self._image)]
        others = []
        for _, info in self._reader.first(self._name, FIRST_MESSAGES):
            if info and info.header.frame_id in own:
                yield info
            elif info:
                others.append(info)
        yield from others

    def _first_camera(self) -> Camera | None:
        problems: dict[object, InputError] = {}
        for info in self._candidates():
            content = content_of(info)
            if problems and info.header.frame_id != self._frame_id:
                break
            self._content, self._frame_id = content, info.header.frame_id
            self._start_ns = stamp_ns(info.header.stamp)
            try:
                if content not in problems:
                    return self._camera(info)
            except InputError as error:
                problems[content] = error
        for problem in list(problems.values())[-1:]:
            log.warning("cannot use %s: %s", self._name, problem)
        return None

    def _recorder_to_images_ns(self) -> int | None:
        """What turns times of recording into the images' stamps. None if this topic's own stamps will do."""
        image_ns = next((stamp_ns(each.header.stamp) for each in self._reader.opening(self._image)), 0)
        if not image_ns:
            return 0
        if self._start_ns and abs(self._start_ns - image_ns) < SAME_CLOCK_NS:
            return None
        return image_ns - next(self._reader.first(self._image, 1)).time_ns

    def cameras(self) -> Iterator[tuple[int, Camera]]:
        """Each message's stamp and camera, which is the same object until it changes."""
        count = self._reader.topics[self._name].messages
        if self.first is None or count == 1:
            return iter(())
        return self._followed(islice(self._reader.follow(self._name), count), self.first)

    def _followed(self, messages: Iterator[tuple[int, Any]], camera: Camera) -> Iterator[tuple[int, Camera]]:
        offset_ns = self._recorder_to_images_ns()
        content = self._content
        for time_ns, info in messages:
            if not info or info.header.frame_id != self._frame_id:
                continue
            stamp = stamp_ns(info.header.stamp) if offset_ns is None else time_ns + offset_ns
            if (latest := content_of(info)) != content and not is_blank(info):
                content = latest
                try:
                    camera = self._camera(info)
                except InputError as error:
                    raise InputError(
                        f"{self._name} changes at {stamp / 1e9:.3f} s, and then {error}"
                    ) from error
            yield stamp, camera
