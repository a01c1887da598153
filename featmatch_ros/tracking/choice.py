"""Chooses a frame's guide. Optical flow leads while it does about as well as the networks would."""

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.look_alikes import has_jumped
from featmatch_ros.tracking.state import Followed, TrackState


class GuideChoice:
    """Follows one stream. It goes by the tracks alone, so who asks for matches never changes one."""

    def __init__(self, config: TrackerConfig) -> None:
        self._config = config
        self._frames_to_wait = 0  # which the networks still lead
        self._stereo_share = np.inf  # of the tracks, which the networks last found in the right image

    def tries_flow(self, tracks: TrackState) -> bool:
        """Asked once a frame, with the last one's tracks. Flow needs their velocities to set out from."""
        self._frames_to_wait -= 1
        return self._frames_to_wait < 0 and int(np.count_nonzero(tracks.ages)) >= 2 * MIN_POINTS

    def accepts(self, before: TrackState, followed: Followed, interval: float) -> bool:
        """Whether flow has found most tracks, near where they were heading. If not, the networks stay."""
        tuning, found = self._config.choosing, followed.tracks
        is_whole = found.size >= max(2 * MIN_POINTS, tuning.enough * followed.in_view)
        if is_whole and not has_jumped(before, found, interval, self._config.look_alikes):
            return True
        self._frames_to_wait = tuning.stay
        return False

    def accepts_stereo(self, found: np.ndarray) -> bool:
        """Whether flow has `found` [N] enough tracks in the right image to do without the networks."""
        share = max(self._config.stereo.healthy_share, self._config.choosing.as_many * self._stereo_share)
        return not len(found) or int(np.count_nonzero(found)) > share * len(found)

    def note_stereo(self, found: np.ndarray) -> None:
        """Take in which tracks [N] the networks have found there."""
        self._stereo_share = np.count_nonzero(found) / max(len(found), 1)
