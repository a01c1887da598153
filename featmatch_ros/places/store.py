"""`Places`: keyframes that are kept, and recognised when the camera sees them again."""

import json
import logging
import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from featmatch_ros.archive import Archive, ArchiveFormat, FilePath
from featmatch_ros.errors import InputError
from featmatch_ros.matcher import Matcher
from featmatch_ros.matching.features import Features, require_extractor
from featmatch_ros.matching.matches import Matches
from featmatch_ros.places.signature import Signatures, similarities, square_length
from featmatch_ros.places.verify import verified
from featmatch_ros.sensors.image_like import ImageLike

log = logging.getLogger(__name__)

PLACES_FILE = ArchiveFormat("places", version=1, max_array_bytes=64 << 20)
MAP_FILE = replace(PLACES_FILE, version=2)  # the same arrays, and more for the places' poses
MAX_CAPACITY = 100_000
MAX_NAME_LENGTH = 4096

Name = str | int


@dataclass(frozen=True, eq=False)
class Place:
    """A place that was found. Its verified `matches` have the stored image as 0, and the query as 1."""

    name: Name
    matches: Matches


class _Kept(NamedTuple):
    features: Features  # with float16 descriptors
    row: int  # of its signature


def _count(name: str, value: int) -> int:
    if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= MAX_CAPACITY:
        raise InputError(f"{name} must be a whole number between 1 and {MAX_CAPACITY}, not {value!r}")
    return int(value)


def checked_name(name: object) -> Name:
    """A place's name, or an error that says what one is."""
    if isinstance(name, numbers.Integral):
        return int(name)
    if not isinstance(name, str) or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f"a place's name is a whole number, or text of at most {MAX_NAME_LENGTH} characters, "
            f"not {name!r:.80}"
        )
    return name


def _read_name(archive: Archive, key: str) -> Name:
    try:
        return checked_name(json.loads(archive.text(key)))
    except json.JSONDecodeError as error:
        raise InputError(f"its '{key}' is not JSON") from error


def _is_map(path: FilePath) -> bool:
    try:
        with MAP_FILE.read(path) as archive:
            return archive.integer("version") > PLACES_FILE.version
    except InputError:
        return False


