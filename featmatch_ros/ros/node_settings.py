"""The nodes' parameters."""

import re
from dataclasses import dataclass, fields
from typing import Any

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.settings import MAX_KEYPOINTS, MAX_QUEUE, PRESET_TEXT, PRESETS, Options, Settings, option

CAMERA_FRAME_TEXT = "The camera's optical frame in TF (z forward, y down). Empty: the images' frame_id."
USUAL = OdometryConfig()
USUAL_PLACES = 2000


def _imu_noise(name: str, text: str) -> Any:
    return option(
        getattr(ImuCalibration, name), f"{text}, where no calibration file gives it.", between=(1e-9, 10.0)
    )


def _camera_names(given: tuple[str, ...]) -> tuple[str, ...]:
    """An empty name stands for none, since ROS has no empty list."""
    names = tuple(name for name in given if name != "")
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
            raise InputError(f"cameras holds {name!r}, which cannot start a topic's name")
        if names.count(name) > 1:
            raise InputError(f"cameras holds {name} twice")
    return names


@dataclass(frozen=True)
class NodeSettings(Options):
    """The parameters that both nodes have."""

    autostart: bool = option(False, "Configure and activate at start-up. The launch files turn it on.")
    imu_offset: float = option(
        0.0, "Seconds by which the IMU's clock is ahead, beyond what a calibration says.", between=(-4e9, 4e9)
    )
    accel_scale: float = option(
        1.0, "A factor on the IMU's accelerations; -1 turns their sign.", between=(-1e3, 1e3)
    )


