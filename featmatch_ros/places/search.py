"""`Search`: which places a view is matched against. Each costs a run of the matcher, so they are few."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.graph import PoseGraph, looseness
from featmatch_ros.places.spacing import sigma_in_steps
from featmatch_ros.places.tie import CLOSE, Tie

OVERLAP = 3.0  # steps within which a place may be recognised
VAGUE = CLOSE / 2  # steps: a link with a larger sigma, as from afar, would seem to show another spot
WHOLE = 0.6  # a coverage that a poster in two places does not reach
SHORTLIST = 2  # places that are tried for their looks alone,
WIDE_SHORTLIST = 5  # and so many while nothing says where the rig is
RANKS = 40  # of the most similar places, among which those are found


class Sighting(NamedTuple):
    """A place in a view."""

    motion: UncertainPose  # from the place's camera to the view's
    coverage: float  # the share of what both should show, in which they agree


class Query(Protocol):
    """One head's view."""

    waypoint: Waypoint
    depth: float  # of its scene, in metres

    def similar(self) -> Iterator[int]:
        """The nodes, by how much their places look like it."""

    def measure(self, node: int) -> Sighting | None:
        """None unless the view shows that place."""


class Search:
    """Tries the places that each belief expects, and then those elsewhere that look most alike.

    `trail` are the places passed last. A link is a tie that was measured.
    """

    def __init__(self, graph: PoseGraph, query: Query, beliefs: Sequence[Tie], trail: Sequence[int]) -> None:
        self.partial: set[int] = set()  # places of which the view shows too little to be found by
        self._tried: dict[int, Tie | None] = {}  # each one's link
        self._graph = graph
        self._query = query
        self._beliefs = beliefs
        self._explained: set[int] = set()  # the places about a spot that has links enough
        for belief in beliefs:
            near = self.near(belief, OVERLAP)
            for node in [*near[:1], *[node for node in near if node not in trail][:1]]:
                self._follow(self._attempt(node))
        is_found = any(link.node not in self.partial for link in self.links)
        self._explained.update(trail if is_found else ())
        similar = islice(query.similar(), RANKS)
        untried = (node for node in similar if node not in self._tried and node not in self._explained)
        for node in islice(untried, SHORTLIST if is_found else WIDE_SHORTLIST):
            self._follow(self._attempt(node))

    @property
    def links(self) -> list[Tie]:
        """Those of the places that the view shows: the whole ones first, and the tightest of each kind."""
        links = filter(None, self._tried.values())
        return sorted(links, key=lambda link: (link.node in self.partial, looseness(link.motion)))

    def near(self, belief: Tie, steps: float) -> list[int]:
        """The places within so many steps of the view, if the belief is true. The nearest is first."""
        camera = belief.pose(self._graph) @ self._query.waypoint.body_from_camera
        return [node for node, away in self._graph.nearest(camera, self._query.depth, RANKS) if away < steps]

    def _attempt(self, node: int) -> Tie | None:
        if node in self._tried:
            return self._tried[node]
        self._tried[node], sighting, waypoint = None, self._query.measure(node), self._query.waypoint
        if sighting and sigma_in_steps(sighting.motion.covariance, self._query.depth) < VAGUE:
            to_body = UncertainPose(inverse(waypoint.body_from_camera))
            self._tried[node] = Tie(node, sighting.motion.then(to_body), waypoint)
            self.partial.update([node] if sighting.coverage < WHOLE else [])
        return self._tried[node]

    def _follow(self, link: Tie | None) -> None:
        """A new spot gets a second place to confirm it, and then leaves the shortlist to other spots."""
        if link is None or link.node in self._explained:
            return
        near = self.near(link, OVERLAP)
        is_new = not any(link.is_close(each, self._graph, self._query.depth) for each in self._beliefs)
        for node in [node for node in near if node != link.node][:is_new]:
            self._attempt(node)
        self._explained.update([] if link.node in self.partial else near)
