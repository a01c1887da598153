"""The library's `Odometry` for a live rig, whose heads join and give their frames one at a time."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from featmatch_ros.geometry.se3 import adjoint, inverse
from featmatch_ros.odometry import world
from featmatch_ros.odometry.anchors import Fix
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.drift import Estimate
from featmatch_ros.odometry.estimator import Estimator, Step
from featmatch_ros.odometry.filter import Filter
from featmatch_ros.odometry.imu_aid import ImuAid
from featmatch_ros.odometry.odometry import Odometry, Pose
from featmatch_ros.odometry.timing import Timing
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.sensors.imu_health import ImuHealth
from featmatch_ros.tracking.tracks import Tracks

TOGETHER = SECOND // 100  # within which two heads' stamps are of one moment


class _RigTiming(Timing):
    """A head that exposes after another begins a step of its own, so that the wheels measure every step."""

    def advance(self, heads: Collection[int], stamp_ns: int) -> None:
        if stamp_ns - self.stamp_ns > TOGETHER:
            self._cycle.update(heads)
        super().advance(heads, stamp_ns)


class _BodyImuAid(ImuAid):
    """The IMU is mounted against the body, so that it is the same IMU whichever head brings its samples."""

    def admit(
        self,
        state: Filter,
        samples: ImuSamples | None,
        judged: ImuHealth,
        mounting: np.ndarray,
        stamp_ns: int,
        config: OdometryConfig,
    ) -> None:
        super().admit(state, samples, judged, np.eye(4), stamp_ns, config)


class _RigEstimator(Estimator):
    """A head that sees nothing does not interrupt a pose that another head carries."""

    def __init__(self, mountings: Sequence[np.ndarray], config: OdometryConfig) -> None:
        super().__init__(mountings, config)
        self.imu, self.timing = _BodyImuAid(), _RigTiming()
        self.is_carried = False

    def update(self, views: dict[int, Tracks], guess: np.ndarray | None, max_coast: float) -> Step:
        """The filter's next step starts at this head's stamp, and so must the wheels'."""
        step = super().update(views, guess, max_coast)
        self._guess = guess
        return step

    def can_coast(self, max_coast: float) -> bool:
        return self.is_carried or super().can_coast(max_coast)


class RigOdometry(Odometry):
    """Its poses are those of a body, which may be any head's optical frame.

    The IMU's `camera_from_imu` is against that body. `vertical` tilts the poses about the point `pivot`.
    """

    _estimator: _RigEstimator

    def __init__(self, heads: int, planar: bool, max_places: int) -> None:
        super().__init__(planar, max_places=max_places)
        self.pivot = np.zeros(3)  # in the body
        self._estimator = _RigEstimator([np.eye(4)] * heads, self.config)

    @property
    def stamp_ns(self) -> int:
        """That of the last frame, from which predictions start."""
        return self._estimator.timing.stamp_ns

    def join(self, head: int, body_from_camera: np.ndarray) -> None:
        """Mount a head [4, 4] before its first frame. The others carry on."""
        mountings = list(self._estimator.mountings)
        mountings[head] = body_from_camera
        self._estimator.mountings = mountings

    def update_head(
        self, head: int, tracks: Tracks, guess: np.ndarray | None, fixes: Iterable[Fix], is_carried: bool
    ) -> Pose | None:
        """`update` for one head. One that is not located coasts while the pose `is_carried` by another."""
        estimator = self._estimator
        heads = [tracks if number == head else None for number in range(len(estimator.heads))]
        estimator.is_carried = is_carried
        return self.update(heads, guess, [_of_body(fix, estimator.mountings[head]) for fix in fixes])

    def _start_anew(self, mountings: Sequence[np.ndarray]) -> None:
        super()._start_anew(mountings)
        last, self._estimator = world.last(self._estimator.drift), _RigEstimator(mountings, self.config)
        self._place(last)

    def _levelled(self, found: Estimate) -> Estimate:
        level = super()._levelled(found)
        if level is found:
            return found
        transform = level.transform.copy()
        transform[:3, 3] += (found.transform - transform)[:3, :3] @ self.pivot
        world.move(self._estimator.state, self._estimator.drift, transform)
        return level._replace(transform=transform)


def _of_body(fix: Fix, body_from_camera: np.ndarray) -> Fix:
    to_body = adjoint(body_from_camera)
    return replace(
        fix,
        place_from_current=body_from_camera @ fix.place_from_current @ inverse(body_from_camera),
        covariance=to_body @ fix.covariance @ to_body.T,
    )
