"""The rigid links between a bag's sensors: /tf_static, and what stays constant in /tf."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from featmatch_ros.io.recordings.bags import realsense
from featmatch_ros.io.recordings.bags.reader import TF_TYPES, BagReader, transform_of

MAX_MESSAGES = 2000  # of each TF topic, from its start

Links = dict[str, tuple[str, np.ndarray]]  # child -> its parent, and parent_from_child


def _ancestors(links: Links, frame: str) -> dict[str, np.ndarray]:
    """ancestor_from_frame for the frame itself and each one above it."""
    ancestors = {frame: np.eye(4)}
    while frame in links and links[frame][0] not in ancestors:
        parent, parent_from_child = links[frame]
        ancestors[parent] = parent_from_child @ ancestors[frame]
        frame = parent
    return ancestors


def _between(links: Links, target: str, source: str) -> np.ndarray | None:
    above_target = _ancestors(links, target)
    for name, common_from_source in _ancestors(links, source).items():
        if name in above_target:
            return np.asarray(np.linalg.inv(above_target[name]) @ common_from_source)
    return None


class Transforms:
    """Reads a bag's TF topics only once a transform is asked for."""

    def __init__(self, reader: BagReader) -> None:
        self._reader = reader

    def _stamped(self, name: str) -> Iterable[tuple[str, str, np.ndarray]]:
        """Child, parent and transform, from the topics of that name in any namespace."""
        for topic in self._reader.named(*TF_TYPES):
            if topic.rpartition("/")[2] != name:
                continue
            for _, content in self._reader.first(topic, MAX_MESSAGES):
                for link in content.transforms if content else ():
                    yield (
                        link.child_frame_id.strip("/"),
                        link.header.frame_id.strip("/"),
                        transform_of(link.transform),
                    )

    @cached_property
    def _static(self) -> Links:
        links = {child: (parent, transform) for child, parent, transform in self._stamped("tf_static")}
        for child, parent, child_from_parent in realsense.extrinsics(self._reader):
            links[child] = parent, np.linalg.inv(child_from_parent)
        return links

    @cached_property
    def _constant(self) -> Links:
        """ROS 1's static publishers, and some drivers, repeat their links on /tf."""
        links: Links = {}
        moving = set()
        for child, parent, transform in self._stamped("tf"):
            if not np.allclose(links.setdefault(child, (parent, transform))[1], transform, atol=1e-4):
                moving.add(child)
        return {child: link for child, link in links.items() if child not in moving}

    def lookup(self, target: str, source: str) -> np.ndarray | None:
        """target_from_source [4, 4]; None unless the two frames are rigidly linked."""
        if not (target and source):
            return None
        transform = _between(self._static, target, source)
        if transform is None:
            transform = _between(self._constant | self._static, target, source)
        return transform if transform is not None and np.isfinite(transform).all() else None
