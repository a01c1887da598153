"""Compares the results in two bags, topic by topic and without ROS. Times of reception are ignored."""

import dataclasses
import functools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.differences import Comparison, Entry, first_difference, sentence
from featmatch_ros.evaluation.result_folder import is_result_folder
from featmatch_ros.io.definitions import own_types
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.output.result_files import BAG_FOLDER
from featmatch_ros.io.recordings.bags.files import bag_files
from featmatch_ros.io.recordings.bags.reader import BagReader, Message, typestore

# The types that carry one result each. When a path or the landmarks are published depends on timing.
RESULT_TYPES = (
    *(f"featmatch_ros/{name}" for name in ("Features", "Matches", "Tracks", "OdometryStatus", "Revisit")),
    *("nav_msgs/Odometry", "geometry_msgs/PoseStamped", "geometry_msgs/PoseWithCovarianceStamped"),
    "sensor_msgs/PointCloud",
)


@functools.cache
def _register_own_types() -> None:
    typestore(False).register(own_types())  # the cached store that `BagReader` uses


def _fields(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """A message's values as arrays [N], under names such as pose.position.x."""
    if isinstance(value, list) and value and dataclasses.is_dataclass(value[0]):
        parts = [dict(_fields(part, name)) for part in value]
        yield f"the number of {name}", np.array([len(value)])
        yield from ((key, np.concatenate([part[key] for part in parts])) for key in parts[0])
    elif isinstance(value, list) and not value:
        yield f"the number of {name}", np.array([0])
    elif dataclasses.is_dataclass(value):
        for spec in dataclasses.fields(value):
            if spec.name.islower() and not spec.name.startswith("_"):  # the others are constants
                yield from _fields(getattr(value, spec.name), f"{name}.{spec.name}".lstrip("."))
    else:
        yield name, np.atleast_1d(value)


class _Bag:
    """A bag, or a result folder's, and its topics of results."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if is_result_folder(path):
            if not (path / BAG_FOLDER).is_dir():
                raise InputError(f"{path} has no {BAG_FOLDER} to compare with a bag. Track it with --rosbag")
            path = path / BAG_FOLDER
        files = bag_files(path)
        if not files:
            raise InputError(f"{path} is neither a bag nor a folder of results with a tracks.csv")
        self.path = path
        self.is_export = files[0].path.stem == BAG_FOLDER
        self._reader = BagReader(path, files)
        self.types = {name: self._reader.topics[name].type_name for name in self._reader.named(*RESULT_TYPES)}

    @property
    def has_own_results(self) -> bool:
        """A recording may hold poses too, such as its truth, and they alone say nothing about a run."""
        return any(
            kind.startswith("featmatch_ros/") or name.endswith(("/odom", "/camera_pose"))
            for name, kind in self.types.items()
        )

    def entries(self, topic: str, ignored: Collection[str]) -> Iterator[Entry]:
        """The topic's messages. Those of all the topics that are asked for first share one pass."""
        return (self._entry(topic, *each, ignored) for each in enumerate(self._reader.follow(topic)))

    def _entry(self, topic: str, index: int, message: Message, ignored: Collection[str]) -> Entry:
        if message.content is None:
            raise InputError(f"{self.path} is damaged: message {index} of {topic} cannot be read")
        fields = {name: values for name, values in _fields(message.content, "") if name not in ignored}
        return Entry(index, stamp_ns(message.content.header.stamp), fields)


def _paired_topics(a: _Bag, b: _Bag) -> dict[str, str]:
    """A's topics with B's: by name, or else where each has one of a type left, as under another namespace."""
    pairs = {name: name for name, kind in a.types.items() if b.types.get(name) == kind}
    for kind in RESULT_TYPES:
        left_a, left_b = (
            [name for name in bag.types if bag.types[name] == kind and name not in pairs] for bag in (a, b)
        )
        if len(left_a) == len(left_b) == 1 and Path(left_a[0]).name == Path(left_b[0]).name:
            pairs[left_a[0]] = left_b[0]
    return pairs


def compare_bags(path_a: Path, path_b: Path, tolerance: float, topics: Sequence[str] = ()) -> Comparison:
    """Compares `topics`, or every topic of results.

    The nodes and `track --rosbag` have different topics and frames' names. So between one bag of each, only
    what both have counts. Between two of a kind, a topic that one lacks is a difference.
    """
    _register_own_types()
    a, b = _Bag(path_a), _Bag(path_b)
    pairs = _paired_topics(a, b)
    unpaired = [(name, "A") for name in a.types if name not in pairs]
    unpaired += [(name, "B") for name in b.types if name not in pairs.values()]
    if topics:
        wanted = {f"/{topic.lstrip('/')}" for topic in topics}
        if unknown := sorted(wanted - a.types.keys() - b.types.keys()):
            known = ", ".join(sorted(a.types | b.types)) or "none"
            raise InputError(f"neither bag has results on {unknown[0]}. Their topics of results: {known}")
        pairs = {name: other for name, other in pairs.items() if wanted & {name, other}}
        unpaired = [(name, side) for name, side in unpaired if name in wanted]
    elif not (a.has_own_results or b.has_own_results):
        raise InputError(
            f"there is nothing to compare: {a.path} and {b.path} hold none of featmatch's messages. "
            "Name a remapped topic of poses with --topic"
        )
    is_strict = a.is_export == b.is_export or bool(topics)
    if not pairs and not (unpaired and is_strict):
        raise InputError(f"there is nothing to compare: {a.path} and {b.path} share no topic of results")
    ignored = ["header.stamp.sec", "header.stamp.nanosec"]  # the entry has the stamp
    if a.is_export != b.is_export:
        ignored.append("header.frame_id")
    # The tracks come first, since what differs in them explains the poses.
    names = sorted(pairs, key=lambda name: a.types[name] != "featmatch_ros/Tracks")
    series = [(name, a.entries(name, ignored), b.entries(pairs[name], ignored)) for name in names]
    differences = [found for each in series if (found := first_difference(*each, tolerance))]
    text = ""
    if differences:
        text = sentence(min(differences, key=lambda difference: difference.stamp_ns))
    elif unpaired and is_strict:
        text = "only {1} has messages on {0}. --topic chooses what to compare".format(*unpaired[0])
    return Comparison(text, names, [name for name, _ in unpaired])
