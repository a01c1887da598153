"""Brings tracks back, under their old ids, after an occlusion or a blackout."""

from collections.abc import Callable

import numpy as np

from featmatch_ros.frontend.following import Frame, Live
from featmatch_ros.frontend.geometry import MIN_POINTS

SUDDEN_LOSS = 0.4  # of the tracks that should still be in view
MAX_FRAMES = 30
SETTLED = 0.2  # the search ends when no more than this share is missing


class Recovery:
    """Holds the last frame before a sudden loss and the keyframe of that time, and searches one per frame."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self._waited = 0

    def note_loss(self, previous: Frame, keyframe: Frame | None, in_view: int, kept: int) -> None:
        if in_view - kept < max(MIN_POINTS, SUDDEN_LOSS * in_view):
            return
        # An occlusion that grows must not replace the frame that saw everything.
        if not self.frames or _established(previous) >= 0.8 * max(map(_established, self.frames)):
            self.frames = [previous, keyframe] if keyframe and keyframe is not previous else [previous]
            self._waited = 0

    def search(self, live: Live, follow: Callable[[Frame], tuple[Live, int]]) -> Live:
        """The missing tracks that `follow` finds in the current frame."""
        if not self.frames:
            return Live.none()
        source = self.frames[0]
        # All are followed, so that the missing ones are judged by the motion of the whole scene.
        seen, in_view = follow(source)
        found = seen.only(~np.isin(seen.ids, live.ids))
        found.past[:, 1:] = np.nan  # those were other frames than the live tracks remember
        self._waited += 1
        if self._waited > MAX_FRAMES or in_view - seen.size <= SETTLED * source.tracks.size:
            self.frames = []
        return found


def _established(frame: Frame) -> int:
    return int(np.count_nonzero(frame.tracks.ages))
