"""Wheel odometry, read from TF."""

import numpy as np

from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.sensors.clock import SECOND

MAX_EXTRAPOLATION = SECOND // 4  # by which a frame may be newer than the wheels' last transform


class Wheels:
    """The base's pose in `guess_frame`. With an empty name there is none. Stamps are nanoseconds."""

    def __init__(self, transforms: Transforms, guess_frame: str, base_frame: str) -> None:
        self._transforms = transforms
        self._frames = guess_frame, base_frame

    @property
    def newest_stamp(self) -> int | None:
        """That of the wheels' last transform."""
        return self._transforms.newest_stamp(*self._frames)

    def pose(self, stamp: int) -> np.ndarray | None:
        """guess_from_base [4, 4]. A frame does not wait for the wheels: their last motion is carried on."""
        newest = self.newest_stamp
        if newest is None or stamp - newest > MAX_EXTRAPOLATION:
            return None
        if stamp < newest:
            return self._transforms.at(*self._frames, stamp)
        last = self._transforms.at(*self._frames)
        earlier = self._transforms.at(*self._frames, newest - (stamp - newest))
        if last is None or earlier is None:
            return last
        return np.asarray(last @ np.linalg.inv(earlier) @ last)