class Places:
    """At most `capacity` keyframes, by name or by number. For one thread at a time.

    When it is full, the oldest with a number makes way, or the oldest of all if every one has a name.

    places = Places(matcher)
    places.add("dock", image)
    found = places.find(later_image)
    """

    def __init__(self, matcher: Matcher, capacity: int = 2000) -> None:
        self._matcher = matcher
        self._signature_of = Signatures(matcher.descriptor_size)
        # Rows are used from the top, and the system gives memory only to those that were written.
        self._signatures = np.zeros((_count("capacity", capacity), self._signature_of.size), np.uint8)
        self._square_lengths = np.zeros(capacity)
        self._names_by_row: list[Name] = []
        self._kept: dict[Name, _Kept] = {}  # oldest first
        self._was_full = False

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def capacity(self) -> int:
        """The most places that it holds."""
        return len(self._signatures)

    @property
    def names(self) -> list[Name]:
        """Those of all places, oldest first."""
        return list(self._kept)

    def _features(self, source: ImageLike | Features) -> Features:
        if isinstance(source, Features):
            return self._matcher.accept(source)
        return self._matcher.extract(source)

    def _claim_row(self, name: Name) -> int:
        """The row of the place that it replaces, else a new one, else that of the place that makes way."""
        if name in self._kept:
            return self._kept.pop(name).row
        if len(self) < self.capacity:
            self._names_by_row.append(name)
            return len(self)
        numbered = (each for each in self._kept if isinstance(each, int))
        leaving = next(numbered, next(iter(self._kept)))
        if not self._was_full:
            self._was_full = True
            log.warning(
                "the store is full at %d places, so the oldest make way, from %r on", len(self), leaving
            )
        row = self._kept.pop(leaving).row
        self._names_by_row[row] = name
        return row

    def add(self, name: Name, x: ImageLike | Features) -> None:
        """Keep an image's features, or `Features`, in place of any that have this name."""
        name = checked_name(name)
        features = self._features(x)
        assert features.descriptors is not None
        best = slice(self._matcher.settings.max_keypoints)
        descriptors = features.descriptors[best].astype(np.float16)
        features = replace(
            features,
            keypoints=features.keypoints[best].copy(),
            scores=features.scores[best].copy(),
            descriptors=descriptors,
        )
        signature = self._signature_of(descriptors.astype(np.float32))
        row = self._claim_row(name)
        self._signatures[row] = signature
        self._square_lengths[row] = square_length(signature)
        self._kept[name] = _Kept(features, row)

    def features(self, name: Name) -> Features:
        """Those that a place keeps, with float16 descriptors. They must not be changed."""
        return self._kept[name].features

    def remove(self, name: Name) -> None:
        """Forget a place."""
        row, last = self._kept.pop(name).row, self._names_by_row.pop()
        if last != name:
            self._signatures[row] = self._signatures[len(self)]
            self._square_lengths[row] = self._square_lengths[len(self)]
            self._names_by_row[row] = last
            self._kept[last] = self._kept[last]._replace(row=row)

    def similarity(self, first: Name, second: Name) -> float:
        """The cosine between two places' signatures."""
        rows, other = [self._kept[first].row], self._signatures[self._kept[second].row]
        return float(similarities(self._signatures[rows], self._square_lengths[rows], other)[0])

    def ranked(self, descriptors: np.ndarray) -> Iterator[Name]:
        """All names, from the place that looks most like an image with these descriptors [N, D]."""
        signature = self._signature_of(descriptors[: self._matcher.settings.max_keypoints])
        cosines = similarities(self._signatures[: len(self)], self._square_lengths[: len(self)], signature)
        return (self._names_by_row[row] for row in np.argsort(-cosines))

    def match(self, name: Name, features: Features) -> Place | None:
        """One place, if `Features` show it."""
        found = self._matcher.match_chosen(features, lambda _: {name: self.features(name)}, verified)
        return Place(name, found[name]) if found else None

    def find(
        self,
        x: ImageLike | Features,
        shortlist: int = 3,
        skip: Callable[[Name], bool] | None = None,
        *,
        any_roll: bool = True,
    ) -> list[Place]:
        """The places that an image or `Features` shows, by their number of verified matches, best first.

        Only the `shortlist` most similar places are matched, among those for whose name `skip` is false.
        With `any_roll`, an image that shows no place upright is turned, and looked up again.
        """
        count = _count("shortlist", shortlist)

        def choose(descriptors: np.ndarray) -> dict[Name, Features]:
            names = (name for name in self.ranked(descriptors) if skip is None or not skip(name))
            return {name: self.features(name) for name in islice(names, count)}

        candidates = self._matcher.match_chosen(x, choose, verified, any_roll)
        found = [Place(name, matches) for name, matches in candidates.items()]
        return sorted(found, key=lambda place: len(place.matches), reverse=True)

    def save(self, path: FilePath) -> None:
        """Write an `.npz` file: all of it, or nothing. A map is not replaced."""
        if _is_map(path):
            raise InputError(
                f"{path} is a map, and would lose its poses. Save these places under another name"
            )
        PLACES_FILE.write(path, self.arrays())

    def arrays(self) -> dict[str, np.ndarray]:
        """What a file holds of it."""
        # The file claims no more than all of its places do, and one that knows more says so itself.
        extractor = min(
            (kept.features.extractor for kept in self._kept.values()),
            key=len,
            default=self._matcher.extractor,
        )
        arrays = {
            "extractor": np.array(extractor),
            "capacity": np.array(self.capacity),
            "count": np.array(len(self)),
        }
        for index, (name, kept) in enumerate(self._kept.items()):
            arrays[f"{index}/name"] = np.array(json.dumps(name))
            if kept.features.extractor != extractor:
                arrays[f"{index}/extractor"] = np.array(kept.features.extractor)
            for field in ("width", "height", "keypoints", "scores", "descriptors"):
                arrays[f"{index}/{field}"] = np.asarray(getattr(kept.features, field))
        return arrays

    @classmethod
    def load(cls, path: FilePath, matcher: Matcher, capacity: int | None = None) -> "Places":
        """Read what `save` wrote, with its capacity unless one is given. Another extractor's is refused."""
        with MAP_FILE.read(path) as archive:
            places = cls(matcher, archive.integer("capacity") if capacity is None else capacity)
            for name, features in places.read(archive):
                places.add(name, features)
        return places

    def read(self, archive: Archive) -> Iterator[tuple[Name, Features]]:
        """An open file's places, unless they are another extractor's or there is no room for them."""
        extractor = archive.text("extractor")
        require_extractor(extractor, self._matcher.extractor)
        count = archive.integer("count")
        if len(self) + count > self.capacity:
            raise InputError(f"it has {len(self) + count} places, but the capacity is {self.capacity}")
        for index in range(count):
            features = Features(
                archive.integer(f"{index}/width"),
                archive.integer(f"{index}/height"),
                archive.array(f"{index}/keypoints"),
                archive.array(f"{index}/scores"),
                archive.array(f"{index}/descriptors"),
                archive.text(key) if (key := f"{index}/extractor") in archive else extractor,
            )
            yield _read_name(archive, f"{index}/name"), features
