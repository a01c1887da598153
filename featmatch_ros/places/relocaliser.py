"""`Relocaliser`: keeps a tracker's keyframes as places, and after a loss measures the camera from them."""

import math

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.matcher import Matcher
from featmatch_ros.matching.features import Features
from featmatch_ros.odometry.anchors import Fix
from featmatch_ros.places.relative_pose import Depths, RelativePose, relative_pose, stereo_depths
from featmatch_ros.places.store import Name, Place, Places
from featmatch_ros.sensors.depth import sample_depth
from featmatch_ros.sensors.image_like import ImageLike
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Tracks

SHORTLIST = 5  # more than a place's neighbours, so that a second spot which looks alike shows up too
FIRST_FRAMES = 4  # after a loss, that are all looked up
RETRY_FRAMES = 10  # then keyframes are, and every so many, since a camera that stands has no keyframes
MIN_COVERAGE = 0.6  # of the view that the two images should share; a poster in two places covers less


class Relocaliser:
    """Gives `Odometry` its fixes. It shares the tracker's engines. For one thread at a time.

    tracks = tracker.update(left, stamp, right=right, descriptors=True)
    fixes = relocaliser.update(tracks, right=right, since=odometry.wants_places_since)
    pose = odometry.update(tracks, fixes=fixes)
    """

    def __init__(self, tracker: Tracker, capacity: int = 2000) -> None:
        self._tracker = tracker
        self._matcher = Matcher(share=tracker, mask="")
        self._places = Places(self._matcher, capacity)
        self._stamps: dict[Name, int] = {}  # of the places that it has added itself, oldest first
        self._stamp = 0
        self._lost_at = 0  # places from then on are no help
        self._frames = 0  # with depths, since then

    @property
    def places(self) -> Places:
        """Its store. The places of one that is assigned give no fixes: the odometry has no poses of them."""
        return self._places

    @places.setter
    def places(self, places: Places) -> None:
        self._places = places
        self._stamps = {}

    @property
    def matcher(self) -> Matcher:
        """The one that `Places.load` needs."""
        return self._matcher

    def update(
        self,
        tracks: Tracks,
        right: ImageLike | None = None,
        depth: np.ndarray | None = None,
        since: int | None = None,
    ) -> list[Fix]:
        """Take each frame, with the images that the tracker had.

        It looks for the places from the stamp `since` up to the last loss, and without one for none.
        A keyframe is stored under its stamp in nanoseconds.
        """
        if tracks.matches is None or tracks.matches.features1.descriptors is None:
            raise InputError("the tracks have no descriptors: call the tracker with descriptors=True")
        features = tracks.matches.features1
        if tracks.stamp_ns <= self._stamp:
            self._stamps = {}
        self._stamp = tracks.stamp_ns
        if since is None or np.count_nonzero(tracks.ages) < MIN_POINTS:
            self._lost_at = tracks.stamp_ns
            self._frames = 0
        fixes = []
        if since is not None and np.count_nonzero(tracks.has_depth) >= MIN_POINTS:
            if tracks.is_keyframe or self._frames < FIRST_FRAMES or self._frames % RETRY_FRAMES == 0:
                fixes = self._fixes(features, right, depth, since)
            self._frames += 1
        if tracks.is_keyframe:
            self._add(tracks.stamp_ns, features)
        return fixes

    def _add(self, name: Name, features: Features) -> None:
        self._places.add(name, features)
        self._stamps[name] = self._stamp
        if len(self._stamps) > self._places.capacity:
            del self._stamps[next(iter(self._stamps))]

    def _fixes(
        self, features: Features, right: ImageLike | None, depth: np.ndarray | None, since: int
    ) -> list[Fix]:
        def is_no_help(name: Name) -> bool:
            return not since <= self._stamps.get(name, math.inf) < self._lost_at

        found = self._places.find(features, SHORTLIST, is_no_help)
        return [
            Fix(self._stamp, self._stamps[place.name], pose.place_from_current, pose.covariance, place.name)
            for place, pose in zip(found, self.poses(found, features, right, depth), strict=True)
            if pose and pose.coverage >= MIN_COVERAGE
        ]

    def poses(
        self, found: list[Place], features: Features, right: ImageLike | None, depth: np.ndarray | None
    ) -> list[RelativePose | None]:
        """The camera's pose at each place that was found for these features of the tracker's last frame."""
        camera = self._tracker.camera
        depths = self._depths(features, right, depth) if found else None
        if camera is None or depths is None:
            return [None] * len(found)
        return [relative_pose(place.matches, depths, camera) for place in found]

    def _depths(self, features: Features, right: ImageLike | None, depth: np.ndarray | None) -> Depths | None:
        camera = self._tracker.camera
        right_camera = self._tracker.right_camera
        if depth is not None:
            return Depths(sample_depth(depth, features.keypoints))
        if right is not None and camera and right_camera and not self._tracker.stereo_fault:
            return stereo_depths(self._matcher.match(features, right), camera, right_camera)
        return None

    def close(self) -> None:
        """Free what it holds on the engines. They stay the tracker's."""
        self._matcher.close()
