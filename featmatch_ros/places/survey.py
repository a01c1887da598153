"""`Survey`: one map in use. It takes views, locates them, and keeps those that show something new."""

import logging
from collections import deque
from dataclasses import dataclass
from itertools import islice

import numpy as np

from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.graph import ORIGIN
from featmatch_ros.places.history import History
from featmatch_ros.places.locator import Locator
from featmatch_ros.places.map import Entry, Map
from featmatch_ros.places.status import MapStatus, Revisit
from featmatch_ros.places.store import Name
from featmatch_ros.places.tie import Tie
from featmatch_ros.places.view import LocatedView, Pairing, View
from featmatch_ros.sensors.clock import SECOND

log = logging.getLogger(__name__)

NOVEL = 0.75  # steps from the nearest place that it shows, beyond which a view becomes a place
REVISIT_SHORTLIST = 3
YOUNG = 50  # the newest places, whose depths follow the odometry's measurement of the stereo pair
STEREO_STEP = 2e-4  # radians by which that must change: a tenth of a pixel


@dataclass
class _Young:
    name: Name
    pairing: Pairing
    waypoint: Waypoint  # whose stereo rotation its depths have


class Survey:
    """For one thread at a time, but any may read `anchor` and `status`."""

    def __init__(self, surveyed: Map, history: History) -> None:
        self.map = surveyed
        self.locator = Locator(surveyed.graph)
        self.anchor: Tie | None = None  # the present belief, as a motion from the map's own frame
        self.status = MapStatus.SEARCHING
        self.changes = 0  # of what a file would hold
        self.recent: set[Name] = set()  # places that may be too new to be revisited
        self._history = history
        self._was_full = False
        self._young: deque[_Young] = deque(maxlen=YOUNG)

    def look(self, view: LocatedView) -> None:
        """Locate a view, and extend the map by it if that is allowed and it shows something new."""
        locator, graph = self.locator, self.map.graph
        changes = graph.changes
        self._correct_depths(view)
        locator.look(view)
        if tie := locator.best_guess:
            self._history.add_tie(tie)
        is_settled = not locator.is_undecided and (locator.tie is not None or not len(graph))
        if locator.extend and is_settled and locator.novelty > NOVEL:
            self._extend(view)
        self.changes += graph.changes != changes
        self.publish()

    def _extend(self, view: LocatedView) -> None:
        locator, shot = self.locator, view.shot
        if self.map.is_full and not self._make_room(locator.novelty):
            return
        points = view.points  # first, so that a failure of the networks leaves no node without its place
        entry = Entry(shot.tracks.stamp_ns, shot.head, points, locator.add_place(view.waypoint, view.depth))
        name = self.map.add(entry.stamp_ns, view.features, entry)
        self.recent.add(name)
        if view.pairing:
            self._young.append(_Young(name, view.pairing, view.waypoint))
        assert locator.tie is not None
        self._history.add_tie(locator.tie)

    def _correct_depths(self, view: LocatedView) -> None:
        """A run's first places, such as its dock, are made before the pair has been measured."""
        now = view.waypoint
        for young in self._young:
            entry, then = self.map.entries[young.name], young.waypoint
            change = np.abs(now.stereo_rotation - then.stereo_rotation).max()
            if entry.points and (entry.head, then.run) == (view.shot.head, now.run) and change > STEREO_STEP:
                points = young.pairing.applied(entry.points, now.stereo_rotation)
                self.map.entries[young.name], young.waypoint = entry._replace(points=points), now

    def keep(self, view: View) -> None:
        """Make a keyframe a place without a pose. It replaces its own, when a recording is played again."""
        if not self.locator.extend:
            return
        entry = Entry(view.shot.tracks.stamp_ns, view.shot.head, view.flat_points)
        for name in range(entry.stamp_ns, entry.stamp_ns + entry.head + 1):  # each head may have moved it on
            old = self.map.entries.get(name)
            if old and (old.stamp_ns, old.head, old.node) == (entry.stamp_ns, entry.head, None):
                self.map.remove(name)
                self.recent.discard(name)
        if not self.map.is_full or self._make_room(0.0):
            self.recent.add(self.map.add(entry.stamp_ns, view.features, entry))
            self.changes += 1

    def _make_room(self, novelty: float) -> bool:
        """Remove a place without a pose, or else one that leaves less of a gap than the new one fills."""
        if not self._was_full:
            self._was_full = True
            log.warning(
                "the map is full at %d places, so it thins out where they are most redundant. Named ones "
                "stay. A larger max_places keeps more",
                self.map.places.capacity,
            )
        if (name := self.map.most_redundant_keyframe()) is None:
            node, gap = self.map.most_redundant_node(self.locator.nodes_in_use) or (ORIGIN, np.inf)
            if gap >= 2 * novelty:
                return False
            self._history.hand_over(node, *self.map.graph.remove(node))
            name = self.map.names[node]
        self.map.remove(name)
        self.recent.discard(name)
        self._young = deque((each for each in self._young if each.name != name), YOUNG)
        self.locator.counts["thinned"] += 1
        return True

    def revisit(self, view: View, age: float) -> Revisit | None:
        """The best place that a view shows, among those that are `age` seconds old or from before a reset."""
        now, entries = view.shot.tracks.stamp_ns, self.map.entries
        self.recent = {name for name in self.recent if 0 <= now - entries[name].stamp_ns < age * SECOND}
        old = (name for name in view.ranked() if name not in self.recent)
        shown = [view.found[name] for name in islice(old, REVISIT_SHORTLIST) if view.shows(name)]
        if not shown:
            return None
        place = max(shown, key=lambda each: len(each.matches))
        return Revisit(view.shot.head, now, place, entries[place.name].stamp_ns, view.pose_at(place.name))

    def publish(self) -> None:
        """Bring `anchor` and `status` up to date."""
        tie, graph = self.locator.tie, self.map.graph
        if tie:
            tie = tie.seen_from(ORIGIN, graph)
            tie = tie._replace(motion=UncertainPose(graph.pose(ORIGIN)).then(tie.motion))
        status = MapStatus.LOCATED
        if tie is None or tie.is_guessed:
            status = MapStatus.GUESSED if tie else MapStatus.SEARCHING
            status = MapStatus.LOOK_ALIKE if self.locator.is_ambiguous else status
        if status is not self.status and len(graph) > 1:
            log.info("%s", status.value or "a place was recognised, so the pose in the map is known")
        self.anchor, self.status = tie, status
