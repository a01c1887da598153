"""`Locator`: decides which recognised places to believe, and tells the graph of the loops that they close.

A place that is recognised gives a link. One that bears out the present belief is used at once. Any other
starts or joins a hypothesis, which replaces the belief only if

- two links agree on it,
- the odometry's errors have allowed it at every link,
- it cannot be a twin of where the rig is believed to be, and
- no other hypothesis contradicts it.

A belief is given up if the view lacks the places that it expects, and shows others.
"""

import math
from collections import Counter

from featmatch_ros.geometry.se3 import distance_of, inverse
from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.graph import ORIGIN, Kind, PoseGraph, looseness
from featmatch_ros.places.hypothesis import CONFIRMATIONS, IDLE, IN_SIGHT, MISSES, Hypothesis
from featmatch_ros.places.search import Query, Search
from featmatch_ros.places.spacing import steps_of
from featmatch_ros.places.tie import GATE, Tie, are_related

TRAIL = 4  # the places passed last, which agree with the odometry wherever that is
DECISIVE = 3.0  # times nearer to the belief than its rival, a hypothesis wins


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
        self._hint: Tie | None = None  # at the waypoint where it was given
        self._look_alikes: list[Tie] = []  # the hypotheses that the last loss has ended
        self._trail: list[int] = []
        self._misses = 0
        self._blinks = 0  # of the odometry, when a view last agreed with the belief

    @property
    def nodes_in_use(self) -> set[int]:
        """Those that must not be removed."""
        ties = [self.tie, *self._look_alikes, *(each.tie for each in self._hypotheses)]
        return {ORIGIN, *(tie.node for tie in ties if tie)}

    @property
    def best_guess(self) -> Tie | None:
        """The belief; or after a loss a lone link, which is not enough to act on and yet knows better."""
        links = [
            each.tie for each in self._hypotheses if not (each.idle or each.is_refused or each.is_suspect)
        ]
        is_lone = self.tie is not None and self.tie.is_guessed and len(links) == 1
        return links[0]._replace(is_guessed=True) if is_lone else self.tie

    def hint(self, pose: UncertainPose, waypoint: Waypoint) -> None:
        """Someone believes the rig to be at this pose in the map."""
        motion = pose._replace(transform=inverse(self.graph.pose(ORIGIN)) @ pose.transform)
        self._hint = Tie(ORIGIN, motion, waypoint)

    def look(self, query: Query) -> None:
        """Search a view for places, and correct the belief by them."""
        self._carry(query.waypoint)
        hint = self._carried_hint(query)
        beliefs = [tie for tie in (self.tie, *(each.tie for each in self._hypotheses), hint) if tie]
        search = Search(self.graph, query, beliefs, self._trail)
        is_missed = self._weigh(search, query)
        self._hypotheses = [each for each in self._hypotheses if each.lasts(search, query)]
        seen = [each for each in self._hypotheses if not each.idle]
        self._misses = self._misses + 1 if seen and is_missed else 0
        if hint:
            self._follow(hint)
        self._decide(query.depth)
        is_pending = any(each.links < CONFIRMATIONS and not each.is_refused for each in seen)
        self.is_undecided = is_pending or self._misses > 0
        own = [link for link in search.links if self.tie and link.is_close(self.tie, self.graph, query.depth)]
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
        self._use(Tie(node, mounting.reversed(), waypoint))
        return node

    def _use(self, tie: Tie) -> None:
        self.tie, self._blinks = tie, tie.waypoint.blinks
        self._trail = [*(node for node in self._trail if node != tie.node), tie.node][-TRAIL:]

    def _carry(self, waypoint: Waypoint) -> None:
        self.tie = (
            self.tie.carried(waypoint) if self.tie and are_related(self.tie.waypoint, waypoint) else None
        )
        if self._hypotheses and not self._hypotheses[0].tie.waypoint.leads_to(waypoint):
            self._look_alikes = [each.tie for each in self._hypotheses if each.links >= CONFIRMATIONS]
            self._hypotheses = []
        self._look_alikes = [each.carried(waypoint) for each in self._look_alikes if self.tie]
        for each in self._hypotheses:
            each.tie, each.idle = each.tie.carried(waypoint), each.idle + 1

    def _carried_hint(self, query: Query) -> Tie | None:
        """One that nothing has borne out lapses as the rig drives on."""
        hint, waypoint = self._hint, query.waypoint
        if hint and hint.waypoint.leads_to(waypoint):
            way = inverse(hint.waypoint.travel.transform) @ waypoint.travel.transform
            if steps_of(way, query.depth) < IDLE:
                return hint.carried(waypoint)
        self._hint = None
        return None

    def _weigh(self, search: Search, query: Query) -> bool:
        """Give each link to the belief or to a hypothesis. True if the belief lacks what it expects.

        The trail says nothing against a belief, unless the odometry has lost sight of it meanwhile.
        """
        trail = set(self._trail)
        has_blinked = query.waypoint.blinks != self._blinks
        expects_any = bool(self.tie and has_blinked and search.near(self.tie, IN_SIGHT))
        expects_old = bool(self.tie and set(search.near(self.tie, 1.0)) - trail)
        agreeing = set()
        for link in search.links:
            if self._bears_out(link, query.depth):
                agreeing.add(link.node)
            else:
                self._vote(link, link.node in search.partial, query.depth)
        self._blinks = query.waypoint.blinks if agreeing else self._blinks
        return (expects_any and not agreeing) or (expects_old and agreeing <= trail)

    def _bears_out(self, link: Tie, depth: float) -> bool:
        """Whether a link agrees with the belief. It is used if it knows better."""
        if self.tie is None or not link.is_close(self.tie, self.graph, depth):
            return False
        prior = self.tie.seen_from(link.node, self.graph)
        if not prior.allows(link):
            return False
        if looseness(prior.motion) > looseness(link.motion):
            self.counts["relocalised"] += prior.is_guessed
            self._close_loop(link)
            self._use(prior.fused(link))
        return True

    def _close_loop(self, link: Tie) -> None:
        if self.extend and self.tie and not self.tie.is_guessed and self.tie.node != link.node:
            motion = self.tie.motion.then(link.motion.reversed())
            self.counts["loops"] += self.graph.close_loop(self.tie.node, link.node, motion)

    def _vote(self, link: Tie, is_partial: bool, depth: float) -> None:
        """A link to part of a view can only confirm what a whole one has shown."""
        same = (each for each in self._hypotheses if link.is_close(each.tie, self.graph, depth))
        if (hypothesis := next(same, None)) is None:
            if is_partial:
                return
            self._hypotheses.append(hypothesis := Hypothesis(link, self.graph))
            offset = hypothesis.offset(self.tie) if self.tie else 0.0
            hypothesis.is_suspect = any(hypothesis.offset(each) < offset for each in self._look_alikes)
        hypothesis.add(link)
        self._check(hypothesis, depth)

    def _check(self, hypothesis: Hypothesis, depth: float) -> None:
        if self.tie and not hypothesis.is_refused and not hypothesis.is_allowed_by(self.tie, depth):
            hypothesis.is_refused = True
            self.counts["refused"] += 1

    def _follow(self, hint: Tie) -> None:
        """Of the belief and the confirmed hypotheses, take the nearest that the hint allows."""
        hinted = hint.motion._replace(transform=hint.pose(self.graph))
        ties = [
            tie for tie in (self.tie, *(each.tie for each in self._hypotheses if each.is_confirmed)) if tie
        ]
        best = min(
            ties, key=lambda tie: distance_of(inverse(hinted.transform) @ tie.pose(self.graph)), default=None
        )
        # By position alone: a hint from a 2D tool says little else.
        if best is None or hinted.chi_square(UncertainPose(best.pose(self.graph)), slice(3)) >= GATE:
            return
        self._hint = None
        if best is not self.tie:
            self._give_up()
            self._accept(next(each for each in self._hypotheses if each.tie is best))

    def _give_up(self) -> None:
        """With the belief goes the reason for any refusal."""
        self.tie, self._misses = None, 0
        for each in self._hypotheses:
            each.is_refused = False

    def _decide(self, depth: float) -> None:
        confirmed = [each for each in self._hypotheses if each.is_confirmed]
        is_disproved = self._misses >= MISSES and bool(confirmed)
        if is_disproved and all(each.is_refused for each in confirmed):
            self._give_up()
        self.is_ambiguous = False
        for each in sorted(confirmed, key=lambda each: looseness(each.tie.motion), reverse=True):
            self._check(each, depth)
            if each.is_refused or not (
                is_disproved or self.tie is None or self._is_same(each, self.tie, depth)
            ):
                continue
            if self._has_rival(each, depth):
                self.is_ambiguous = True
            else:
                self._accept(each)
                is_disproved = False

    def _is_same(self, hypothesis: Hypothesis, other: Tie, depth: float) -> bool:
        """Whether only errors lie between it and another belief. After a loss, those may be any."""
        if not hypothesis.is_allowed_by(other, depth):
            return False
        is_guessed = other.seen_from(hypothesis.tie.node, self.graph).is_guessed
        return (is_guessed and not hypothesis.is_suspect) or hypothesis.is_no_twin_of(other, depth)

    def _has_rival(self, hypothesis: Hypothesis, depth: float) -> bool:
        belief = self.tie
        return any(
            not (belief and other.offset(belief) > DECISIVE * hypothesis.offset(belief))
            and not self._is_same(hypothesis, other.tie, depth)
            for other in self._hypotheses
            if other is not hypothesis and not other.is_refused
        )

    def _accept(self, hypothesis: Hypothesis) -> None:
        link = hypothesis.tie
        prior = self.tie and self.tie.seen_from(link.node, self.graph)
        self.counts["relocalised"] += prior is None or prior.is_guessed
        self._close_loop(link)
        self._use(prior.fused(link) if prior and prior.allows(link) else link)
        self._misses, self._look_alikes = 0, []
        self._hypotheses.remove(hypothesis)
