"""`PoseGraph`: the poses of places, and the motions that were measured between them.

It is always connected. Where a loss lay between two places, their edge is a guess. That is the only edge
between its two sides, and it goes as soon as anything is measured across it.
"""

from collections import defaultdict
from collections.abc import Callable
from enum import IntEnum
from itertools import pairwise
from typing import Any

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.waypoint import UncertainPose
from featmatch_ros.places.batches import adjoints
from featmatch_ros.places.optimiser import Constraints, optimised
from featmatch_ros.places.spacing import steps_between
from featmatch_ros.places.table import Table

# Both are stored in files.
NODE = np.dtype([("pose", "<f8", (4, 4)), ("depth", "<f8")])
EDGE = np.dtype(
    [
        ("ends", "<i8", (2,)),
        ("kind", "u1"),
        ("transform", "<f8", (4, 4)),
        ("covariance", "<f8", (6, 6)),
        ("sensitivity", "<f4", (6, 36)),
    ]
)
ORIGIN = 0  # the first node, which is never moved or removed
FLOOR = np.diag(np.repeat([1e-3, 3e-4], 3) ** 2)  # no edge is better, so that none is singular
LEVER = 5.0  # metres at which an error of rotation is weighed against one of translation
STRAIN = 6.0  # the chi-square of a new edge, beyond which the poses are fitted at once


class Kind(IntEnum):
    """What an edge rests on. A chain of edges is of its highest kind."""

    ODOMETRY = 0
    LOOP = 1
    GUESS = 2


def looseness(motion: UncertainPose) -> float:
    """One number for a motion's errors, in square metres."""
    return float(motion.total_covariance.diagonal() @ np.repeat([1.0, LEVER**2], 3))


