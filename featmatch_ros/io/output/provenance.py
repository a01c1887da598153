"""What made a result, as the commands' JSON files state it."""

from featmatch_ros import __version__
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.io.calibration.rig import NOISES
from featmatch_ros.matching.networks import NetworkUser
from featmatch_ros.odometry.config import OdometryConfig


def provenance(networks: NetworkUser) -> dict[str, object]:
    """The package's version, the model and backend with `auto` resolved, and the weights' digests."""
    return {
        "version": __version__,
        "model": networks.model,
        "backend": networks.backend,
        "weights": networks.digests,
    }


def describe_noises(config: OdometryConfig, camera: Camera, has_depth: bool) -> dict[str, float]:
    """Those that the odometry assumes of the depth camera and of the IMU, if the rig has them."""
    noises = {name: float(getattr(camera.imu, name)) for name in NOISES if camera.imu}
    return noises | ({"depth_noise": config.depth_noise} if has_depth else {})


def describe_camera(camera: Camera, image_shape: tuple[int, ...]) -> dict[str, object]:
    """A camera's calibration. One that fits any size gets that of the image."""
    return {
        "width": int(camera.width or image_shape[1]),
        "height": int(camera.height or image_shape[0]),
        **{name: float(getattr(camera, name)) for name in ("fx", "fy", "cx", "cy")},
        "model": camera.model,
        "distortion": [float(coefficient) for coefficient in camera.distortion],
        "pose": camera.pose.tolist(),
    }
