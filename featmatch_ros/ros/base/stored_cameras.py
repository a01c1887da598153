"""What the `calibration` files hold for one of a node's `cameras`."""

from collections.abc import Sequence
from typing import NamedTuple

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.io.calibration import read_rig

PLACEHOLDER = "{camera}"


class StoredCameras(NamedTuple):
    """The left camera comes first."""

    cameras: list[Camera]
    is_of_rig: bool = False  # then their poses share a frame with those of the other names


def stored_cameras(
    files: Sequence[str], names: Sequence[str], name: str, rectified: bool | None = None
) -> StoredCameras:
    """One file with a camera or a pair for each of several `names` is the whole rig's, in their order."""
    cameras = read_rig([file.replace(PLACEHOLDER, name) for file in files], rectified)
    if len(names) > 1 and len(files) == 1 and PLACEHOLDER not in files[0]:
        rig = Rig.of(cameras)
        if len(rig.heads) == len(names):
            return StoredCameras([*filter(None, rig.cameras_of(rig.heads[names.index(name)]))], True)
    return StoredCameras(cameras)
