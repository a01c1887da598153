"""Brings tracks back, under their old ids, after an occlusion or a blackout."""

from collections.abc import Callable

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.copies import has_copies
from featmatch_ros.tracking.state import Followed, TrackedFrame, TrackState


class Recovery:
    """Holds the last frame before a sudden loss, and the keyframe of that time."""

    def __init__(self, config: TrackerConfig) -> None:
        self.frames: list[TrackedFrame] = []
        self._tuning, self._look_alikes = config.recovery, config.look_alikes
        self._waited = 0

    def note_loss(
        self, previous: TrackedFrame, keyframe: TrackedFrame | None, in_view: int, kept: int
    ) -> None:
        """Hold these frames if only `kept` of the `in_view` tracks came through.

        Not on repeating texture, where the tracks would come back on other copies.
        """
        if in_view - kept < max(MIN_POINTS, self._tuning.sudden_loss * in_view):
            return
        # An occlusion that grows must not replace the frame that saw everything.
        best_held = max(map(_established, self.frames), default=0)
        if _established(previous) < self._tuning.replaces * best_held:
            return
        if not has_copies(previous.picture, previous.tracks.points, self._look_alikes):
            self.frames = [previous, keyframe] if keyframe and keyframe is not previous else [previous]
            self._waited = 0

    def restore(self, tracks: TrackState, follow: Callable[[TrackedFrame], Followed]) -> TrackState:
        """`tracks` with the missing ones that `follow` finds from a held frame, oldest first."""
        self._waited += 1
        done = self._waited > self._tuning.max_frames
        for source in self.frames:
            # All are followed, so that the missing ones are judged by the motion of the whole scene.
            seen, in_view, _ = follow(source)
            returned = seen.select(~np.isin(seen.ids, tracks.ids))
            returned.history[:, 1:] = np.nan  # those were other frames than the live tracks remember
            tracks = tracks.joined(returned)
            tracks = tracks.select(np.lexsort((tracks.ids, -tracks.ages)))
            done |= in_view - seen.size <= self._tuning.settled * source.tracks.size
            if seen.size >= MIN_POINTS:  # else that frame was already blurred or covered
                break
        if done:
            self.frames = []
        return tracks


def _established(frame: TrackedFrame) -> int:
    """How many of its tracks had been seen before it."""
    return int(np.count_nonzero(frame.tracks.ages))