@dataclass(frozen=True)
class MatcherSettings(NodeSettings, Settings):
    """The matcher node's parameters: the library's options, and those of its topics."""

    preset: str = option("auto", PRESET_TEXT, choices=("auto", *PRESETS))
    cameras: tuple[str, ...] = option((), "Names of several cameras. Each prefixes that camera's topics.")
    transport: str = option(
        "raw", "compressed: read CompressedImage from image/compressed.", choices=("raw", "compressed")
    )
    lossless: bool = option(
        False, "Subscribe reliably and queue frames, for replay. Else the newest frame wins."
    )
    queue_size: int = option(200, "Frames that may wait per camera, with lossless.", between=(1, MAX_QUEUE))
    queue_megabytes: int = option(
        512, "MiB that those frames may take per camera, with lossless.", between=(1, 65536)
    )
    stereo: bool = option(False, "Also read right/image and right/camera_info.")
    side_by_side: bool = option(
        False, "Each image holds a stereo pair: the left camera's half, then the right's."
    )
    sync_tolerance: float = option(
        0.005,
        "Seconds between a stereo pair's stamps. Depth gets at least 0.02.",
        between=(0.0, 1.0),
        live=True,
    )
    sync_wait: float = option(
        0.1,
        "Seconds that an image waits for its right image, depth or mask. With lossless, at least 1.",
        between=(0.0, 10.0),
        live=True,
    )
    depth_scale: float = option(
        0.0,
        "Depth units per metre. 0: the calibration file's, else 1000 for integers and 1 for floats.",
        between=(0.0, 1e6),
        live=True,
    )
    aligned_depth: bool = option(
        False, "The depth is in the image's pixels, whatever its topic, frame and camera_info say."
    )
    calibration: str = option(
        "", "A calibration file, used in place of camera_info. It may hold both cameras."
    )
    right_calibration: str = option("", "The right camera's calibration file.")
    camera_frame: str = option("", CAMERA_FRAME_TEXT)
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
        10.0, "The most clouds a second for VINS. 0 is every frame.", between=(0, 1000), live=True
    )
    max_places: int = option(
        0,
        f"Keep a map of this many places, and publish revisits. 0: none, or {USUAL_PLACES} with places_file.",
        between=(0, 100_000),
    )
    revisit_age: float = option(
        10.0, "Seconds before a place can be revisited.", between=(0.0, 86400.0), live=True
    )
    places_file: str = option(
        "",
        "The map's file: loaded at configure, and saved now and then and at cleanup.",
        live=True,
    )
    extend_map: bool = option(
        True, "Add to the map. Else it is only used, and its file stays as it is.", live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cameras", _camera_names(self.cameras))

    @property
    def map_capacity(self) -> int:
        """0 for no map."""
        return self.max_places or (USUAL_PLACES if self.places_file else 0)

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

    odom_frame: str = option(
        "odom", "The fixed frame: where base_frame was at the first pose. With an IMU, its z is up."
    )
    map_frame: str = option("map", "The map's name in TF, where the matcher keeps one. Empty: no broadcast.")
    base_frame: str = option(
        "base_link", "The robot's frame. Without a TF to the camera, the pose is the camera's own."
    )
    publish_tf: bool = option(
        True, "Broadcast odom_frame to base_frame, or to the root of its TF tree.", live=True
    )
    camera_frame: str = option("", CAMERA_FRAME_TEXT)
    guess_frame: str = option(
        "", "Wheel odometry's fixed frame in TF, as a prior and to coast on. Empty: the topic wheel_odom."
    )
    planar: bool = option(
        False, "The robot moves in the plane of base_frame's x and y, and turns about its z."
    )
    max_coast: float = option(
        2.0,
        "Seconds for which the IMU alone may carry the pose. The wheels have no limit.",
        between=(0.0, 45.0),
        live=True,
    )
    covariance_scale: float = option(
        1.0, "A factor on the pose's and the twist's covariance.", between=(1e-6, 1e6), live=True
    )
    calibration: str = option(
        "", "A calibration file with the mountings of the cameras and the IMU. Else TF is used."
    )
    calibration_output: str = option(
        "", "The file that save_calibration writes. With {camera} in it, one for each camera.", live=True
    )
    cameras: tuple[str, ...] = option((), "The matcher's cameras. They are one rigid rig, with one pose.")
    lossless: bool = option(False, "For replay: publish a pose for every frame, however late it comes.")
    relocalise: bool = option(
        True, "Locate the robot in the matcher's map. That needs its max_places or places_file."
    )
    publish_at_imu_rate: bool = option(False, "Also publish odom and TF for each sample of the IMU.")
    depth_noise: float = option(
        USUAL.depth_noise,
        "A depth camera's sigma at 1 m, in metres. It grows with the square of the distance.",
        between=(1e-6, 1.0),
        live=True,
    )
    wheel_slip: float = option(
        USUAL.wheel_slip,
        "The wheels' sigma, as a share of the distance and of the angle.",
        between=(1e-6, 10.0),
        live=True,
    )
    wheel_sway: float = option(
        USUAL.wheel_sway,
        "The motion that the wheels do not see, in metres and radians per root second.",
        between=(1e-6, 10.0),
        live=True,
    )
    gyro_noise: float = _imu_noise("gyro_noise", "The gyro's noise density in rad/s/sqrt(Hz)")
    accel_noise: float = _imu_noise("accel_noise", "The accelerometer's noise density in m/s^2/sqrt(Hz)")
    gyro_walk: float = _imu_noise("gyro_walk", "The gyro's bias walk in rad/s^2/sqrt(Hz)")
    accel_walk: float = _imu_noise("accel_walk", "The accelerometer's bias walk in m/s^3/sqrt(Hz)")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cameras", _camera_names(self.cameras))
        for name in (
            "map_frame",
            "odom_frame",
            "base_frame",
            "guess_frame",
        ):  # TF has no leading slashes since ROS 1
            object.__setattr__(self, name, getattr(self, name).lstrip("/"))
        if not self.odom_frame or not self.base_frame or self.odom_frame == self.base_frame:
            raise InputError("odom_frame and base_frame must be two different names")
        if self.map_frame in (self.odom_frame, self.base_frame):  # it cannot be its own ancestor
            object.__setattr__(self, "map_frame", "")
        if self.guess_frame == self.base_frame:
            raise InputError("guess_frame is the wheels' fixed frame, so it cannot be base_frame")
        if self.guess_frame == self.odom_frame and self.publish_tf:
            raise InputError(
                f"the wheels and this node would both publish {self.odom_frame}. "
                "Give odom_frame or the wheels' frame another name, or turn publish_tf off"
            )

    @property
    def map_name(self) -> str:
        """The frame of the map's topics."""
        return self.map_frame or "map"

    @property
    def head_names(self) -> tuple[str, ...]:
        """`cameras`, or one empty name."""
        return self.cameras or ("",)

    @property
    def config(self) -> OdometryConfig:
        """The estimator's settings, with this robot's noises."""
        return OdometryConfig(
            depth_noise=self.depth_noise, wheel_slip=self.wheel_slip, wheel_sway=self.wheel_sway
        )
