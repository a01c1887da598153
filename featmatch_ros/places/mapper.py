"""`Mapper`: gives a `FrontEnd` a map, and the rig's pose in it."""

from collections import Counter, defaultdict, deque
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from featmatch_ros.archive import FilePath
from featmatch_ros.errors import InputError
from featmatch_ros.geometry.se3 import checked_covariance, checked_rigid, inverse
from featmatch_ros.matcher import Matcher
from featmatch_ros.matching.networks import NetworkUser
from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.graph import FLOOR
from featmatch_ros.places.history import History, Trajectory
from featmatch_ros.places.map import Map, Outline, Spot
from featmatch_ros.places.map_file import file_version, read_map, write_map
from featmatch_ros.places.schedule import Schedule
from featmatch_ros.places.status import MapPose, MapStatus, Revisit
from featmatch_ros.places.store import MAX_NAME_LENGTH
from featmatch_ros.places.survey import Survey
from featmatch_ros.places.tie import are_related
from featmatch_ros.places.view import LocatedView, Partner, Shot, View
from featmatch_ros.places.worker import Worker

HINT_SIGMA = 0.5  # metres that no hint is better than


class Mapper:
    """Keeps at most `capacity` places, for all heads of a rig. It uses the networks of `share`.

    If `live`, it works on a thread of its own, and skips the frames that come meanwhile. Otherwise it works
    inside `FrontEnd.collect`, and the same frames give the same map. Unless `extend`, it only uses the map
    that it has. `history` is how many frames `trajectory` covers; None for all.

    The methods that take frames are the front end's. Any thread may call the others.
    """

    def __init__(
        self,
        share: NetworkUser,
        capacity: int = 2000,
        *,
        live: bool = False,
        extend: bool = True,
        history: int | None = 100_000,
    ) -> None:
        # A start without a map saves SciPy's time and memory. With one, no frame is to wait for them.
        import scipy.sparse.csgraph
        import scipy.spatial  # noqa: F401

        self.extend = extend
        self.revisit_age: float | None = None  # seconds after which a place counts; None for no revisits
        self.version = 0  # rises whenever `outline` changes
        self._capacity = capacity
        # Users of shared engines take turns. On a CPU one turn lasts as long as a frame.
        is_apart = live and share.backend == "cpu"
        own: dict[str, Any] = asdict(share.settings) | {"model": share.model, "backend": "cpu", "mask": ""}
        self._matcher = Matcher(**own) if is_apart else Matcher(share=share, mask="")
        self._worker = Worker(live)
        self._history = History(history)
        self._revisits: deque[Revisit] = deque()
        self._waypoint: Waypoint | None = None  # the newest
        self._hint: UncertainPose | None = None
        self._was_reset = False
        try:
            self._use(self._new_map(), None)
        except InputError:
            self.close()
            raise

    def _new_map(self) -> Map:
        return Map(self._matcher, self._capacity, self._worker.pause)

    def _use(self, new: Map, own_file: tuple[int, ...] | None) -> None:
        self._history.untie()
        self._survey = Survey(new, self._history)
        self._schedules = defaultdict[int, Schedule](Schedule)
        self._partners: dict[int, Partner] = {}
        self._own_files = {own_file}  # as they were when it loaded or wrote them
        self._saved_changes = 0
        self.version += 1

    def __len__(self) -> int:
        return len(self._survey.map.places)

    @property
    def status(self) -> MapStatus:
        """As of the last frame that it has looked at."""
        return self._survey.status

    @property
    def counts(self) -> Counter[str]:
        """The `loops` closed, the times `relocalised`, the look-alikes `refused` and the places `thinned`."""
        return self._survey.locator.counts.copy()

    @property
    def has_changed(self) -> bool:
        """Whether there is anything new to save."""
        return self._survey.changes != self._saved_changes

    @property
    def world_from_map(self) -> np.ndarray | None:
        """A transform [4, 4] that is only kept with the map, such as that into a level frame."""
        return self._survey.map.world_from_map

    @world_from_map.setter
    def world_from_map(self, transform: np.ndarray) -> None:
        self._survey.map.world_from_map = checked_rigid(transform, "world_from_map")

    def set_frame_in_hand(self, is_in_hand: bool) -> None:
        """While one is, live work stands back."""
        self._worker.set_frame_in_hand(is_in_hand)

    def add_frame(self, shot: Shot, waypoint: Waypoint) -> None:
        """Take a head's part of a frame that has a pose."""
        self._waypoint = waypoint
        self._history.add_frame(waypoint)
        survey, schedule = self._survey, self._schedules[shot.head]
        is_seen = waypoint.is_tracking and waypoint.stamp_ns == shot.tracks.stamp_ns and len(shot.tracks)
        if not is_seen or not self._worker.is_free(shot.head):
            return
        is_urgent = survey.locator.is_undecided or self._hint is not None
        if is_urgent or schedule.is_due(waypoint, is_searching=survey.anchor is None):
            schedule.take(waypoint, shot.tracks)
            self._worker.start(shot.head, partial(self._look, shot.copied(), waypoint, schedule))

    def add_keyframe(self, shot: Shot) -> None:
        """Take a frame of a head that has no odometry. The tracker's keyframes serve for revisits."""
        if shot.tracks.is_keyframe and self._worker.is_free(shot.head):
            self._worker.start(shot.head, partial(self._keep, shot.copied()))

    def _look(self, shot: Shot, waypoint: Waypoint, schedule: Schedule) -> None:
        survey, partner = self._survey, self._partners.get(shot.head)
        view = LocatedView(
            shot, self._matcher, survey.map, self._worker.pause, waypoint, schedule.depth, partner
        )
        hint, self._hint = self._hint, None
        if hint and len(survey.map.graph):
            survey.locator.hint(hint, waypoint)
        self._prepare(view)
        changes = survey.changes
        survey.look(view)
        self.version += survey.changes != changes
        if not shot.tracks.has_depth.any() and view.points and view.is_apart_from_partner:
            self._partners[shot.head] = Partner(view.features, waypoint)
            schedule.measure(view.points.depths)

    def _keep(self, shot: Shot) -> None:
        view = View(shot, self._matcher, self._survey.map, self._worker.pause)
        self._prepare(view)
        self._survey.keep(view)

    def _prepare(self, view: View) -> None:
        """Pass on what has been set meanwhile, and look for a revisit before the view can become a place."""
        survey, age = self._survey, self.revisit_age
        survey.locator.extend = self.extend
        if self._was_reset:
            self._was_reset, survey.recent = False, set()
        if age is not None and (revisit := survey.revisit(view, age)):
            self._revisits.append(revisit)

    def take_revisits(self) -> tuple[Revisit, ...]:
        """Those that were found since the last call."""
        return tuple(self._revisits.popleft() for _ in range(len(self._revisits)))

    def reset(self) -> None:
        """The stream has broken, so even the newest place is worth a revisit."""
        self._was_reset = True

    def pose_at(self, waypoint: Waypoint | None) -> MapPose | None:
        """The odometry's pose in the map, if the rig is located. It never waits."""
        anchor = self._survey.anchor
        if waypoint is None or anchor is None or not are_related(anchor.waypoint, waypoint):
            return None
        _, motion, _, is_guessed = anchor.carried(waypoint)
        transform, covariance = motion.transform, motion.total_covariance + FLOOR
        map_from_odom = transform.dot(inverse(waypoint.transform))
        return MapPose(
            waypoint.stamp_ns, transform, covariance * waypoint.covariance_scale, map_from_odom, is_guessed
        )

    def hint(self, transform: np.ndarray, covariance: np.ndarray | None = None) -> None:
        """Say about where the rig is in the map, as for `Odometry.set_pose`.

        That chooses among spots which the view fits. It locates nothing by itself.
        """
        spread = np.zeros((6, 6)) if covariance is None else checked_covariance(covariance)
        self._hint = UncertainPose(checked_rigid(transform, "the hint"), spread + HINT_SIGMA**2 * np.eye(6))

    def name(self, name: str, body_from_spot: np.ndarray | None = None) -> None:
        """Give the spot where the rig is a name, or move that name here. Its place is never thinned out.

        The spot is the first camera's, or that of another part of the rig, given from that camera [4, 4].
        """
        offset = np.eye(4) if body_from_spot is None else checked_rigid(body_from_spot, "body_from_spot")
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
            raise InputError(f"a spot's name is text of 1 to {MAX_NAME_LENGTH} characters, not {name!r:.80}")
        with self._worker.lock:
            survey, tie, waypoint = self._survey, self._survey.locator.tie, self._waypoint
            here = tie.carried(waypoint) if tie and waypoint and are_related(tie.waypoint, waypoint) else None
            if here is None or here.is_guessed:
                raise InputError(f"'{name}' cannot be named, for it is not known where the rig is in the map")
            survey.map.spots[name] = Spot(here.node, here.motion.transform @ offset)
            survey.changes += 1
            self.version += 1

    def outline(self) -> Outline:
        """The places, their loops and the named spots."""
        with self._worker.lock:
            return self._survey.map.outline()

    def trajectory(self) -> Trajectory:
        """The frames that had a pose, in the map as it now is. Those of a run that was never located lack."""
        with self._worker.lock:
            return self._history.trajectory(self._survey.map.graph)

    def settle(self) -> None:
        """Wait for the frames in hand, and fit the poses to every loop, however small."""
        self._worker.wait()
        with self._worker.lock:
            if self._survey.map.graph.fit():
                self._survey.publish()
                self.version += 1

    def load(self, path: FilePath, *more: FilePath) -> None:
        """Replace the map by a file's. One that is damaged, foreign or too large changes nothing.

        `more` are files of places without poses, for the further heads.
        """
        with self._worker.lock:
            version = file_version(path)
            self._use(read_map([path, *more], self._new_map()), version)

    def save(self, path: FilePath) -> None:
        """Write the map, whole or not at all. A file that holds what it has never seen is not replaced."""
        self.settle()
        with self._worker.lock:
            if file_version(path) not in {None, *self._own_files}:
                raise InputError(
                    f"{path} was not loaded, or has changed since, so it is not replaced. "
                    "Load it, or choose another name"
                )
            write_map(path, self._survey.map)
            self._own_files.add(file_version(path))
            self._saved_changes = self._survey.changes

    def clear(self) -> None:
        """Begin a new map, in the odometry's frame. It replaces no file of the old one."""
        with self._worker.lock:
            self._use(self._new_map(), None)

    def close(self) -> None:
        """Stop its thread, and free what it holds on the engines. Nothing is saved."""
        self._worker.close()
        self._matcher.close()
