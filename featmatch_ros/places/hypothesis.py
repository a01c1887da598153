"""`Hypothesis`: a spot at which recognised places put the rig, and the present belief does not."""

from collections import deque

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.places.graph import PoseGraph
from featmatch_ros.places.search import Query, Search
from featmatch_ros.places.spacing import STEP_WAY, steps_of
from featmatch_ros.places.tie import Tie

CONFIRMATIONS = 2  # links, of different places or frames
MISSES = 3  # views in a row that lack what a belief expects, before it is given up
IN_SIGHT = 1.5  # steps within which a place should be recognised
IDLE = 10.0  # steps for which it lasts where the map has nothing to test it by
MAX_POSITIONS = 1000


class Hypothesis:
    """It begins without links. It lasts no longer than the segment of the odometry in which it arose."""

    def __init__(self, tie: Tie, graph: PoseGraph) -> None:
        self.tie = tie
        self.links = 0
        self.idle = 1  # views since its last link
        self.is_refused = False  # the odometry's errors did not allow one of its links
        self.is_suspect = False  # it is where a look-alike was before the last loss
        self._graph = graph
        self._seen_at = tie.waypoint
        self._positions: deque[np.ndarray] = deque(maxlen=MAX_POSITIONS)  # in the map, where it had links

    @property
    def is_confirmed(self) -> bool:
        """Whether it has links enough, of which one is of the last view."""
        return self.links >= CONFIRMATIONS and not self.idle

    def add(self, link: Tie) -> None:
        """A view's best link must come first."""
        self.links += 1
        if self.idle:
            self.tie, self._seen_at, self.idle = link, link.waypoint, 0
            self._positions.append(link.pose(self._graph)[:3, 3])

    def lasts(self, search: Search, query: Query) -> bool:
        """A refusal is kept through misses, or it would arise anew where the errors are larger."""
        if not self.idle:
            return True
        is_missed = self.links < CONFIRMATIONS or bool(search.near(self.tie, IN_SIGHT))
        if is_missed and not self.is_refused:
            return self.idle < MISSES
        way = inverse(self._seen_at.travel.transform) @ query.waypoint.travel.transform
        return steps_of(way, query.depth) < IDLE

    def offset(self, other: Tie) -> float:
        """The metres from where another belief puts the rig."""
        return float(np.linalg.norm(self._shift(other)))

    def _shift(self, other: Tie) -> np.ndarray:
        return np.asarray((self.tie.pose(self._graph) - other.pose(self._graph))[:3, 3])

    def is_allowed_by(self, other: Tie, depth: float) -> bool:
        """Whether the errors of the map and the odometry explain the difference from another belief."""
        if self.tie.is_close(other, self._graph, depth):
            return True
        return other.seen_from(self.tie.node, self._graph).allows(self.tie)

    def is_no_twin_of(self, other: Tie, depth: float) -> bool:
        """Whether its links rule out that it is a look-alike of where another belief puts the rig.

        A scene and its twin cannot overlap. So along the line between them, each is shorter than that line,
        as an aisle is narrower than the pitch of the racks. A hypothesis that has held for longer is no twin.
        """
        offset, sight = self.offset(other), IN_SIGHT * STEP_WAY * depth
        return offset < sight or offset < sight + np.ptp(np.dot(self._positions, self._shift(other))) / offset
