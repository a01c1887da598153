"""Remembers the keyframes' poses, so that a place which is seen again after a loss gives the pose back.

The path falls into stretches, between which the view was gone for long or the motion was not measured. A fix
measures a frame of the present stretch from a keyframe of an earlier one. Once fixes are believed, the whole
stretch moves there, unless it is better known where it is:

    T' = T_keyframe Z (T_frame^-1 T)

Errors are perturbed on the right. Those of the three factors add up, each carried along by an adjoint.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.matrices import inverted
from featmatch_ros.geometry.se3 import adjoint, checked_covariance, checked_rigid, difference, inverse
from featmatch_ros.odometry.status import Reason
from featmatch_ros.sensors.clock import SECOND


@dataclass(frozen=True)
class AnchorTuning:
    """When fixes are believed."""

    reach_gate: float = 25.0  # the position's chi-square beyond which the camera cannot have got to a place
    agreement_gate: float = 40.0  # the chi-square beyond which two fixes show different spots
    confirmations: int = 2  # frames whose fixes must all agree
    long_loss: float = 2.0  # seconds without a view, after which even a measured pose may be poor
    recent_frames: int = 300  # by which a fix may be late


TUNING = AnchorTuning()


@dataclass(frozen=True, eq=False)
class Fix:
    """A frame's pose as it was measured from an earlier keyframe, which it has recognised."""

    stamp_ns: int
    place_stamp_ns: int  # the keyframe's
    place_from_current: np.ndarray  # [4, 4], between their optical frames
    covariance: np.ndarray  # [6, 6]: translation and then rotation, along the current optical axes
    place_name: str | int = ""  # in `Places`


def checked_fix(fix: Fix) -> Fix:
    """A copy of a caller's fix, or an error that says what is wrong with it."""
    transform = checked_rigid(fix.place_from_current, "a fix's pose")
    return replace(fix, place_from_current=transform, covariance=checked_covariance(fix.covariance))


def of_body(fix: Fix, body_from_camera: np.ndarray) -> Fix:
    """A camera's fix as that of the body that it is mounted on."""
    to_body, pose = adjoint(body_from_camera), body_from_camera @ fix.place_from_current
    covariance = to_body @ fix.covariance @ to_body.T
    return replace(fix, place_from_current=pose @ inverse(body_from_camera), covariance=covariance)


class UncertainPose(NamedTuple):
    """A pose or a motion, with its errors along the camera's axes at its end."""

    transform: np.ndarray  # [4, 4]
    covariance: np.ndarray  # [6, 6], of the errors that are independent from step to step
    sensitivity: np.ndarray = np.zeros((6, 36))  # to the calibration's, as in `Drift`

    def then(self, motion: "UncertainPose") -> "UncertainPose":
        """After a further motion."""
        back = adjoint(inverse(motion.transform))
        covariance = back @ self.covariance @ back.T + motion.covariance
        sensitivity = back @ self.sensitivity + motion.sensitivity
        return UncertainPose(self.transform @ motion.transform, covariance, sensitivity)

    def to(self, end: "UncertainPose") -> "UncertainPose":
        """The motion to an earlier or later pose of the same path, with the errors that arose in between."""
        transform = inverse(self.transform) @ end.transform
        carried = self.then(UncertainPose(transform, np.zeros((6, 6))))
        variances, axes = np.linalg.eigh(end.covariance - carried.covariance)
        return UncertainPose(
            transform, axes * np.abs(variances) @ axes.T, end.sensitivity - carried.sensitivity
        )

    @property
    def position_variance(self) -> float:
        """The sum over the three axes."""
        return float(self.covariance[:3, :3].trace() + np.square(self.sensitivity[:3]).sum())

    def chi_square(self, other: "UncertainPose", rows: slice = slice(6)) -> float:
        """Of the difference from an independent estimate of the same."""
        residual = difference(self.transform, other.transform)[rows]
        sensitivity = self.sensitivity - other.sensitivity
        covariance = self.covariance + other.covariance + sensitivity @ sensitivity.T
        return float(residual @ inverted(covariance[rows, rows]) @ residual)


class _Anchor(NamedTuple):
    pose: UncertainPose
    stretch: int


