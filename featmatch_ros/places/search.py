"""`Search`: which places a view is matched against. Each costs a run of the matcher, so they are few."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.graph import PoseGraph
from featmatch_ros.places.spacing import sigma_in_steps
from featmatch_ros.places.tie import CLOSE, Tie

OVERLAP = 3.0  # steps within which a place may be recognised
VAGUE = CLOSE / 2  # steps: a link with a larger sigma, as from afar, would seem to show another spot
SHORTLIST = 2  # places that are tried for their looks alone,
WIDE_SHORTLIST = 5  # and so many while nothing says where the rig is
RANKS = 40  # of the most similar places, among which those are found


class Query(Protocol):
    """One head's view."""

    waypoint: Waypoint
    depth: float  # of its scene, in metres

    def similar(self) -> Iterator[int]:
        """The nodes, by how much their places look like it."""

    def measure(self, node: int) -> UncertainPose | None:
        """The camera's pose from a place's, if the view shows that place."""


class Search:
    """Tries the places that each belief expects, and then those elsewhere that look most alike.

    `trail` are the places passed last. `tried` has each place's link, which is a tie that was measured.
    """

    def __init__(self, graph: PoseGraph, query: Query, beliefs: Sequence[Tie], trail: Sequence[int]) -> None:
        self.tried: dict[int, Tie | None] = {}
        self._graph = graph
        self._query = query
        self._beliefs = beliefs
        self._explained: set[int] = set()  # the places about a spot that has links enough
        for belief in beliefs:
            near = self.near(belief, OVERLAP)
            for node in [*near[:1], *[node for node in near if node not in trail][:1]]:
                self._follow(self._attempt(node))
        count = SHORTLIST if self.links else WIDE_SHORTLIST
        self._explained.update(trail if self.links else ())
        similar = islice(query.similar(), RANKS)
        untried = (node for node in similar if node not in self.tried and node not in self._explained)
        for node in islice(untried, count):
            self._follow(self._attempt(node))

    @property
    def links(self) -> list[Tie]:
        """Those of the places that the view shows."""
        return [link for link in self.tried.values() if link]

    def near(self, belief: Tie, steps: float) -> list[int]:
        """The places within so many steps of the view, if the belief is true. The nearest is first."""
        camera = belief.pose(self._graph) @ self._query.waypoint.body_from_camera
        return [node for node, away in self._graph.nearest(camera, self._query.depth, RANKS) if away < steps]

    def _attempt(self, node: int) -> Tie | None:
        if node not in self.tried:
            motion, waypoint = self._query.measure(node), self._query.waypoint
            if motion and sigma_in_steps(motion.covariance, self._query.depth) > VAGUE:
                motion = None
            to_body = UncertainPose(inverse(waypoint.body_from_camera))
            self.tried[node] = motion and Tie(node, motion.then(to_body), waypoint)
        return self.tried[node]

    def _follow(self, link: Tie | None) -> None:
        """A new spot gets a second place to confirm it, and then leaves the shortlist to other spots."""
        if link is None or link.node in self._explained:
            return
        near = self.near(link, OVERLAP)
        is_new = not any(link.is_close(each, self._graph, self._query.depth) for each in self._beliefs)
        for node in [node for node in near if node != link.node][:is_new]:
            self._attempt(node)
        self._explained.update(near, [link.node])
