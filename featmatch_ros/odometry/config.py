"""The estimator's one record of settings."""

from typing import NamedTuple


class OdometryConfig(NamedTuple):
    """All are floats, as the compiled code takes them. Errors are sigmas, in metres, radians and seconds."""

    # What differs between robots. An IMU's noise is in its calibration.
    depth_noise: float = 0.005  # of a depth camera at 1 m; it grows with the square of the distance
    wheel_slip: float = 0.05  # of the distance and of the angle
    wheel_sway: float = 0.02  # per root second: the motion that wheels do not see

    # What a robot or a hand may do unannounced, per root second.
    speed_walk: float = 2.0
    rate_walk: float = 1.5

    # How far a calibration may be off, until it has been measured.
    stereo_rotation: float = 0.005
    stereo_delay: float = 0.01
    readout: float = 0.02  # a rolling shutter's seconds for a unit of normalised y
    imu_rotation: float = 0.07
    imu_delay: float = 0.04
    gyro_bias: float = 0.1
    accel_bias: float = 0.2
    calibration_time: float = 3600.0  # in which a measured calibration may wander by as much

    # Errors that are not estimated, as shares of the motion.
    imu_gain: float = 0.005
    scale: float = 0.01  # the baseline
    rotation_gain: float = 0.01  # the focal length
    alignment: float = 0.005  # the principal point and the distortion
    scale_drift: float = 0.03  # for each second in which one camera alone carries the scale on
    depth_drift: float = 0.005  # of an inverse depth for each keyframe, as its track slides on the surface

    # The tracks, in pixels. Their noise is measured, within these limits.
    min_noise: float = 0.04
    max_noise: float = 1.2
    keyframe_flow: float = 2.0  # until then the keyframe is held, so that a camera at rest does not wander
    min_inliers: float = 12.0

    gate: float = 30.0  # the chi-square beyond which a landmark, or a sensor's step, disagrees
    scale_error: float = 0.03  # one camera gives no pose until its scale is known as well as this,
    max_scale_error: float = 0.1  # or as this if its motion is too gentle for that
    memory: float = 3.0  # seconds for which the last twist, a scale or a contradiction still counts
