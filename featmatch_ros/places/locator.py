"""`Locator`: decides which recognised places to believe, and tells the graph of the loops that they close.

A place that is recognised gives a link: a tie that was measured. One that bears out the present belief is
used at once. Any other starts or joins a hypothesis, which replaces the belief only if

- two links agree on it,
- the odometry's errors have allowed it at every link, and
- no other hypothesis contradicts it.

So a twin aisle that was out of reach at its mouth is refused all the way along, however the errors grow.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from featmatch_ros.geometry.se3 import distance_of, inverse
from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.graph import ORIGIN, Kind, PoseGraph, looseness
from featmatch_ros.places.spacing import steps_of
from featmatch_ros.places.tie import GATE, Tie, are_related

CONFIRMATIONS = 2  # links, of different places or frames
MISSES = 3  # views in a row that lack what a belief expects, before it yields to another
IN_SIGHT = 1.5  # steps within which a place should be recognised
OVERLAP = 3.0  # steps within which it may be
IDLE = 10.0  # steps for which a hypothesis lasts where the map has nothing to test it by
SHORTLIST = 2  # places that are tried for their looks alone,
SEARCH_SHORTLIST = 5  # and so many while it is not known where the rig is
RANKS = 40  # of the most similar places, among which those are found
TRAIL = 4  # the places passed last, which the odometry knows better than any link
DECISIVE = 3.0  # times nearer to a guess than its rival, a hypothesis wins


class Query(Protocol):
    """One head's view."""

    waypoint: Waypoint
    depth: float  # of its scene, in metres

    def similar(self) -> Iterator[int]:
        """The nodes, by how much their places look like it."""

    def measure(self, node: int) -> UncertainPose | None:
        """The camera's pose from a place's, if the view shows that place."""


@dataclass(eq=False)
class Hypothesis:
    """Another spot at which the rig may be."""

    tie: Tie
    seen_at: Waypoint  # of its last link
    links: int = 0
    is_refused: bool = False
    idle: int = 0  # views since its last link


