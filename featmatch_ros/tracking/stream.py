"""What the tracker carries from one frame to the next."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera, left_from_right
from featmatch_ros.matching.matches import Matches
from featmatch_ros.tracking.inertial import Inertial
from featmatch_ros.tracking.keyframe import KeyframeTuning, Overlap, is_keyframe
from featmatch_ros.tracking.movers import NO_MOVERS, Movers, MoverTuning
from featmatch_ros.tracking.recover import RecoverTuning, Recovery
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame, TrackState


class Outcome(NamedTuple):
    """What tracking has found, beside the tracks that it has put in the frame."""

    overlap: Overlap  # with the keyframe
    has_right: np.ndarray  # by track
    right_matches: Matches | None  # from the left image to the right, if there is one
    right_candidates: np.ndarray | None = None


class Stream:
    """One camera's stream, or a stereo pair's: the calibration, the frames that are held, and the gyro."""

    moving = MoverTuning()
    keyframing = KeyframeTuning()

    def __init__(self) -> None:
        self.camera: Camera | None = None
        self.right_camera: Camera | None = None
        self.left_from_right: np.ndarray | None = None
        self.previous: TrackedFrame | None = None
        self.keyframe: TrackedFrame | None = None
        self.recovery = Recovery(RecoverTuning())
        self.movers = NO_MOVERS
        self.inertial = Inertial()
        self.next_id = 0

    def calibrate(self, camera: Camera | None, right_camera: Camera | None) -> None:
        """The tracks carry on, without their history."""
        self.left_from_right = left_from_right(camera, right_camera) if camera and right_camera else None
        self.camera = camera
        self.right_camera = right_camera if camera else None
        self.inertial.calibrate(camera)
        for frame in self.held_frames():
            frame.tracks = frame.tracks.seen_at(frame.tracks.points, camera).with_rays()
            frame.right = NO_TRACKS

    def held_frames(self) -> list[TrackedFrame]:
        """Those whose features and images are still needed."""
        return [frame for frame in (self.previous, self.keyframe, *self.recovery.frames) if frame]

    def note_movers(self, carried: Movers, moving: TrackState) -> None:
        """Remember those `carried` into this frame, and its `moving` tracks, which must not come back."""
        self.movers = carried
        if moving.size:
            self.movers = carried.joined(moving)
            for held in self.held_frames():
                held.tracks = held.tracks.select(~np.isin(held.tracks.ids, moving.ids))

    def remember(self, frame: TrackedFrame, overlap: Overlap, budget: int) -> None:
        """Make it the previous frame, and the keyframe if that is due."""
        if is_keyframe(frame, self.keyframe, overlap, budget, self.keyframing):
            self.keyframe = frame
        self.previous = frame

    def restart(self) -> None:
        """Forget every frame. Ids keep counting."""
        self.previous = None
        self.keyframe = None
        self.recovery.frames = []
        self.movers = NO_MOVERS
        self.inertial.start_anew()
