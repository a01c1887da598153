"""The odometry node's IMU: its samples, its mounting and its noises."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.io.calibration.rig import NOISES
from featmatch_ros.ros.base.imu_input import missing_mounting
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.heads import Head, Heads
from featmatch_ros.ros.odometry.mounting import RIGID
from featmatch_ros.sensors.clock import SECOND, nanoseconds
from featmatch_ros.sensors.imu import LEAD, MAX_GAP, ImuBuffer, ImuSamples
from featmatch_ros.sensors.imu_health import SOUND, ImuHealth
from featmatch_ros.tracking.tracks import Tracks

MOVES = "the IMU is not used while it moves against the camera in TF"
OTHER_CLOCK = (
    "the IMU is not used: its stamps are about {:.2f} s {} the images'. Put both on one clock, or give the "
    "difference as imu_offset"
)


def _stored(head: Head) -> ImuCalibration | None:
    return head.stored.cameras[0].imu if head.stored.cameras else None


class ImuSource:
    """Without a mounting it gives no samples. Stamps are nanoseconds, on the cameras' clock."""

    def __init__(self, heads: Heads, settings: OdometrySettings) -> None:
        self.buffer = ImuBuffer()
        self.frame = ""  # the samples'
        self.calibration: ImuCalibration | None = None  # against the body
        self._heads = heads
        self._found: ImuCalibration | None = None  # at the last look
        self._newest_then: int | None = None  # at the last frame without samples
        self._looked_for: tuple[int, str] | None = None  # the heads' version and the samples' frame
        self._settings = settings
        # In a replay, how far the samples run ahead of a frame differs from run to run.
        self._lead = 0 if settings.lossless else LEAD

    @property
    def offset(self) -> int:
        """By how much the IMU's clock is ahead."""
        known = self.calibration or next(filter(None, map(_stored, self._heads.all)), None)
        return nanoseconds(known.time_offset) if known else 0

    @property
    def newest_stamp(self) -> int | None:
        """That of the last sample, if they can be used."""
        latest = self.buffer.latest_ns
        return None if latest is None or self.calibration is None else latest - self.offset

    def mount(self) -> str:
        """Bring `calibration` up to date. Gives why samples that arrive are not used, if they are not."""
        if self.buffer.latest_ns is None or self._heads.body is None:
            return ""
        given = self._heads.version, self.frame
        if self.calibration and given == self._looked_for and not self._heads.move_against(self.frame):
            return ""
        before, found = self._found, self._find(self._heads.joined)
        self._looked_for, self._found = given, found
        if before and found and np.abs(found.camera_from_imu - before.camera_from_imu).max() > RIGID / 10:
            self.calibration = None
            return MOVES
        if found and not (self.calibration and found.is_like(self.calibration)):
            unstated = (name for name in NOISES if getattr(found, name) == getattr(ImuCalibration, name))
            self.calibration = replace(found, **{name: getattr(self._settings, name) for name in unstated})
        return "" if self.calibration else missing_mounting(self._heads.body.finder.frame, self.frame)

    def _find(self, joined: Sequence[tuple[Head, np.ndarray]]) -> ImuCalibration | None:
        for head, body_from_camera in joined:
            if stored := _stored(head):
                return replace(stored, camera_from_imu=body_from_camera @ stored.camera_from_imu)
        for head, body_from_camera in joined:
            if (camera_from_imu := head.finder.camera_from(self.frame)) is not None:
                return ImuCalibration(body_from_camera @ camera_from_imu)
        return None

    def seen_from(self, body_from_camera: np.ndarray) -> ImuCalibration | None:
        """The calibration against a camera [4, 4]."""
        own = self.calibration
        return own and replace(own, camera_from_imu=inverse(body_from_camera) @ own.camera_from_imu)

    def verdict(self, head: Head, tracks: Tracks) -> ImuHealth:
        """Note a tracker's verdict, if it has judged our mounting. Gives a fault that all trackers find.

        The gyro's unit is taken from a tracker that has found it to be degrees.
        """
        if tracks.imu_window and tracks.imu_window.gyro_unit != 1:
            self.buffer.gyro_unit = tracks.imu_window.gyro_unit
        head.imu_health, judged = SOUND, tracks.imu_health
        if judged.fault and head.cameras and head.body_from_camera is not None:
            theirs, ours = head.cameras[0].imu, self.seen_from(head.body_from_camera)
            if theirs and ours and theirs.is_like(ours):
                head.imu_health = judged
        is_faulty = head.imu_health.fault and all(each.imu_health.fault for each, _ in self._heads.joined)
        return head.imu_health if is_faulty else SOUND

    def why_none_at(self, stamp: int) -> str:
        """For a frame without a `window`: empty, unless samples keep coming on another clock."""
        before, self._newest_then = self._newest_then, self.newest_stamp
        if before is None or self._newest_then in (None, before):
            return ""
        ahead = ((self._newest_then or 0) - stamp) / SECOND
        if abs(ahead) < MAX_GAP / SECOND:
            return ""
        return OTHER_CLOCK.format(abs(ahead), "ahead of" if ahead > 0 else "behind")

    def window(self, one: int, other: int) -> ImuSamples | None:
        """The samples round two stamps, which may be in either order."""
        if self.calibration is None:
            return None
        return self.buffer.around(min(one, other), max(one, other), self.calibration, self._lead)

    def stamps_between(self, start: int, end: int) -> list[int]:
        """Those of the samples after one stamp and before another."""
        samples = self.window(start, end) if start < end else None
        if samples is None:
            return []
        stamps = samples.start_ns + np.rint(samples.times * SECOND).astype(np.int64)
        return [stamp for stamp in stamps.tolist() if start < stamp < end]
