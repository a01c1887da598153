"""`Map`: the places of a whole rig, with their points, their poses and the names that were given to spots."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from featmatch_ros.matcher import Matcher
from featmatch_ros.matching.features import Features
from featmatch_ros.places.graph import Kind, PoseGraph
from featmatch_ros.places.relative_pose import Points
from featmatch_ros.places.spacing import gaps
from featmatch_ros.places.store import Name, Places

WINDOW = 32  # of the places without poses, so many are compared to choose one that makes way


class Entry(NamedTuple):
    """What is known of a place beside its features. One that had no odometry has no node."""

    stamp_ns: int  # 0 if it is not known
    head: int
    points: Points | None = None
    node: int | None = None


class Spot(NamedTuple):
    """A pose with a name, which moves with a place."""

    node: int
    place_from_spot: np.ndarray  # [4, 4]


class Outline(NamedTuple):
    """A map, for drawing."""

    poses: np.ndarray  # [N, 4, 4] of the places' cameras, oldest first
    path: np.ndarray  # [E, 2, 3]: lines between places that the odometry joins
    loops: np.ndarray  # [L, 2, 3]: and between those that were joined by recognising one
    names: dict[str, np.ndarray]  # each named spot's pose [4, 4]


class Map:
    """For one thread at a time."""

    def __init__(self, matcher: Matcher, capacity: int, pause: Callable[[], None] = lambda: None) -> None:
        self.places = Places(matcher, capacity)
        self.graph = PoseGraph(pause)
        self.entries: dict[Name, Entry] = {}  # oldest first
        self.names: dict[int, Name] = {}  # by node
        self.spots: dict[str, Spot] = {}
        self.world_from_map: np.ndarray | None = None
        self._cursor = 0  # where the next window begins

    @property
    def is_full(self) -> bool:
        """Whether a place must go before the next can come."""
        return len(self.places) == self.places.capacity

    def add(self, name: Name, features: Features, entry: Entry) -> Name:
        """There must be room. Gives its name: that of another place is changed as little as possible."""
        while name in self.entries:
            name = name + 1 if isinstance(name, int) else f"{name}'"
        self.places.add(name, features)
        self.entries[name] = entry
        if entry.node is not None:
            self.names[entry.node] = name
        return name

    def remove(self, name: Name) -> None:
        """Forget a place. Its node, if it has one, is the caller's to remove."""
        self.places.remove(name)
        if (node := self.entries.pop(name).node) is not None:
            del self.names[node]

    def most_redundant_node(self, kept: set[int]) -> tuple[int, float] | None:
        """Of those that are neither `kept` nor named, the one that leaves the least gap, in steps."""
        nodes = self.graph.nodes.numbers
        is_free = ~np.isin(nodes, [*kept, *(spot.node for spot in self.spots.values())])
        if len(nodes) < 3 or not is_free.any():
            return None
        left = gaps(self.graph.nodes["pose"][nodes], self.graph.nodes["depth"][nodes])[is_free]
        return int(nodes[is_free][left.argmin()]), float(left.min())

    def most_redundant_keyframe(self) -> Name | None:
        """A place without a pose or a given name that looks much like the next one, if there is any."""
        names = [name for name, entry in self.entries.items() if entry.node is None and isinstance(name, int)]
        self._cursor = self._cursor if self._cursor < len(names) - 1 else 0
        window = sorted(names[self._cursor : self._cursor + WINDOW], key=lambda name: self.entries[name].head)
        self._cursor += WINDOW - 1
        if len(window) < 2:
            return next(iter(window), None)
        return max(pairwise(window), key=lambda pair: self.places.similarity(*pair))[0]

    def outline(self) -> Outline:
        """Nothing in it is shared with the map."""
        poses, edges = self.graph.nodes["pose"], self.graph.edges.numbers
        lines, kinds = poses[:, :3, 3][self.graph.edges["ends"][edges]], self.graph.edges["kind"][edges]
        spots = {name: poses[spot.node] @ spot.place_from_spot for name, spot in self.spots.items()}
        return Outline(
            poses[list(self.names)], lines[kinds == Kind.ODOMETRY], lines[kinds == Kind.LOOP], spots
        )
