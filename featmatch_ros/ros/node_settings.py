"""The nodes' parameters."""

import re
from dataclasses import dataclass, fields
from typing import Any

from featmatch_ros.errors import InputError
from featmatch_ros.settings import MAX_KEYPOINTS, MAX_QUEUE, PRESET_TEXT, PRESETS, Options, Settings, option


@dataclass(frozen=True)
class NodeSettings(Options):
    """The parameters that both nodes have."""

    autostart: bool = option(False, "Configure and activate at start-up. The launch files turn it on.")


@dataclass(frozen=True)
class MatcherSettings(NodeSettings, Settings):
    """The matcher node's parameters: the library's options, and those of its topics."""

    preset: str = option("auto", PRESET_TEXT, choices=("auto", *PRESETS))
    cameras: tuple[str, ...] = option((), "Names of independent cameras. Each prefixes that camera's topics.")
    transport: str = option(
        "raw", "compressed: read CompressedImage from image/compressed.", choices=("raw", "compressed")
    )
    lossless: bool = option(
        False, "Subscribe reliably and queue frames, for replay. Else the newest frame wins."
    )
    queue_size: int = option(200, "Frames that may wait per camera, with lossless.", between=(1, MAX_QUEUE))
    stereo: bool = option(False, "Also read right/image and right/camera_info.")
    sync_tolerance: float = option(
        0.005,
        "Seconds between a stereo pair's stamps. Depth gets at least 0.02.",
        between=(0.0, 1.0),
        live=True,
    )
    depth_scale: float = option(
        0.0, "Depth units per metre. 0: 1000 for integers, 1 for floats.", between=(0.0, 1e6), live=True
    )
    calibration: str = option(
        "", "A calibration file, used in place of camera_info. It may hold both cameras."
    )
    right_calibration: str = option("", "The right camera's calibration file.")
    image_geometry: str = option(
        "auto",
        "Which of camera_info's two calibrations fits the images. auto: rectified if the topic says rect.",
        choices=("auto", "rectified", "raw"),
    )
    publish_descriptors: bool = option(False, "Fill in the descriptors of features.", live=True)
    debug_view: str = option(
        "both", "What debug_image shows.", choices=("both", "matches", "tracks"), live=True
    )
    vins: str = option(
        "none", "Also publish tracks for VINS-Mono or VINS-Fusion.", choices=("none", "mono", "fusion")
    )
    vins_max_features: int = option(
        150, "The oldest this many tracks go to VINS.", between=(1, MAX_KEYPOINTS), live=True
    )
    vins_rate: float = option(
        0.0, "The most clouds a second for VINS. 0 is every frame.", between=(0, 1000), live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cameras", tuple(name for name in self.cameras if name != ""))
        for name in self.cameras:
            if not isinstance(name, str) or not re.fullmatch(
                r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII
            ):
                raise InputError(f"cameras holds {name!r}, which cannot start a topic's name")
            if self.cameras.count(name) > 1:
                raise InputError(f"cameras holds {name} twice")

    def for_library(self, live_only: bool = False) -> dict[str, Any]:
        """The values that `Tracker` takes as keywords."""
        return {
            spec.name: getattr(self, spec.name)
            for spec in fields(Settings)
            if spec.metadata["live"] or not live_only
        }


@dataclass(frozen=True)
class OdometrySettings(NodeSettings):
    """The odometry node's parameters."""

    odom_frame: str = option("odom", "The fixed frame. It is where base_frame was at the first pose.")
    base_frame: str = option(
        "base_link", "The robot's frame. Without a TF to the camera, the camera looks along its x."
    )
    publish_tf: bool = option(True, "Broadcast odom_frame to base_frame.", live=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.odom_frame or not self.base_frame or self.odom_frame == self.base_frame:
            raise InputError("odom_frame and base_frame must be two different names")
