"""Takes an IMU into the filter, on trial, and out of it again."""

import math

import numpy as np

from featmatch_ros.compiled import native
from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import (
    ACCEL_BIAS,
    GRAVITY,
    GYRO_BIAS,
    IMU_DELAY,
    IMU_ROTATION,
    RATE,
    SCALE,
    TWIST,
    UNKNOWN_TWIST,
    VELOCITY,
    Filter,
    replace_rows,
    scale_of,
)
from featmatch_ros.odometry.health import Health
from featmatch_ros.odometry.lie import Vector
from featmatch_ros.odometry.preintegration import Inertial
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.sensors.imu_health import SOUND, ImuFault, ImuHealth, judge_readings

NO_SAMPLES = Inertial(np.zeros(0), np.zeros((0, 3)), np.zeros((0, 3)), np.eye(3), 0.0, 0.0, 0.0, 0.0)
ROWS = np.array([*range(GYRO_BIAS, SCALE), IMU_DELAY])
STANDARD_GRAVITY = 9.81
FIRST_ACCELERATION = 2.0  # m/s^2 that may be mistaken for gravity at the start
MAX_GYRO_NOISE = 7e-3  # rad/s/sqrt(Hz), beyond the stated one
MAX_FIRST_RATE = 10.0  # rad/s; a gyro that starts with more is likelier in degrees than on so quick a rig
SAME_MOUNTING = 0.01  # radians
MAX_SIGMAS = 4.0  # of a calibration's prior
RETRY_AFTER = 5 * SECOND


