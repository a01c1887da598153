"""Brings tracks back, under their old ids, after an occlusion or a blackout."""

from collections.abc import Callable

import numpy as np

from featmatch_ros.frontend.estimation.two_view import MIN_POINTS
from featmatch_ros.frontend.tracking.following import Frame, Live

SUDDEN_LOSS = 0.4  # of the tracks that should still be in view
MAX_FRAMES = 30
SETTLED = 0.2  # the search ends when no more than this share is missing


class Recovery:
    """Holds the last frame before a sudden loss, and the keyframe of that time."""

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

    def restore(self, live: Live, follow: Callable[[Frame], tuple[Live, int]]) -> Live:
        """`live` with the missing tracks that `follow` finds in the current frame, oldest first."""
        self._waited += 1
        done = self._waited > MAX_FRAMES
        for source in self.frames:
            # All are followed, so that the missing ones are judged by the motion of the whole scene.
            seen, in_view = follow(source)
            found = seen.only(~np.isin(seen.ids, live.ids))
            found.past[:, 1:] = np.nan  # those were other frames than the live tracks remember
            live = live.joined(found)
            live = live.only(np.lexsort((live.ids, -live.ages)))
            done |= in_view - seen.size <= SETTLED * source.tracks.size
            if seen.size >= MIN_POINTS:  # else that frame was already blurred or covered
                break
        if done:
            self.frames = []
        return live


def _established(frame: Frame) -> int:
    return int(np.count_nonzero(frame.tracks.ages))
