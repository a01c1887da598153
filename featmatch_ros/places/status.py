"""What a `Mapper` reports."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from featmatch_ros.places.relative_pose import RelativePose
from featmatch_ros.places.store import Place


class MapStatus(Enum):
    """Whether it is known where the rig is in the map. Each value is the sentence for people."""

    LOCATED = ""
    SEARCHING = "no place of the map has been recognised yet, so there is no pose in it"
    LOOK_ALIKE = "the view looks like several spots of the map, so none is trusted. A hint settles it"
    GUESSED = "no place from before the loss has been recognised, so the pose in the map is a guess"


@dataclass(frozen=True, eq=False)
class MapPose:
    """A `Pose` in the map's frame, which is that of the odometry in the run that began the map."""

    stamp_ns: int
    transform: np.ndarray  # [4, 4]
    covariance: np.ndarray  # [6, 6], as in `Pose`; the map's own errors are in it
    map_from_odom: np.ndarray  # [4, 4]: times the odometry's pose, it gives `transform`
    is_guessed: bool  # a loss lies between here and the map's origin, and nothing has bridged it


@dataclass(frozen=True, eq=False)
class Revisit:
    """A head's image has shown a place that is not recent. It may be a look-alike."""

    head: int
    stamp_ns: int
    place: Place
    place_stamp_ns: int  # 0 if it is not known
    pose: RelativePose | None
