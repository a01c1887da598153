"""`History`: a run's frames and where they were tied to the map, from which its corrected path is made."""

from collections import defaultdict, deque
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.waypoint import Waypoint
from featmatch_ros.places.batches import inverses, motions_of, transforms_of
from featmatch_ros.places.graph import PoseGraph
from featmatch_ros.places.tie import Tie


class Trajectory(NamedTuple):
    """The rig's first camera in the map."""

    stamps_ns: np.ndarray  # [N]
    transforms: np.ndarray  # [N, 4, 4]


class _Frame(NamedTuple):
    segment: tuple[int, int]  # after its run
    stamp_ns: int
    travel: np.ndarray  # [4, 4]


@dataclass
class _Knot:
    segment: tuple[int, int]
    stamp_ns: int
    node: int
    place_from_travel: np.ndarray  # [4, 4]
    is_guessed: bool


class History:
    """Keeps the last `length` frames, or all. One thread may add frames while another does the rest."""

    def __init__(self, length: int | None) -> None:
        self._frames: deque[_Frame] = deque(maxlen=length)
        self._knots: deque[_Knot] = deque(maxlen=length)

    def add_frame(self, waypoint: Waypoint) -> None:
        """Of several heads' waypoints of one moment, the first counts."""
        frame = _Frame((waypoint.run, waypoint.segment), waypoint.stamp_ns, waypoint.travel.transform)
        last = self._frames[-1] if self._frames else None
        if last is None or last.segment != frame.segment or last.stamp_ns < frame.stamp_ns:
            self._frames.append(frame)

    def add_tie(self, tie: Tie) -> None:
        """A tie that only the odometry has carried on from the last one adds nothing."""
        waypoint = tie.waypoint
        place_from_travel = tie.motion.transform @ inverse(waypoint.travel.transform)
        segment = waypoint.run, waypoint.segment
        last = self._knots[-1] if self._knots else None
        last = last if last and (last.segment, last.node) == (segment, tie.node) else None
        if last and np.allclose(last.place_from_travel, place_from_travel, rtol=0, atol=1e-9):
            return
        self._knots.append(_Knot(segment, waypoint.stamp_ns, tie.node, place_from_travel, tie.is_guessed))

    def hand_over(self, node: int, heir: int, heir_from_node: np.ndarray) -> None:
        """A node has been removed."""
        for knot in self._knots:
            if knot.node == node:
                knot.node, knot.place_from_travel = heir, heir_from_node @ knot.place_from_travel

    def untie(self) -> None:
        """The map has been replaced."""
        self._knots.clear()

    def trajectory(self, graph: PoseGraph) -> Trajectory:
        """Each frame, as the graph now has it. A run that was never located is left out."""
        by_segment = defaultdict(list)
        for knot in self._knots:
            by_segment[knot.segment].append(knot)
        stamps, transforms = [np.zeros(0, np.int64)], [np.zeros((0, 4, 4))]
        for segment, group in groupby(self._frames.copy(), lambda frame: frame.segment):
            if knots := _knots_for(segment, by_segment):
                frames = list(group)
                stamps.append(np.array([frame.stamp_ns for frame in frames]))
                transforms.append(_bent(stamps[-1], np.array([each.travel for each in frames]), knots, graph))
        return Trajectory(np.concatenate(stamps), np.concatenate(transforms))


def _knots_for(segment: tuple[int, int], knots: dict[tuple[int, int], list[_Knot]]) -> list[_Knot]:
    """A segment's measured knots, else its guessed ones, else the nearest one of its run."""
    if own := knots.get(segment):
        return sorted([knot for knot in own if not knot.is_guessed] or own, key=lambda knot: knot.stamp_ns)
    others = [other for other in knots if other[0] == segment[0]]
    if not others:
        return []
    nearest = min(others, key=lambda other: abs(other[1] - segment[1]))
    return [knots[nearest][-1 if nearest < segment else 0]]


def _bent(stamps: np.ndarray, travel: np.ndarray, knots: list[_Knot], graph: PoseGraph) -> np.ndarray:
    """A segment's travel [N, 4, 4] in the map. Two knots' difference is spread over the way between."""
    corrections = np.array([graph.pose(knot.node) @ knot.place_from_travel for knot in knots])
    steps = np.linalg.norm(np.diff(travel[:, :3], axis=0), axis=(1, 2)) + 1e-9  # turning counts too
    way = np.concatenate([[0.0], steps.cumsum()])
    knot_frames = np.searchsorted(stamps, [knot.stamp_ns for knot in knots]).clip(max=len(stamps) - 1)
    following = np.searchsorted(knot_frames, np.arange(len(stamps)), "right")
    before, after = (following - 1).clip(0), following.clip(max=len(knots) - 1)
    start, end = way[knot_frames[before]], way[knot_frames[after]]
    shares = ((way - start) / (end - start).clip(1e-12)).clip(0, 1)
    early, late = corrections[before] @ travel, corrections[after] @ travel
    return np.asarray(early @ transforms_of(shares[:, None] * motions_of(inverses(early) @ late)))
