"""Which image of another stream belongs to each image of the first camera."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.streams import Shot, Stream
from featmatch_ros.sensors.sync import Partner

Key = tuple[int, ...]


def _numbers(path: Path) -> Key:
    return tuple(map(int, re.findall(r"\d+", path.stem)))


def _frame_keys(files: Sequence[Path]) -> list[Key] | None:
    """The numbers that tell the files apart, without those that all share, such as a camera's."""
    numbers = list(map(_numbers, files))
    if len(set(map(len, numbers))) != 1 or len(set(numbers)) < len(files):
        return None
    varying = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    return list(zip(*varying, strict=True)) or None


def frame_numbers(files: Sequence[Path]) -> list[int] | None:
    """Each file's number, if one number tells them apart."""
    keys = _frame_keys(files)
    return [key[0] for key in keys] if keys and len(keys[0]) == 1 else None


def check_one_series(folder: Path, files: Sequence[Path]) -> None:
    """Refuse files, in their order, of which each frame's number has several."""
    twins = [pair for pair in pairwise(files) if _numbers(pair[0]) == _numbers(pair[1]) != ()]
    if 3 * len(twins) >= len(files) > 3 and len(set(map(_numbers, files))) > 1:
        raise InputError(
            f"{folder} holds several pictures of each frame, such as {twins[0][0].name} and "
            f"{twins[0][1].name}. Give each kind a folder, or give a listing of times and pictures"
        )


def places_in_time(files: Sequence[Path]) -> Sequence[int]:
    """Each file's count of periods since the first. A few gaps in a regular numbering are lost frames."""
    numbers = [key[0] for key in _frame_keys(files) or []]
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    for usual, count in Counter(steps).most_common(1):
        is_regular = usual > 0 and all(step > 0 and step % usual == 0 for step in steps)
        if is_regular and 3 * count >= 2 * len(steps) and max(steps) <= usual * len(files):
            return [(number - numbers[0]) // usual for number in numbers]
    return range(len(files))


def _comparable_keys(first: Stream, other: Stream) -> Iterator[tuple[list[Key], list[Key]]]:
    """All of the names' numbers, and then each alone: a frame's count may stand beside each camera's time."""
    own, theirs = _frame_keys(first.files), _frame_keys(other.files)
    if own and theirs:
        yield own, theirs
        for place in range(min(len(own[0]), len(theirs[0]))):
            yield [(key[place],) for key in own], [(key[place],) for key in theirs]


def _partners(first: Stream, other: Stream) -> dict[int, int] | None:
    """The other stream's index for each of the first's, by their files' names. None to pair them in order."""
    for own, theirs in _comparable_keys(first, other):
        index_of = {key: index for index, key in enumerate(theirs)}
        found = {index: index_of[key] for index, key in enumerate(own) if key in index_of}
        is_unique = len(index_of) == len(theirs) and len(set(own)) == len(own)
        # As many images on both sides speak for their order, so the names must then be clearer.
        if is_unique and 2 * len(found) > min(len(own), len(theirs)) + (len(own) == len(theirs)):
            return found
    if first.files and other.files and first.count != other.count:
        raise InputError(
            f"{first.name} has {first.count} images and {other.name} has {other.count}, and neither times "
            "nor names tell which belong together. Number them alike, or put a times.txt into each folder"
        )
    return None


class Follower(Partner[Shot]):
    """Pairs a stream with the first camera's: by stamp if both have times, else by name, else in order."""

    def __init__(self, stream: Stream | None, first: Stream, min_tolerance: float = 0) -> None:
        self._shots = stream.shots() if stream else iter(())
        super().__init__(((shot.stamp_ns, shot) for shot in self._shots), min_tolerance)
        self._by_time = stream is None or (stream.timed and (first.timed or first.is_restamped))
        self._by_index: dict[int, Shot] | None = None
        if stream and not self._by_time and (partners := _partners(first, stream)):
            shots = list(self._shots)  # of files, which are not read until they are loaded
            self._by_index = {index: shots[other] for index, other in partners.items()}

    def partner(self, index: int, stamp_ns: int, tolerance: float) -> Shot | None:
        """That of the first camera's shot with this index and this recorded stamp. Ask for each in turn."""
        if self._by_time:
            return self.take(stamp_ns, tolerance)
        return next(self._shots, None) if self._by_index is None else self._by_index.get(index)
