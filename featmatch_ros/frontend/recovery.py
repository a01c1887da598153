"""Brings tracks back, under their old ids, after an occlusion or a blackout."""

from collections.abc import Callable

import numpy as np

from featmatch_ros.frontend.following import Frame, Live
from featmatch_ros.frontend.geometry import MIN_POINTS

SUDDEN_LOSS = 0.3  # of the tracks that should still be in view
MAX_FRAMES = 30
SETTLED = 0.2  # the search ends when no more than this share is missing


class Recovery:
    """Holds the last frame before a sudden loss and the keyframe of that time, and searches one per frame."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self._waited = 0
        self._ages: dict[int, int] = {}

    def note_loss(self, previous: Frame, keyframe: Frame | None, in_view: int, kept: int) -> None:
        if in_view - kept < max(MIN_POINTS, SUDDEN_LOSS * in_view):
            return
        # An occlusion that grows must not replace the frame that saw everything.
        if not self.frames or _established(previous) >= 0.8 * max(map(_established, self.frames)):
            self.frames = [previous, keyframe] if keyframe and keyframe is not previous else [previous]
            self._waited, self._ages = 0, {}

    def search(self, live: Live, follow: Callable[[Live, Frame], tuple[Live, int]]) -> Live:
        """The missing tracks that `follow` finds in the current frame."""
        if not self.frames:
            return Live.none()
        source = self.frames[0]
        missing = source.tracks.only(~np.isin(source.tracks.ids, live.ids))
        found, in_view = follow(missing, source)
        self._waited += 1
        if self._waited > MAX_FRAMES or in_view - found.size <= SETTLED * source.tracks.size:
            self.frames = []
        return found


def _established(frame: Frame) -> int:
    return int(np.count_nonzero(frame.tracks.ages))