class Locator:
    """`tie` is the present belief, and None until there is one. Unless `extend`, the graph stays as it is."""

    def __init__(self, graph: PoseGraph) -> None:
        self.graph = graph
        self.extend = True
        self.tie: Tie | None = None
        self.counts = Counter(loops=0, relocalised=0, refused=0)
        self.is_ambiguous = False  # the last view fits several spots, and nothing says which
        self.is_undecided = False  # the very next view may settle something
        self.novelty = math.inf  # the steps from the last view to the nearest place that it has shown
        self._hypotheses: list[Hypothesis] = []
        self._hint: Tie | None = None
        self._trail: list[int] = []
        self._misses = 0

    @property
    def nodes_in_use(self) -> set[int]:
        """Those that must not be removed."""
        ties = [self.tie, *(each.tie for each in self._hypotheses)]
        return {ORIGIN, *(tie.node for tie in ties if tie)}

    def hint(self, pose: UncertainPose, waypoint: Waypoint) -> None:
        """Someone believes the rig to be at this pose in the map."""
        motion = pose._replace(transform=inverse(self.graph.pose(ORIGIN)) @ pose.transform)
        self._hint = Tie(ORIGIN, motion, waypoint)

    def look(self, query: Query) -> None:
        """Search a view for places, and correct the belief by them."""
        self._carry(query.waypoint)
        links = self._search(query)
        found = [link for link in links.values() if link]
        expected = self.tie and self._expected(self.tie, query)
        is_borne_out = False
        for link in sorted(found, key=lambda each: looseness(each.motion)):
            if self._bears_out(link, query):
                is_borne_out = True
            else:
                self._vote(link, query)
        self._hypotheses = [each for each in self._hypotheses if self._lasts(each, links, query)]
        is_contested = any(not each.idle for each in self._hypotheses)
        self._misses = self._misses + 1 if is_contested and expected is not None and not is_borne_out else 0
        self._decide(query)
        is_pending = any(
            not (each.idle or each.is_refused) and each.links < CONFIRMATIONS for each in self._hypotheses
        )
        self.is_undecided = is_pending or self._misses > 0
        own = [link for link in found if self.tie and link.is_close(self.tie, self.graph, query.depth)]
        cameras = (link.motion.transform @ query.waypoint.body_from_camera for link in own)
        self.novelty = min((steps_of(camera, query.depth) for camera in cameras), default=math.inf)

    def add_place(self, waypoint: Waypoint, depth: float) -> int:
        """Make the view of the last `look` a node. An empty graph begins in the odometry's frame."""
        graph, mounting = self.graph, UncertainPose(waypoint.body_from_camera)
        pose = self.tie.pose(graph) if self.tie else waypoint.transform
        node = graph.add_node(pose @ mounting.transform, depth)
        if self.tie:
            kind = Kind.GUESS if self.tie.is_guessed else Kind.ODOMETRY
            graph.add_edge(self.tie.node, node, self.tie.motion.then(mounting), kind)
        for each in self._hypotheses:
            if each.is_refused and not each.idle:
                graph.nodes["has_twin"][[node, each.tie.node]] = True
        self._use(Tie(node, mounting.reversed(), waypoint))
        return node

    def _use(self, tie: Tie) -> None:
        self.tie = tie
        self._trail = [*(node for node in self._trail if node != tie.node), tie.node][-TRAIL:]

    def _carry(self, waypoint: Waypoint) -> None:
        def carried(tie: Tie | None) -> Tie | None:
            return tie.carried(waypoint) if tie and are_related(tie.waypoint, waypoint) else None

        self.tie, self._hint = carried(self.tie), carried(self._hint)
        self._hypotheses = [
            each
            for each in self._hypotheses
            if (each.seen_at.run, each.seen_at.segment) == (waypoint.run, waypoint.segment)
        ]
        for each in self._hypotheses:
            each.tie, each.idle = each.tie.carried(waypoint), each.idle + 1

    def _near(self, tie: Tie, query: Query, count: int, limit: float) -> list[int]:
        camera = tie.pose(self.graph) @ query.waypoint.body_from_camera
        return [node for node, steps in self.graph.nearest(camera, query.depth, count) if steps < limit]

    def _expected(self, tie: Tie, query: Query) -> int | None:
        return next(iter(self._near(tie, query, 1, IN_SIGHT)), None)

    def _search(self, query: Query) -> dict[int, Tie | None]:
        """Try the places that each belief expects, and those that look alike. Gives each one's link."""
        links: dict[int, Tie | None] = {}
        explained: set[int] = set()  # places about a spot that has links enough

        def attempt(node: int) -> Tie | None:
            if node not in links:
                motion = query.measure(node)
                to_body = UncertainPose(inverse(query.waypoint.body_from_camera))
                links[node] = motion and Tie(node, motion.then(to_body), query.waypoint)
            return links[node]

        def follow(link: Tie | None) -> None:
            """A new spot is confirmed by a second place, and then leaves the shortlist to other spots."""
            if link is None or link.node in explained:
                return
            near = self._near(link, query, RANKS, OVERLAP)
            if not any(link.is_close(tie, self.graph, query.depth) for tie in beliefs):
                for node in [node for node in near if node != link.node][:1]:
                    attempt(node)
            explained.update(near, [link.node])

        beliefs = [tie for tie in (self.tie, *(each.tie for each in self._hypotheses)) if tie]
        for tie in [*beliefs, *filter(None, [self._hint])]:
            near = self._near(tie, query, TRAIL + 1, OVERLAP)
            for node in [*near[:1], *[node for node in near if node not in self._trail][:1]]:
                follow(attempt(node))
        is_known = self.tie is not None and not self.tie.is_guessed
        if any(links.values()):
            explained.update(self._trail)
        untried = (
            node for node in islice(query.similar(), RANKS) if node not in links and node not in explained
        )
        for node in islice(untried, SHORTLIST if is_known and any(links.values()) else SEARCH_SHORTLIST):
            follow(attempt(node))
        return links

    def _bears_out(self, link: Tie, query: Query) -> bool:
        """Whether a link agrees with the belief. It is used if it knows better."""
        if self.tie is None or not link.is_close(self.tie, self.graph, query.depth):
            return False
        prior = self.tie.seen_from(link.node, self.graph)
        if not prior.allows(link):
            return False
        if looseness(prior.motion) > looseness(link.motion):
            self._close_loop(link)
            self._use(prior.fused(link))
        return True

    def _close_loop(self, link: Tie) -> None:
        if self.extend and self.tie and not self.tie.is_guessed and self.tie.node != link.node:
            self.graph.close_loop(self.tie.node, link.node, self.tie.motion.then(link.motion.reversed()))

    def _are_compatible(self, belief: Tie, link: Tie, query: Query) -> bool:
        """Whether both may be true, and only the map's or the odometry's errors lie between them."""
        if link.is_close(belief, self.graph, query.depth):
            return True
        prior = belief.seen_from(link.node, self.graph)
        has_twin = self.graph.nodes["has_twin"][[belief.node, link.node]].all()
        return prior.allows(link) and (prior.is_guessed or not has_twin)

    def _vote(self, link: Tie, query: Query) -> None:
        same = (each for each in self._hypotheses if link.is_close(each.tie, self.graph, query.depth))
        if (hypothesis := next(same, None)) is None:
            self._hypotheses.append(hypothesis := Hypothesis(link, link.waypoint))
        elif hypothesis.idle:
            hypothesis.tie, hypothesis.seen_at, hypothesis.idle = link, link.waypoint, 0
        hypothesis.links += 1
        if self.tie and not hypothesis.is_refused and not self._are_compatible(self.tie, link, query):
            hypothesis.is_refused = True
            self.counts["refused"] += 1

    def _lasts(self, hypothesis: Hypothesis, links: dict[int, Tie | None], query: Query) -> bool:
        """A refusal is kept through misses, or it would start anew where the errors are larger."""
        if not hypothesis.idle:
            return True
        way = inverse(hypothesis.seen_at.travel.transform) @ query.waypoint.travel.transform
        if hypothesis.is_refused:
            return steps_of(way, query.depth) < IDLE
        is_missed = self._expected(hypothesis.tie, query) in links or hypothesis.links < CONFIRMATIONS
        return hypothesis.idle < MISSES if is_missed else steps_of(way, query.depth) < IDLE

    def _fits_hint(self, tie: Tie) -> bool:
        """By position alone: a hint from a 2D tool says little else."""
        assert self._hint is not None
        hint = self._hint.motion._replace(transform=self._hint.pose(self.graph))
        return hint.chi_square(UncertainPose(tie.pose(self.graph)), slice(3)) < GATE

    def _offset(self, hypothesis: Hypothesis, belief: Tie) -> float:
        return distance_of(inverse(belief.pose(self.graph)) @ hypothesis.tie.pose(self.graph))

    def _decide(self, query: Query) -> None:
        confirmed = [each for each in self._hypotheses if each.links >= CONFIRMATIONS and not each.idle]
        hint = self._hint
        hinted = [each for each in confirmed if hint and self._fits_hint(each.tie)]
        if hint and self.tie:
            nearest = min((self._offset(each, hint) for each in hinted), default=math.inf)
            if nearest < distance_of(inverse(hint.pose(self.graph)) @ self.tie.pose(self.graph)):
                self._doubt()
            elif self._fits_hint(self.tie):
                self._hint = hint = None
        if confirmed and self._misses >= MISSES:
            self._doubt()
        allowed = [each for each in confirmed if not each.is_refused]
        if hint and hinted and self.tie is None:
            allowed = [min(hinted, key=lambda each: self._offset(each, hint))]
        elif allowed:
            allowed = [each for each in allowed if not self._has_rival(each, query)]
        self.is_ambiguous = not allowed and any(not each.is_refused for each in confirmed)
        for each in sorted(allowed, key=lambda each: looseness(each.tie.motion), reverse=True):
            self._accept(each, query)

    def _doubt(self) -> None:
        """Give the belief up, and with it the reason for any refusal."""
        self.tie, self._misses = None, 0
        for each in self._hypotheses:
            each.is_refused = False

    def _has_rival(self, hypothesis: Hypothesis, query: Query) -> bool:
        belief = self.tie
        return any(
            not (belief and self._offset(other, belief) > DECISIVE * self._offset(hypothesis, belief))
            and not self._are_compatible(other.tie, hypothesis.tie, query)
            for other in self._hypotheses
            if other is not hypothesis and not other.is_refused
        )

    def _accept(self, hypothesis: Hypothesis, query: Query) -> None:
        link = hypothesis.tie
        was_known = self.tie is not None and not self.tie.seen_from(link.node, self.graph).is_guessed
        self.counts["loops" if was_known else "relocalised"] += 1
        self._close_loop(link)
        self._use(link)
        self._misses = 0
        self._hypotheses.remove(hypothesis)
        for other in self._hypotheses:
            other.is_refused |= not self._are_compatible(link, other.tie, query)
        if self._hint and self._fits_hint(link):
            self._hint = None
