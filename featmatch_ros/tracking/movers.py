"""Remembers where objects move through the scene, so that they get no new tracks for a while."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.consensus import follows_depth
from featmatch_ros.tracking.config import MoverTuning, TrackerConfig
from featmatch_ros.tracking.cpu.voters import moving_background
from featmatch_ros.tracking.spacing import inside, nearest
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame, TrackState


class Movers(NamedTuple):
    """Points of moving objects, a row each."""

    points: np.ndarray
    velocities: np.ndarray
    ages: np.ndarray

    def carried_into(self, frame: TrackedFrame, interval: float, tuning: MoverTuning) -> "Movers":
        """Those that are still remembered and in view, after `interval` seconds at their last velocity."""
        if not len(self.points):
            return self
        points = self.points + self.velocities * interval
        ages = self.ages + 1
        kept = inside(points, frame.view.size) & (ages < tuning.memory)
        return Movers(points[kept], self.velocities[kept], ages[kept])

    def led_by(
        self, tracks: TrackState, frame: TrackedFrame, interval: float, tuning: MoverTuning
    ) -> "Movers":
        """Those near the frame's moving `tracks` have moved as the nearest has, and are remembered anew.

        They are then forgotten by turns. So the first new tracks show whether the object is still there,
        while most of it is still known.
        """
        if not len(self.points):
            return self
        leaders, reach = nearest(self.points, tracks.points), tuning.reach * np.hypot(*frame.view.size)
        is_led = np.hypot(*(tracks.points[leaders] - self.points).T) < reach
        change = (tracks.velocities[leaders] - self.velocities) * is_led[:, None]
        ages = np.where(is_led, np.minimum(self.ages, np.arange(len(is_led)) % tuning.turns), self.ages)
        return Movers(self.points + change * interval, self.velocities + change, ages)

    def joined(self, tracks: TrackState) -> "Movers":
        """These, and then the points of the tracks."""
        return Movers(
            np.vstack([self.points, tracks.points]),
            np.vstack([self.velocities, tracks.velocities]),
            np.concatenate([self.ages, np.zeros(tracks.size, int)]),
        )


NO_MOVERS = Movers(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0, int))


def have_crept(
    earlier: TrackState, tracks: TrackState, camera: Camera, threshold: float, config: TrackerConfig
) -> TrackState:
    """Those `tracks` whose depths refute their way since an `earlier` frame, while most others have rested.

    It is the rejection's test, over a span in which a slow motion adds up, and those that rest vote.
    They bound the camera's own creep, but not so well as to judge what is many times nearer, or has no depth.
    If it is the background that has crept, the camera does, and the near tracks that rest are given instead.
    """
    tuning = config.consensus
    then, now = earlier.select(earlier.depths > 0).shared_with(tracks)
    ways = np.hypot(*(now.points - then.points).T)
    rests, has_left = ways < config.fixed.resting, ways > tuning.depth_limit * threshold
    if moving_background(ways, then.depths, now.ages, config.fixed.resting, config.voting) is not None:
        return now.select(rests & (then.depths <= config.voting.behind * np.median(then.depths)))
    if np.count_nonzero(has_left) <= config.movers.companions or not rests.any():
        return NO_TRACKS
    focal, slack = camera.focal_length, camera.magnification(now.normalised)
    passed = follows_depth(
        then.history[:, 0], then.depths, now.history[:, 0], focal, threshold, slack, rests, tuning
    )
    is_judged = then.depths * tuning.depth_range > np.median(then.depths[rests])
    return now.select(has_left & is_judged & ~passed)
