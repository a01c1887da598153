"""`refine_matches`: the tracker's alignment, on the full-size images, for the second point of each match."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.runtime.pipeline import STRIP_ASPECT
from featmatch_ros.settings import Settings
from featmatch_ros.tracking.backend import Backend, Refinement
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.state import Picture


def start_refining(
    backend: Backend,
    config: TrackerConfig,
    settings: Settings,
    pictures: tuple[Picture, Picture],
    size: tuple[int, int],
    guide: Guide,
) -> Callable[[], Matches]:
    """Gives a call for the guide's matches, refined if the settings say so. A GPU starts on them now.

    `size` is the second picture's (width, height). The call must come before the backend's next refinement.
    """
    if not settings.refine_matches:
        return lambda: guide.matches
    reach = config.refining.reach * max(1, min(max(size), STRIP_ASPECT * min(size)) / settings.max_side)
    wait = backend.refine(Refinement(*pictures, guide, settings.match_threshold, reach, config))

    def finish() -> Matches:
        matches = guide.matches
        if np.array_equal(matches.points0, matches.points1):  # there are none, or the image is repeated
            return matches
        return replace(matches, refined=wait())

    return finish
