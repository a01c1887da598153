"""Takes wheel odometry into the filter, for as long as it agrees with the images."""

import numpy as np

from featmatch_ros.compiled import native
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.dissent import Dissent
from featmatch_ros.odometry.filter import Filter
from featmatch_ros.odometry.health import Health
from featmatch_ros.odometry.wheels import fuse_wheels, wheel_residual

STANDING_SWAY = 0.2  # of the sway of a robot that drives


class WheelAid:
    """Steps are [4, 4], the body at the last stamp from the body at a later one."""

    def __init__(self) -> None:
        self.health = Health()
        self.guess: np.ndarray | None = None  # the wheels' pose at the last stamp

    def step_to(self, guess: np.ndarray | None) -> np.ndarray | None:
        """None unless the wheels have a pose at both stamps."""
        return None if guess is None or self.guess is None else inverse(self.guess) @ guess

    def fuse(self, state: Filter, step: np.ndarray | None, interval: float, config: OdometryConfig) -> bool:
        """Whether the step has corrected the filter."""
        return (
            step is not None and self.health.is_sound and native(fuse_wheels)(state, step, interval, config)
        )

    def record(
        self, state: Filter, step: np.ndarray, interval: float, dissent: Dissent, config: OdometryConfig
    ) -> bool:
        """Hold a step against what the images have made of it. True if it is far enough off to mislead."""
        residual, _, sigmas = native(wheel_residual)(state, step, interval, config)
        translation, rotation = (residual * residual).reshape(2, 3).sum(1).tolist()
        self.health.record(translation, rotation, config.gate)
        lasting_slip = config.wheel_slip**2 * (step[:3, 3] @ step[:3, 3]) * config.memory / interval
        worst = max(translation, rotation)
        variance = sigmas @ sigmas * (1.0 if lasting_slip > 1e-12 else STANDING_SWAY**2) + lasting_slip
        dissent.of_wheels(residual * sigmas, variance, worst > config.gate)
        return bool(worst > config.gate / 2)
