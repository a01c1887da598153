"""What the tracker carries from one frame to the next."""

import numpy as np

from featmatch_ros.geometry.camera import Camera, left_from_right
from featmatch_ros.geometry.se3 import perturbed
from featmatch_ros.settings import Settings
from featmatch_ros.tracking.choice import GuideChoice
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.emitter import EmitterCheck
from featmatch_ros.tracking.fixed import FixedCheck
from featmatch_ros.tracking.guide import is_rolled
from featmatch_ros.tracking.inertial import Inertial
from featmatch_ros.tracking.keyframe import Overlap, is_keyframe
from featmatch_ros.tracking.movers import NO_MOVERS, have_crept
from featmatch_ros.tracking.recover import Recovery
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame, TrackState
from featmatch_ros.tracking.stereo_check import StereoCheck
from featmatch_ros.tracking.tracks import StereoFault

NO_CORRECTION = 0.0, 0.0, 0.0


class Stream:
    """One camera's stream, or a stereo pair's: the calibration, the frames that are held, and the gyro."""

    def __init__(self, config: TrackerConfig, settings: Settings) -> None:
        self.config = config
        self.settings = settings  # as they are for the frame at hand
        self.camera: Camera | None = None
        self.right_camera: Camera | None = None
        self.calibrated_rig: np.ndarray | None = None
        self.correction = NO_CORRECTION  # the rotation vector by which the right camera is turned from that
        self.is_right_rolled = False  # so far that its image must be turned for the networks
        self.previous: TrackedFrame | None = None
        self.keyframe: TrackedFrame | None = None
        self.lit: TrackedFrame | None = None  # the last frame, if the emitter keeps it from being `previous`
        self.lit_depth: np.ndarray | None = None  # its depth image
        self.recovery = Recovery(config)
        self.movers = NO_MOVERS
        self.inertial = Inertial()
        self.fixed = FixedCheck(config)
        self.emitter = EmitterCheck(config.emitter)
        self.choice = GuideChoice(config)
        self.stereo_check = StereoCheck(config.stereo)
        self.stereo_fault: StereoFault | None = None  # of the last frame
        self.next_id = 0
        self.reset_count = 0

    def calibrate(self, camera: Camera | None, right_camera: Camera | None) -> None:
        """The tracks carry on, without their history."""
        self.calibrated_rig = rig = left_from_right(camera, right_camera) if camera and right_camera else None
        self.correction = NO_CORRECTION
        self.is_right_rolled = rig is not None and is_rolled(rig, self.config.guiding)
        self.camera = camera
        self.right_camera = right_camera if camera else None
        self.inertial.calibrate(camera)
        for frame in self.held_frames():
            frame.tracks = frame.tracks.seen_at(frame.tracks.points, camera).with_rays()
            frame.right = NO_TRACKS

    @property
    def left_from_right(self) -> np.ndarray | None:
        """The calibrated transform [4, 4] with its correction; None without a calibrated pair."""
        rig = self.calibrated_rig
        return None if rig is None else perturbed(rig, np.array([0.0, 0.0, 0.0, *self.correction]))

    @property
    def reference(self) -> TrackedFrame | None:
        """The frame that the option `reference` names."""
        return self.keyframe if self.settings.reference == "keyframe" else self.lit or self.previous

    def held_frames(self) -> list[TrackedFrame]:
        """Those whose features and images are still needed."""
        return [frame for frame in (self.previous, self.lit, self.keyframe, *self.recovery.frames) if frame]

    def note_movers(self, moving: TrackState, frame: TrackedFrame, interval: float) -> None:
        """Remember the frame's `moving` tracks, which must not come back. `interval` is since the last."""
        if moving.size:
            self.movers = self.movers.led_by(moving, frame, interval, self.config.movers).joined(moving)
            self.end(moving.ids)

    def note_creep(self, frame: TrackedFrame) -> None:
        """If the camera rests, take the frame's tracks that have crept for movers."""
        if self.camera and (anchor := self.fixed.rested_since(frame)):
            crept = have_crept(
                anchor.tracks, frame.tracks, self.camera, self.settings.outlier_threshold, self.config
            )
            self.note_movers(crept, frame, 0.0)

    def end(self, ids: np.ndarray) -> None:
        """Take these tracks from every frame that is held."""
        for held in self.held_frames() if len(ids) else ():
            held.tracks = held.tracks.select(~np.isin(held.tracks.ids, ids))

    def remember(self, frame: TrackedFrame, overlap: Overlap) -> None:
        """Make it the previous frame, and the keyframe if that is due."""
        if is_keyframe(frame, self.keyframe, overlap, self.settings.max_tracks, self.config.keyframe):
            self.keyframe = frame
        self.previous = frame
        self.lit = self.lit_depth = None

    def restart(self) -> None:
        """Forget every frame. Ids keep counting."""
        self.previous = None
        self.keyframe = None
        self.lit = self.lit_depth = None
        self.fixed = FixedCheck(self.config)
        self.emitter = EmitterCheck(self.config.emitter)
        self.choice = GuideChoice(self.config)
        self.recovery.frames = []
        self.movers = NO_MOVERS
        self.inertial.start_anew()
        self.reset_count += 1
