"""What the `calibration` files hold for one of a node's `cameras`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.io.calibration.assignment import with_topics
from featmatch_ros.io.depth import SAME_PLACE
from featmatch_ros.tracking.tracks import Tracks

PLACEHOLDER = "{camera}"


class StoredCameras(NamedTuple):
    """The left camera comes first."""

    cameras: list[Camera]
    is_of_rig: bool = False  # then their poses share a frame with those of the other names
    every: Sequence[Camera] = ()  # in the files

    def of_tracks(self, tracks: Tracks, left: Camera | None) -> "StoredCameras":
        """Those that the matcher has chosen by their topics, which the odometry does not know.

        `left` is the tracker's camera, if that is in this process. Else the tracks tell by their numbers.
        """
        for first in (*self.cameras[:1], *self.every):
            if left and not (first == left and np.array_equal(first.pose, left.pose)):
                continue
            if np.float32(first.focal_length) != np.float32(tracks.focal_length):
                continue
            if tracks.left_from_right is None:
                return self if first is self.cameras[0] else self._replace(cameras=[first])
            for second in self.every:
                if np.allclose(first.pose @ tracks.left_from_right, second.pose, atol=SAME_PLACE):
                    return self._replace(cameras=[first, second])
        return self


def stored_cameras(
    files: Sequence[str],
    names: Sequence[str],
    name: str,
    rectified: bool | None = None,
    topics: Sequence[str] = (),
) -> StoredCameras:
    """One file with a camera or a pair for each of several `names` is the whole rig's, in their order.

    Where the file names the `topics` of this one's images, those decide.
    """
    paths = [file.replace(PLACEHOLDER, name) for file in files]
    if len(names) > 1 and len(files) == 1 and PLACEHOLDER not in files[0]:
        every = read_rig(paths, rectified)
        rig = Rig.of(every)
        if len(rig.heads) == len(names):
            in_order = [*filter(None, rig.cameras_of(rig.heads[names.index(name)]))]
            return StoredCameras(with_topics(every, topics) or in_order, True, every)
    cameras = read_rig(paths, rectified, topics)
    return StoredCameras(cameras, every=cameras)
