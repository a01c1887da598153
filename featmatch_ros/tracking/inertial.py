"""The tracker's use of an IMU: its samples in, each frame's attitude out, for as long as it is sound."""

import logging

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.geometry.two_view_rotation import relative_rotation
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.gyro import Attitude, BiasFilter, BiasTuning, integrate
from featmatch_ros.sensors.imu import ImuBuffer, ImuSamples
from featmatch_ros.sensors.imu_health import DEGREES, ImuFault, ImuHealth, ImuJudge
from featmatch_ros.tracking.state import TrackedFrame, TrackState

log = logging.getLogger(__name__)

MIN_SIGMA = 0.1  # pixels, of a track
SETTLING = 1.5  # seconds until a problem is logged for the second time
LOG_PERIOD = 30.0  # and between later times


class Inertial:
    """One thread may add to `buffer` while another uses the rest."""

    def __init__(self) -> None:
        self.buffer = ImuBuffer()
        self._camera: Camera | None = None
        self._calibration: ImuCalibration | None = None
        self._bias = BiasFilter(BiasTuning())
        self._judge = ImuJudge()
        self._samples: ImuSamples | None = None  # since the previous frame, sound or not
        self.window: ImuSamples | None = None  # round them, as `Tracks.imu_window`
        self._noted: tuple[ImuSamples | None, TrackState, int] | None = None
        self._latest_seen: int | None = None  # the buffer's newest stamp at the previous frame
        self._logged_at = -np.inf
        self._times_logged = 0

    @property
    def health(self) -> ImuHealth:
        """The judge's verdict so far."""
        return self._judge.health

    @property
    def problem(self) -> str:
        """Why the gyro, which is all that the tracker uses, is set aside; empty if it is not."""
        return "" if self.health.gyro_is_sound else self.health.text

    @property
    def bias(self) -> np.ndarray:
        """The gyro's, in rad/s along its own axes."""
        return self._bias.bias.copy()

    @property
    def samples(self) -> ImuSamples | None:
        """Those since the previous frame, unless the gyro is set aside."""
        return self._samples if self.health.gyro_is_sound else None

    def calibrate(self, camera: Camera | None) -> None:
        """Without a known mounting, the IMU is taken to define the frame of the camera's `pose`."""
        self._camera = camera
        self._noted = None  # its tracks are in another camera's coordinates
        calibration = camera.imu or ImuCalibration(np.linalg.inv(camera.pose)) if camera else None
        if calibration and not (self._calibration and calibration.is_like(self._calibration)):
            self.start_anew()
        self._calibration = calibration

    def start_anew(self) -> None:
        """Forget the verdict, since the stamps or the mounting no longer hold."""
        self._judge = ImuJudge()
        self._noted = None

    def advance(self, previous: TrackedFrame | None, frame: TrackedFrame) -> None:
        """Give the frame its attitude, from the samples since the previous one."""
        self._samples = self.window = None
        if self._judge.shows_degrees:
            self._take_degrees(previous)
        latest_ns = self.buffer.latest_ns
        if latest_ns is None or previous is None:
            return
        if self._calibration:
            self._samples = self.buffer.between(previous.stamp_ns, frame.stamp_ns, self._calibration)
        if self._samples:
            self._judge.note_samples(self._samples)
        else:
            self._judge.note_absence(
                frame.seconds_since(previous), self._why_absent(latest_ns, frame.stamp_ns)
            )
        self._latest_seen = latest_ns
        if samples := self.samples:
            previous.attitude = previous.attitude or Attitude(np.eye(3), object())
            turned = previous.attitude.origin_from_camera @ integrate(samples, self._bias.bias)[-1]
            frame.attitude = Attitude(turned, previous.attitude.origin)

    def cut_window(self, previous: TrackedFrame | None, frame: TrackedFrame) -> None:
        """Set `window`. The launch does not need that, so it is done meanwhile."""
        if self.buffer.latest_ns is not None and self._calibration:
            self.window = self.buffer.around((previous or frame).stamp_ns, frame.stamp_ns, self._calibration)

    def _take_degrees(self, previous: TrackedFrame | None) -> None:
        log.warning("the gyro agrees with the images in degrees a second, so it is taken to be in those")
        self.buffer.gyro_unit /= DEGREES
        self.start_anew()
        if previous:
            previous.attitude = None

    def note(self, tracks: TrackState, stamp_ns: int) -> None:
        """Keep the tracks that came from the previous frame, for `compare`."""
        self._noted = self._samples, tracks, stamp_ns

    def compare(self) -> None:
        """Check the samples of the frame noted last against its tracks, and learn the bias.

        The tracker does this a frame late, while it waits for a GPU.
        """
        if self._noted is None:
            return
        (samples, tracks, stamp_ns), self._noted = self._noted, None
        # A repeated image says nothing about the gyro.
        if samples and self._camera and tracks.size >= 2 * MIN_POINTS and np.count_nonzero(tracks.velocities):
            focal = self._camera.focal_length
            before, now = tracks.history[:, 1] / focal, tracks.normalised
            seen = relative_rotation(before, now, MIN_SIGMA / focal)
            if self._judge.compare(samples, seen):
                self._bias.update(samples, seen)
            else:
                self._bias = BiasFilter(BiasTuning())
        if not self._judge.shows_degrees:
            self._log_problem(stamp_ns)

    def _log_problem(self, stamp_ns: int) -> None:
        """At once, again when more frames have made its cause clear, and then rarely."""
        waited = abs(stamp_ns - self._logged_at) / SECOND
        if self.problem and waited > (SETTLING if self._times_logged == 1 else LOG_PERIOD):
            self._logged_at = stamp_ns
            self._times_logged += 1
            log.warning("%s", self.problem)

    def _why_absent(self, latest_ns: int, stamp_ns: int) -> ImuHealth:
        if self._calibration is None:
            return ImuHealth(ImuFault.UNCALIBRATED)
        if latest_ns == self._latest_seen:
            return ImuHealth(ImuFault.SILENT)
        return ImuHealth(
            ImuFault.OTHER_CLOCK, (latest_ns - stamp_ns) / SECOND - self._calibration.time_offset
        )
