"""SuperPoint and LightGlue for real-time visual odometry. Imports neither ROS nor PyTorch."""

import pkgutil

# Run from a checkout, the generated `featmatch_ros.msg` lies in another folder of the same name.
__path__ = pkgutil.extend_path(__path__, __name__)

from featmatch_ros.errors import (
    BackendError,
    ContextLostError,
    FeatmatchError,
    InputError,
    ReplayError,
    StaleFrameError,
)
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.imu import ImuCalibration, ImuSamples
from featmatch_ros.frontend.matcher import Matcher
from featmatch_ros.frontend.odometry import Odometry, Pose
from featmatch_ros.frontend.places import Place, Places
from featmatch_ros.frontend.relocaliser import Relocaliser
from featmatch_ros.frontend.results import Features, Fix, Matches, Observations, Tracks
from featmatch_ros.frontend.tracker import Tracker
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.settings import Settings

__version__ = "0.2.0"
__all__ = [
    "BackendError",
    "Camera",
    "ContextLostError",
    "FeatmatchError",
    "Features",
    "Fix",
    "ImuCalibration",
    "ImuSamples",
    "InputError",
    "Matcher",
    "Matches",
    "Observations",
    "Odometry",
    "Place",
    "Places",
    "Pose",
    "Relocaliser",
    "ReplayError",
    "Settings",
    "StaleFrameError",
    "Tracker",
    "Tracks",
    "read_calibration",
]
