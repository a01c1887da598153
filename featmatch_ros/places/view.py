"""`View`: one head's images of one frame, as the map looks at them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.se3 import inverse, rigid
from featmatch_ros.matcher import Matcher
from featmatch_ros.matching.features import Features
from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.map import Map
from featmatch_ros.places.relative_pose import Points, RelativePose, relative_pose, triangulated
from featmatch_ros.places.search import Sighting
from featmatch_ros.places.spacing import steps_of
from featmatch_ros.places.store import Name, Place
from featmatch_ros.runtime.pipeline import host_grey
from featmatch_ros.sensors.depth import sample_depth
from featmatch_ros.tracking.inputs import Images
from featmatch_ros.tracking.tracks import Tracks


class Shot(NamedTuple):
    """What one head has of a frame."""

    head: int
    images: Images
    tracks: Tracks
    camera: Camera | None
    right_camera: Camera | None

    def copied(self) -> "Shot":
        """With grey images of its own, which outlast the frame, and no right one that cannot be used."""
        images, tracks = self.images, self.tracks
        right = None if tracks.stereo_fault or tracks.left_from_right is None else images.right
        images = images._replace(
            left=host_grey(images.left).copy(),
            right=None if right is None else host_grey(right).copy(),
            depth=None if images.depth is None else images.depth.copy(),
            mask=None if images.mask is None else images.mask.copy(),
        )
        return self._replace(images=images)


class Partner(NamedTuple):
    """An earlier view of the same head, from which one camera alone has its depths."""

    features: Features
    waypoint: Waypoint


class Pairing(NamedTuple):
    """A view's matches in its right image, from which its depths can be worked out anew."""

    indices: np.ndarray  # [M], of the left keypoints
    seen: np.ndarray  # [M, 2], normalised, in the right camera
    left_from_right: np.ndarray  # [4, 4], as calibrated

    def applied(self, points: Points, stereo_rotation: np.ndarray) -> Points:
        """With depths, if the right camera is turned by so much [3] from its calibration."""
        corrected = self.left_from_right @ rigid(stereo_rotation, np.zeros(3))
        return triangulated(points, self.indices, self.seen, inverse(corrected))


class View:
    """Each result is worked out when it is first needed. `pause` is called before each long step."""

    def __init__(self, shot: Shot, matcher: Matcher, within: Map, pause: Callable[[], None]) -> None:
        self.shot = shot
        self.found: dict[Name, Place] = {}  # the places that it has been seen to show
        self.pairing: Pairing | None = None  # once `points` has needed it
        self._stereo_rotation = np.zeros(3)
        self._matcher = matcher
        self._map = within
        self._pause = pause

    def _is_unmasked(self, features: Features) -> np.ndarray:
        mask = self.shot.images.mask
        if mask is None:
            return np.ones(len(features), bool)
        columns, rows = np.rint(features.keypoints).astype(int).clip(0, np.subtract(mask.shape[::-1], 1)).T
        return np.asarray(mask[rows, columns] > 0)

    @cached_property
    def features(self) -> Features:
        """Those of the left image."""
        self._pause()
        features = self._matcher.extract(host_grey(self.shot.images.left))
        assert features.descriptors is not None
        kept = self._is_unmasked(features)
        arrays = {name: getattr(features, name)[kept] for name in ("keypoints", "scores", "descriptors")}
        return replace(features, **arrays)

    @cached_property
    def flat_points(self) -> Points | None:
        """Without depths; None without a calibration."""
        return Points.of(self.features, self.shot.camera) if self.shot.camera else None

    @cached_property
    def points(self) -> Points | None:
        """With the depths that there are."""
        points, depth = self.flat_points, self.shot.images.depth
        if points and depth is not None:
            return points._replace(depths=sample_depth(depth, self.features.keypoints))
        return points and self._triangulated(points)

    def _triangulated(self, points: Points) -> Points:
        images, left_from_right = self.shot.images, self.shot.tracks.left_from_right
        if images.right is None or left_from_right is None or self.shot.right_camera is None:
            return points
        self._pause()
        # Both go in as images, for only then are the matches refined. The left one's keypoints are the same.
        pair = self._matcher.match(host_grey(images.left), host_grey(images.right))
        indices = {tuple(keypoint): index for index, keypoint in enumerate(self.features.keypoints.tolist())}
        own = np.array([indices.get(tuple(point), -1) for point in pair.points0.tolist()], int)
        seen = self.shot.right_camera.undistort(pair.points1[own >= 0])
        self.pairing = Pairing(own[own >= 0], seen, left_from_right)
        return self.pairing.applied(points, self._stereo_rotation)

    def ranked(self) -> Iterator[Name]:
        """All places, by how much they look like it."""
        descriptors = self.features.descriptors
        assert descriptors is not None
        self._pause()
        return self._map.places.ranked(descriptors)

    def shows(self, name: Name) -> bool:
        """Whether it matches a place."""
        features = self.features
        self._pause()
        if name not in self.found and (place := self._map.places.match(name, features)):
            self.found[name] = place
        return name in self.found

    def pose_at(self, name: Name) -> RelativePose | None:
        """Its camera's pose from a place that it shows. One without points is taken to be of this camera."""
        camera, stored = self.shot.camera, self._map.entries[name].points
        features = self._map.places.features(name)
        if (
            camera
            and not stored
            and (features.width, features.height) == (self.features.width, self.features.height)
        ):
            stored = Points.of(features, camera)
        own = stored and (self.flat_points if stored.has_depths else self.points)
        self._pause()
        return relative_pose(self.found[name].matches.matches, stored, own) if stored and own else None


class LocatedView(View):
    """One that the odometry has a pose for: the `Query` of a `Locator`."""

    def __init__(
        self,
        shot: Shot,
        matcher: Matcher,
        within: Map,
        pause: Callable[[], None],
        waypoint: Waypoint,
        depth: float,
        partner: Partner | None,
    ) -> None:
        super().__init__(shot, matcher, within, pause)
        self.waypoint = waypoint
        self.depth = depth
        self._partner = partner
        self._stereo_rotation = waypoint.stereo_rotation

    def _from_partner(self) -> np.ndarray | None:
        """The camera's motion [4, 4] since the partner, if that was measured."""
        now, then = self.waypoint, self._partner and self._partner.waypoint
        if then is None or not then.leads_to(now):
            return None
        before, after = (each.travel.transform @ each.body_from_camera for each in (then, now))
        return np.asarray(inverse(before) @ after)

    @property
    def is_apart_from_partner(self) -> bool:
        """Whether it is time for it to be the partner of later views."""
        motion = self._from_partner()
        return motion is None or steps_of(motion, self.depth) >= 1

    def _triangulated(self, points: Points) -> Points:
        """By the right image, or else by the way from the partner."""
        partner, motion, camera = self._partner, self._from_partner(), self.shot.camera
        points = super()._triangulated(points)
        if points.has_depths or partner is None or motion is None or camera is None:
            return points
        self._pause()
        pair = self._matcher.match(self.features, partner.features)
        found = triangulated(points, pair.matches[:, 0], camera.undistort(pair.points1), motion)
        return found if found.has_depths else points

    def similar(self) -> Iterator[int]:
        """The nodes, by how much their places look like it."""
        return (node for name in self.ranked() if (node := self._map.entries[name].node) is not None)

    def measure(self, node: int) -> Sighting | None:
        """None unless it matches that place, and the matches agree on a pose."""
        name = self._map.names[node]
        pose = self.pose_at(name) if self.shows(name) else None
        return pose and Sighting(UncertainPose(pose.place_from_current, pose.covariance), pose.coverage)