class PoseGraph:
    """A node is a place's camera in the map, with the depth of its scene.

    `pause` is called between the parts of any long work.
    """

    def __init__(self, pause: Callable[[], None] = lambda: None) -> None:
        self.nodes = Table(NODE)
        self.edges = Table(EDGE)
        self.changes = 0  # nodes and edges that have been added
        self._pause = pause
        self._neighbours: defaultdict[int, dict[int, int]] = defaultdict(dict)  # and the edge to each
        self._costs = Table(np.dtype([("looseness", float)]))  # of the edges, by the same numbers
        self._tree: tuple[int, list[int]] | None = None  # a node, and each other's next on its way there
        self._unfitted: set[int] = set()  # edges

    def __len__(self) -> int:
        return len(self.nodes)

    def pose(self, node: int) -> np.ndarray:
        """A copy of a node's pose [4, 4]."""
        return np.array(self.nodes["pose"][node])

    def add_node(self, pose: np.ndarray, depth: float) -> int:
        """Gives its number. Any but the first needs an edge next."""
        self.changes += 1
        return self.nodes.add((pose, depth))

    def add_edge(self, first: int, second: int, motion: UncertainPose, kind: Kind) -> int | None:
        """Gives its number. Two nodes keep only their tightest edge, so the same way adds nothing twice."""
        cost = looseness(motion) + FLOOR[0, 0]
        if (old := self._neighbours[first].get(second)) is not None:
            if self._costs["looseness"][old] <= cost:
                return None
            kind = Kind(min(kind, self.edges["kind"][old]))
            self._remove_edge(old)
        edge = self.edges.add(((first, second), kind, *motion))
        self._costs.add((cost,))
        self._neighbours[first][second] = self._neighbours[second][first] = edge
        self._tree = None
        self.changes += 1
        return edge

    def _remove_edge(self, edge: int) -> None:
        first, second = self.edges["ends"][edge].tolist()
        del self._neighbours[first][second], self._neighbours[second][first]
        self.edges.remove(edge)
        self._costs.remove(edge)
        self._unfitted.discard(edge)
        self._tree = None

    def _motion(self, edge: int, start: int) -> UncertainPose:
        row = self.edges.rows[edge].copy()
        motion = UncertainPose(row["transform"], row["covariance"], row["sensitivity"].astype(float))
        return motion if row["ends"][0] == start else motion.reversed()

    def _matrix(self) -> Any:
        from scipy import sparse

        edges, size = self.edges.numbers, len(self.nodes.rows)
        ends = self.edges["ends"][edges].astype(np.int32)
        return sparse.csr_matrix((self._costs["looseness"][edges], (ends[:, 0], ends[:, 1])), (size, size))

    def components(self) -> np.ndarray:
        """A label for each node's number, which is the same for all that edges join."""
        from scipy.sparse import csgraph

        return np.asarray(csgraph.connected_components(self._matrix(), directed=False)[1])

    def _route(self, start: int, end: int) -> tuple[list[int], list[int]]:
        """The nodes and the edges of the tightest way."""
        from scipy.sparse import csgraph

        if start == end:
            return [start], []
        if end in self._neighbours[start]:
            return [start, end], [self._neighbours[start][end]]
        if self._tree is None or self._tree[0] != end:
            self._pause()
            _, nexts = csgraph.dijkstra(self._matrix(), False, end, return_predecessors=True)
            self._tree = end, nexts.tolist()
        nodes = [start]
        while nodes[-1] != end:
            nodes.append(self._tree[1][nodes[-1]])
        return nodes, [self._neighbours[first][second] for first, second in pairwise(nodes)]

    def between(self, start: int, end: int) -> tuple[UncertainPose, bool]:
        """The motion between two nodes, with the errors along the tightest way, and whether that has a guess.

        Other ways can only make it better known.
        """
        nodes, edges = self._route(start, end)
        if not edges:
            return UncertainPose(np.eye(4)), False
        self._pause()
        rows, end_from_map = self.edges.rows[edges], inverse(self.pose(end))
        carry = adjoints(end_from_map @ self.nodes["pose"][rows["ends"][:, 1]])
        signs = np.where(rows["ends"][:, 0] == nodes[:-1], 1.0, -1.0)
        covariance = (carry @ _covariances(rows) @ carry.transpose(0, 2, 1)).sum(0)
        sensitivity = ((carry * signs[:, None, None]) @ rows["sensitivity"]).sum(0)
        motion = UncertainPose(inverse(end_from_map @ self.pose(start)), covariance, sensitivity)
        return motion, bool((rows["kind"] == Kind.GUESS).any())

    def nearest(self, pose: np.ndarray, depth: float, count: int) -> list[tuple[int, float]]:
        """The nodes whose views are most like a camera's at a pose, each with its distance in steps."""
        nodes = self.nodes.numbers
        steps = steps_between(self.nodes["pose"][nodes], pose, np.minimum(self.nodes["depth"][nodes], depth))
        some = np.argpartition(steps, count)[:count] if len(nodes) > count else np.arange(len(nodes))
        return [(int(nodes[index]), float(steps[index])) for index in some[np.argsort(steps[some])]]

    def close_loop(self, start: int, end: int, motion: UncertainPose) -> bool:
        """Add a motion that was measured between two nodes, and move the poses if they do not fit it.

        True if that makes a new loop.
        """
        is_new = end not in self._neighbours[start]
        guesses = [edge for edge in self._route(end, start)[1] if self.edges["kind"][edge] == Kind.GUESS]
        if guesses:
            self._remove_edge(guesses[-1])
            self._move_across(start, end, motion.transform)
        edge = self.add_edge(start, end, motion, Kind.LOOP)
        if edge is None or guesses:
            return False
        self._unfitted.add(edge)
        fitted = UncertainPose(inverse(self.pose(start)) @ self.pose(end), FLOOR)
        if motion.chi_square(fitted) > STRAIN:
            self.fit()
        return is_new

    def _move_across(self, start: int, end: int, transform: np.ndarray) -> None:
        """Of the graph's two parts, move the one without the origin, so that it fits the new motion."""
        labels = self.components()
        correction = self.pose(start) @ transform @ inverse(self.pose(end))
        if labels[end] == labels[ORIGIN]:
            correction, end = inverse(correction), start
        moving = labels == labels[end]
        self.nodes["pose"][moving] = correction @ self.nodes["pose"][moving]

    def fit(self) -> bool:
        """Optimise the poses, and give True, if any edge is new to them."""
        if not self._unfitted:
            return False
        nodes, edges = self.nodes.numbers, self.edges.numbers
        rows = self.edges.rows[edges]
        constraints = Constraints(
            np.searchsorted(nodes, rows["ends"]),
            rows["transform"],
            _covariances(rows),
            rows["kind"] == Kind.LOOP,
            np.isin(edges, list(self._unfitted)),
        )
        self.nodes["pose"][nodes] = optimised(self.nodes["pose"][nodes], constraints, self._pause)
        self._unfitted.clear()
        return True

    def remove(self, node: int) -> tuple[int, np.ndarray]:
        """Hand a node's edges to its tightest neighbour. Gives that, and the node's pose [4, 4] from it."""
        edges = dict(self._neighbours[node])
        motions = {other: self._motion(edge, node) for other, edge in edges.items()}
        kinds = {other: int(self.edges["kind"][edge]) for other, edge in edges.items()}
        heir = min(edges, key=lambda other: (kinds[other] == Kind.GUESS, looseness(motions[other])))
        for edge in edges.values():
            self._remove_edge(edge)
        to_node = motions.pop(heir).reversed()
        for other, motion in motions.items():
            self.add_edge(heir, other, to_node.then(motion), Kind(max(kinds[heir], kinds[other])))
        self.nodes.remove(node)
        return heir, inverse(self.pose(heir)) @ self.pose(node)


def _covariances(edges: np.ndarray) -> np.ndarray:
    """Those [E, 6, 6] of edges that count as independent, so that a calibration's errors are among them."""
    sensitivities = edges["sensitivity"].astype(float)
    return np.asarray(edges["covariance"] + sensitivities @ sensitivities.transpose(0, 2, 1) + FLOOR)