class _Link(NamedTuple):
    """A fix whose two ends have poses."""

    stamp_ns: int  # the frame's
    place: _Anchor
    measured: UncertainPose
    frame: UncertainPose

    def is_within_reach(self) -> bool:
        return self.measured.chi_square(self.place.pose.to(self.frame), slice(3)) < TUNING.reach_gate

    def agrees_with(self, other: "_Link") -> bool:
        """Whether both lead from this place to the other's frame alike."""
        by_this = self.measured.then(self.frame.to(other.frame))
        by_other = self.place.pose.to(other.place.pose).then(other.measured)
        return by_this.chi_square(by_other) < TUNING.agreement_gate

    def corrected(self, pose: UncertainPose) -> UncertainPose:
        """Where a pose of the frame's stretch truly is."""
        return self.place.pose.then(self.measured).then(self.frame.to(pose))


class Anchors:
    """The poses of the last `capacity` keyframes, and of the present stretch's recent frames."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._keyframes: dict[int, _Anchor] = {}  # by stamp, oldest first
        self._recent: dict[int, UncertainPose] = {}
        self._fixes: list[Fix] = []  # that have not been looked at
        self._links: list[_Link] = []
        self._stretch = 0
        self._stretches = 1

    def __len__(self) -> int:
        return len(self._keyframes)

    @property
    def is_adrift(self) -> bool:
        """Whether the oldest keyframe is of an earlier stretch."""
        return bool(self._keyframes) and next(iter(self._keyframes.values())).stretch < self._stretch

    @property
    def oldest_stamp_ns(self) -> int | None:
        """Of the keyframes; None without any."""
        return next(iter(self._keyframes), None)

    def start_stretch(self) -> None:
        """The motion to the next pose was not measured."""
        self._stretch = self._stretches
        self._stretches += 1
        self._recent = {}
        self._links = []

    def remember(self, stamp_ns: int, pose: UncertainPose, is_keyframe: bool) -> None:
        """A frame that was located."""
        if self._recent and stamp_ns - next(reversed(self._recent)) > TUNING.long_loss * SECOND:
            self.start_stretch()
        self._recent[stamp_ns] = pose
        if len(self._recent) > TUNING.recent_frames:
            del self._recent[next(iter(self._recent))]
        if is_keyframe:
            self._keyframes[stamp_ns] = _Anchor(pose, self._stretch)
            if len(self._keyframes) > self.capacity:
                del self._keyframes[next(iter(self._keyframes))]

    def add(self, fixes: Iterable[Fix]) -> None:
        """They wait for the next frame that is located."""
        self._fixes = [*self._fixes, *fixes][-TUNING.recent_frames :]

    def resolve(self, present: UncertainPose) -> tuple[UncertainPose | None, Reason | None]:
        """The true `present` pose if the new fixes settle it, and what there is to say about them."""
        if not self._fixes:
            return None, None
        links = [link for link in map(self._link, self._fixes) if link]
        self._fixes = []
        reachable = [link for link in links if link.is_within_reach()]
        if not reachable:
            return None, Reason.OUT_OF_REACH if links else None
        links = self._links + reachable
        stamps = sorted({link.stamp_ns for link in links})[-TUNING.confirmations :]
        self._links = links = [link for link in links if link.stamp_ns in stamps]
        if not all(first.agrees_with(second) for first, second in combinations(links, 2)):
            return None, Reason.LOOK_ALIKE
        earliest = min(link.place.stretch for link in links)
        links = [link for link in links if link.place.stretch == earliest]
        if len({link.stamp_ns for link in links}) < TUNING.confirmations:
            return None, None
        best = min(links, key=lambda link: link.measured.position_variance)
        corrected = best.corrected(present)
        if corrected.position_variance >= present.position_variance:
            self._join(earliest, lambda pose: pose)
            return None, None
        self._join(earliest, best.corrected)
        return corrected, Reason.RELOCALISED

    def _link(self, fix: Fix) -> _Link | None:
        place = self._keyframes.get(fix.place_stamp_ns)
        frame = self._recent.get(fix.stamp_ns)
        if place is None or frame is None or place.stretch >= self._stretch:
            return None
        return _Link(fix.stamp_ns, place, UncertainPose(fix.place_from_current, fix.covariance), frame)

    def _join(self, stretch: int, moved: Callable[[UncertainPose], UncertainPose]) -> None:
        """Make the present stretch a part of an earlier one."""
        for stamp_ns, anchor in self._keyframes.items():
            if anchor.stretch == self._stretch:
                self._keyframes[stamp_ns] = _Anchor(moved(anchor.pose), stretch)
        self._stretch = stretch
        self._recent = {}
        self._links = []
