"""Tells an accelerometer with the opposite sign from the path that the images give.

Some drivers, and iOS, report gravity's direction in place of the force against it. A filter takes that
for a rig that is upside down, and explains much of the rest by its biases. So the readings are integrated
twice and held against the positions, leaving out what a start, a velocity and gravity can explain.
"""

from collections import deque

import numpy as np

from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.sensors.imu_health import SOUND, ImuFault, ImuHealth

PERIOD = 0.08  # seconds, at least, between the poses that are compared
MIN_POSES, MAX_POSES = 7, 16
MIN_SIGNAL = 0.002  # metres, as the root mean square: beyond what the poses' noise and the biases give
UNEXPLAINED = 0.2  # of the signal's square, that the right sign leaves


class AccelSign:
    """Follows one IMU until its sign has been shown to be right."""

    def __init__(self) -> None:
        self.health = SOUND
        self._is_settled = False
        self._last: tuple[int, np.ndarray] | None = None  # a stamp, and the world from the IMU
        self._moved = np.zeros((2, 3))  # the integrals of the force: a position and a velocity
        self._seconds = 0.0
        self._rows: deque[np.ndarray] = deque(maxlen=MAX_POSES)  # seconds, the position seen, that integrated

    def interrupt(self) -> None:
        """The next pose will not follow from the last by the images."""
        self._last = None
        self._rows.clear()

    def add(self, stamp_ns: int, world_from_camera: np.ndarray, samples: ImuSamples) -> None:
        """Take a pose [4, 4] that the images gave, and samples that cover the time since the last."""
        if self._is_settled:
            return
        pose = world_from_camera @ samples.calibration.camera_from_imu
        if self._last and not samples.start_ns <= self._last[0] < stamp_ns:
            self.interrupt()
        if self._last:
            self._integrate(samples, *self._last, stamp_ns, pose)
        self._last = stamp_ns, pose
        if not self._rows or self._seconds - self._rows[-1][0] >= PERIOD:
            self._rows.append(np.concatenate([[self._seconds], pose[:3, 3], self._moved[0]]))
            if len(self._rows) >= MIN_POSES:
                self._judge(np.array(self._rows))

    def _integrate(
        self, samples: ImuSamples, start_ns: int, start: np.ndarray, end_ns: int, end: np.ndarray
    ) -> None:
        """Each sample stands for the time round it, with the attitude interpolated between the poses."""
        span = (end_ns - start_ns) / SECOND
        times = samples.times + (samples.start_ns - start_ns) / SECOND
        edges = np.concatenate([[0], (0.5 * (times[1:] + times[:-1])).clip(0, span), [span]])
        widths, middles = np.diff(edges), 0.5 * (edges[1:] + edges[:-1])
        shares = middles[:, None] / span
        forces = (1 - shares) * samples.accel.dot(start[:3, :3].T) + shares * samples.accel.dot(end[:3, :3].T)
        self._moved[0] += span * self._moved[1] + (widths * (span - middles)).dot(forces)
        self._moved[1] += widths.dot(forces)
        self._seconds += span

    def _judge(self, rows: np.ndarray) -> None:
        powers = np.vander(rows[:, 0] - rows[:, 0].mean(), 3)
        paths = rows[:, 1:] - rows[0, 1:]
        left = paths - powers.dot(np.linalg.solve(powers.T.dot(powers), powers.T.dot(paths)))
        seen, felt = left[:, :3], left[:, 3:]
        signal = np.square(felt).sum()
        if signal < len(rows) * MIN_SIGNAL**2:
            return
        if np.square(seen - felt).sum() < UNEXPLAINED * signal:
            self.health, self._is_settled = SOUND, True
        elif np.square(seen + felt).sum() < UNEXPLAINED * signal:
            self.health = ImuHealth(ImuFault.ACCEL_SIGN)
