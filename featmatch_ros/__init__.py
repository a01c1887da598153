"""SuperPoint and LightGlue for real-time visual odometry. Imports neither ROS nor PyTorch."""

import pkgutil

# Run from a checkout, the generated `featmatch_ros.msg` lies in another folder of the same name.
__path__ = pkgutil.extend_path(__path__, __name__)

from featmatch_ros.errors import (
    BackendError,
    ContextLostError,
    FeatmatchError,
    InputError,
    MissingDependencyError,
    ReplayError,
    StaleFrameError,
)
from featmatch_ros.front_end import FrontEnd, Result
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.matcher import Matcher
from featmatch_ros.matching.features import Features
from featmatch_ros.matching.matches import Matches
from featmatch_ros.odometry.calibration import Correction, MeasuredCalibration
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.odometry import Odometry, Pose
from featmatch_ros.odometry.status import Reason, State, Status
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.places.status import MapPose, MapStatus, Revisit
from featmatch_ros.places.store import Place, Places
from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.sensors.imu_health import ImuFault, ImuHealth
from featmatch_ros.settings import Settings
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Observations, Tracks

__version__ = "0.3.0"
__all__ = [
    "BackendError",
    "Camera",
    "ContextLostError",
    "Correction",
    "FeatmatchError",
    "Features",
    "Frame",
    "FrontEnd",
    "ImuCalibration",
    "ImuFault",
    "ImuHealth",
    "ImuSamples",
    "InputError",
    "MapPose",
    "MapStatus",
    "Mapper",
    "Matcher",
    "Matches",
    "MeasuredCalibration",
    "MissingDependencyError",
    "Observations",
    "Odometry",
    "OdometryConfig",
    "Place",
    "Places",
    "Pose",
    "Reason",
    "ReplayError",
    "Result",
    "Revisit",
    "Rig",
    "Settings",
    "StaleFrameError",
    "State",
    "Status",
    "Tracker",
    "Tracks",
    "read_calibration",
]