class ImuAid:
    """`calibration` is None while the IMU is not in the filter."""

    def __init__(self) -> None:
        self.health = Health()
        self.calibration: ImuCalibration | None = None
        self.body_from_imu = np.eye(3)
        self.has_gravity = False  # until then the gyro alone is used
        self._judged = SOUND  # by the tracker, or by the readings
        self._gated = SOUND
        self._stopped_ns: int | None = None
        self._gyro_unit = 1.0
        self._same_mounting = b""  # the last that was found to agree, so that a repeat is quick

    @property
    def verdict(self) -> ImuHealth:
        """The judge's fault, or else the one that the gate has shown."""
        return self._judged if self._judged.fault else self._gated

    @property
    def is_proven(self) -> bool:
        """Whether the odometry may coast on it."""
        return self.calibration is not None and self.health.is_proven

    def admit(
        self,
        state: Filter,
        samples: ImuSamples | None,
        judged: ImuHealth,
        mounting: np.ndarray,
        stamp_ns: int,
        config: OdometryConfig,
    ) -> None:
        """Start or stop it for a frame of the camera at `mounting`. A small time offset is no fault."""
        if judged.fault is ImuFault.TIME_OFFSET and abs(judged.amount) < 3 * config.imu_delay:
            judged = SOUND
        if samples is not None and not judged.fault:
            judged = judge_readings(samples, expect_gravity=self.calibration is None)
        if samples and samples.gyro_unit != self._gyro_unit:  # what the gate has shown was of other rates
            self._gyro_unit, self._gated, self._stopped_ns = samples.gyro_unit, SOUND, None
            self.stop(state)
        is_new = self.calibration is None and not judged.fault
        if samples and is_new and np.linalg.norm(samples.gyro.mean(0)) > MAX_FIRST_RATE:
            judged = ImuHealth(ImuFault.GYRO_UNITS)
        self._judged = judged
        if judged.fault or (samples and self._has_moved(samples.calibration, mounting)):
            self.stop(state)
        is_due = self._stopped_ns is None or abs(stamp_ns - self._stopped_ns) > RETRY_AFTER
        if samples and is_due and not judged.fault and self.calibration is None:
            self._start(state, samples, mounting, config)

    def _has_moved(self, given: ImuCalibration, mounting: np.ndarray) -> bool:
        """Each head has its own calibration of the one IMU."""
        if self.calibration is None or given is self.calibration:
            return False
        if (key := mounting.tobytes() + given.camera_from_imu.tobytes()) == self._same_mounting:
            return False
        if np.abs((mounting @ given.camera_from_imu)[:3, :3] - self.body_from_imu).max() > SAME_MOUNTING:
            return True
        self._same_mounting = key
        return False

    def inertial(self, samples: ImuSamples | None, stamp_ns: int, config: OdometryConfig) -> Inertial:
        """The samples as `advance` takes them; none while it is set aside."""
        if samples is None or (given := self.calibration) is None:
            return NO_SAMPLES
        accel_gain, gyro_gain = self.health.gains
        gyro, accel = samples.gyro.astype(float, "C"), samples.accel.astype(float, "C")
        if not gyro.shape == accel.shape == (*samples.times.shape, 3):  # compiled code checks no bounds
            raise InputError("the IMU's samples need a gyro and an accel [K, 3] for their K times")
        return Inertial(
            samples.times.astype(float),
            gyro,
            accel if self.has_gravity else np.zeros(accel.shape),
            self.body_from_imu,
            given.gyro_noise * math.sqrt(gyro_gain),
            given.accel_noise * math.sqrt(accel_gain) if self.has_gravity else config.speed_walk,
            float(given.gyro_walk),
            float(given.accel_walk) * self.has_gravity,
            (samples.start_ns - stamp_ns) / SECOND,
        )

    def record(self, state: Filter, nis: Vector, stamp_ns: int, config: OdometryConfig) -> None:
        """Note how its prediction of a frame has fared.

        It is set aside if it keeps failing the gate, or passes only with an absurd calibration or noise.
        """
        translation, rotation, _ = nis
        self.health.record(translation, rotation, config.gate)
        mean = state.mean[:SCALE].tolist()
        angle, bias = math.hypot(*mean[IMU_ROTATION:]), math.hypot(*mean[GYRO_BIAS:ACCEL_BIAS])
        is_absurd = max(angle / config.imu_rotation, bias / config.gyro_bias) > MAX_SIGMAS
        noise = self.calibration.gyro_noise if self.calibration else 0.0
        is_absurd |= noise * (math.sqrt(self.health.gains[1]) - 1) > MAX_GYRO_NOISE
        if is_absurd or not self.health.is_sound:
            is_gyro = is_absurd or rotation > translation
            self._gated = ImuHealth(ImuFault.GYRO_DISAGREES if is_gyro else ImuFault.ACCEL_DISAGREES)
            self._stopped_ns = stamp_ns
            self.stop(state)
        elif (
            self._stopped_ns is not None
            and abs(stamp_ns - self._stopped_ns) > RETRY_AFTER + config.memory * SECOND
        ):
            self._gated, self._stopped_ns = SOUND, None

    def retry(self) -> None:
        """Let it start again at once, since it may have been the map that was wrong."""
        self._stopped_ns = self._stopped_ns and self._stopped_ns - RETRY_AFTER

    def stop(self, state: Filter) -> None:
        """Forget all that was learnt of it, and from it."""
        if self.calibration is not None:
            self.calibration, self.has_gravity = None, False
            state.reset(ROWS, 0.0, 0.0)
            state.reset(TWIST, state.mean[TWIST], UNKNOWN_TWIST)

    def _start(
        self, state: Filter, samples: ImuSamples, mounting: np.ndarray, config: OdometryConfig
    ) -> None:
        self.health, self._same_mounting = Health(), b""
        self.calibration = samples.calibration
        body_from_imu = mounting @ samples.calibration.camera_from_imu
        self.body_from_imu = body_from_imu[:3, :3].copy()
        scale = scale_of(state)
        shift = body_from_imu[:3, 3] - state.lever
        state.mean[VELOCITY:RATE] += scale * np.cross(state.mean[RATE : RATE + 3], shift)
        state.lever[:] += shift
        state.reset(
            ROWS, 0.0, [*np.repeat([config.gyro_bias, 0, 0, config.imu_rotation], 3), config.imu_delay]
        )

    def use_accelerometer(self, state: Filter, samples: ImuSamples, config: OdometryConfig) -> None:
        """Once the filter can take lengths. Gravity is first taken to be what it reads."""
        if self.has_gravity or self.calibration is None:
            return
        self.has_gravity = True
        force = self.body_from_imu @ samples.accel.mean(0)
        up = force / np.linalg.norm(force)
        rows = np.arange(ACCEL_BIAS, GRAVITY + 3)
        state.mean[rows] = np.r_[0, 0, 0, -state.mean[SCALE] * STANDARD_GRAVITY * up]
        noise = np.diag(np.repeat([config.accel_bias, FIRST_ACCELERATION], 3) ** 2)
        noise[3:, 3:] -= 0.95 * FIRST_ACCELERATION**2 * np.outer(up, up)  # its strength is known far better
        jacobian = np.zeros((6, len(state.mean)))
        jacobian[3:, SCALE] = -STANDARD_GRAVITY * up
        native(replace_rows)(state.covariance, rows, jacobian, noise * scale_of(state) ** 2)
