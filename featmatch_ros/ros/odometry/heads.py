"""The odometry's cameras, and where each sits on the robot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.se3 import inverse, log
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.odometry.odometry import Pose
from featmatch_ros.ros.base.stored_cameras import PLACEHOLDER, StoredCameras, stored_cameras
from featmatch_ros.ros.base.transforms import TransformTree
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.mounting import RIGID, Mounting, MountingFinder
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.imu_health import SOUND, ImuHealth
from featmatch_ros.tracking.tracks import Tracks


def read_stored(settings: OdometrySettings) -> list[StoredCameras]:
    """For each head. A file that describes one head cannot say where the others are, so it is the first's."""
    files = [settings.calibration] if settings.calibration else []
    found = [stored_cameras(files, settings.cameras, name) for name in settings.head_names]
    if found[0].is_of_rig or PLACEHOLDER in settings.calibration:
        return found
    return [found[0], *(StoredCameras([]) for _ in found[1:])]


@dataclass(eq=False)
class Head:
    """One of `cameras`. Stamps are nanoseconds."""

    number: int
    name: str
    finder: MountingFinder
    stored: StoredCameras
    cameras: Sequence[Camera]  # its tracker's, or else the file's; left first
    body_from_camera: np.ndarray | None = None  # [4, 4], once it has joined
    stamp: int | None = None  # of its last frame, used or not
    tracks: Tracks | None = None  # the last that were used
    pose: Pose | None = None  # which those gave
    carries_until: float = -math.inf  # the stamp at which its next frame is overdue, if the last was located
    imu_health: ImuHealth = SOUND  # as its tracker has judged it
    why_left_out: str = ""


class Heads:
    """The `body` is the head whose optical frame the library's poses are of: the first that is mounted."""

    def __init__(
        self, transforms: TransformTree, settings: OdometrySettings, stored: Sequence[StoredCameras]
    ) -> None:
        self.all = [
            Head(number, name, MountingFinder(transforms, settings, name), own, own.cameras)
            for number, (name, own) in enumerate(zip(settings.head_names, stored, strict=True))
        ]
        self.body: Head | None = None
        self.mounting: Mounting | None = None  # the body's
        self.version = 0  # rises whenever a mounting may have changed
        self._base = settings.base_frame
        self._transforms = transforms
        self._placed: set[Head] = set()  # whose mountings hold for as long as these are the same:
        self._placed_for: tuple[int, list[str]] | None = None  # TF's version, and the heads' frames
        self._stamp = 0  # of `mounting`

    @property
    def joined(self) -> list[tuple[Head, np.ndarray]]:
        """The heads that have joined, the body first, each with its body_from_camera [4, 4]."""
        found = [(head, head.body_from_camera) for head in self.all if head.body_from_camera is not None]
        return sorted(found, key=lambda each: each[0] is not self.body)

    def move_against(self, frame: str) -> bool:
        """Whether TF has a moving joint between a frame and any head."""
        return any(self._transforms.moves(frame, head.finder.frame) for head in self.all)

    def place(self, head: Head, frame_id: str, stamp: int) -> str:
        """Bring the mountings up to date for a frame. Gives why its head is left out, if it is.

        The head becomes the body if that has no mounting, and then all others have to join again.
        """
        head.finder.frame_id = frame_id
        given = self._transforms.version, [each.finder.frame for each in self.all]
        is_moving = self.move_against(self._base) or self.move_against(head.finder.frame)
        if given != self._placed_for or is_moving or (self.mounting and self.mounting.joint_twist.any()):
            self._placed.clear()
            self._placed_for = given
        if head not in self._placed:
            head.why_left_out = self._place(head, stamp)
            self._placed.add(head)
            self.version += 1
        self._stamp = stamp
        return head.why_left_out

    def mounting_at(self, stamp: int) -> Mounting | None:
        """The body's at a stamp after the last frame."""
        if self.body is None or not self.move_against(self._base):
            return self.mounting
        base_from_body = self._base_from(self.body, self._in_tf(stamp))
        return self.mounting if base_from_body is None else self._moved_to(base_from_body, stamp)

    def _in_tf(self, stamp: int) -> dict[Head, np.ndarray]:
        """base_from_camera [4, 4] of the heads that TF joins to the base."""
        found = {head: head.finder.find(stamp) for head in self._with_own_frames()}
        return {head: mounting for head, mounting in found.items() if mounting is not None}

    def _moved_to(self, base_from_body: np.ndarray, stamp: int) -> Mounting:
        last = self.mounting
        if last is None or last.stand_in:
            return Mounting(base_from_body)
        twist = last.joint_twist if stamp <= self._stamp else np.zeros(6)
        if stamp > self._stamp and not np.array_equal(base_from_body, last.base_from_camera):
            twist = log(base_from_body @ inverse(last.base_from_camera)) * SECOND / (stamp - self._stamp)
        return Mounting(base_from_body, last.origin, twist)

    def _place(self, head: Head, stamp: int) -> str:
        in_tf = self._in_tf(stamp)
        known = in_tf or {self.all[0]: np.eye(4)}  # then only the heads' places against each other count
        base_from_camera = self._base_from(head, known)
        if base_from_camera is None:
            return self._why_unmounted(head)
        body = self.body
        base_from_body = self._base_from(body, known) if body else None
        if body is None or base_from_body is None:
            self._make_body(head)
            body, base_from_body = head, base_from_camera
        if in_tf:
            self.mounting = self._moved_to(base_from_body, stamp)
        else:
            frame = body.finder.frame or body.name or "camera"
            self.mounting = Mounting(body.finder.frame_from_camera, BODY_FROM_OPTICAL, stand_in=frame)
        if head is body:
            return ""
        body_from_camera = _stored_link(body, head)
        if body_from_camera is None:
            body_from_camera = inverse(base_from_body) @ base_from_camera
        if head.body_from_camera is None:
            head.body_from_camera = body_from_camera
        elif not np.allclose(body_from_camera, head.body_from_camera, rtol=0, atol=RIGID):
            return f"it has moved against {body.name} in TF. Move it back, or reset the odometry"
        return ""

    def _make_body(self, head: Head) -> None:
        for each in self.all:
            each.body_from_camera = each.tracks = each.pose = None
            each.carries_until = -math.inf
        self.body, head.body_from_camera, self.mounting = head, np.eye(4), None
        self._placed.clear()

    def _with_own_frames(self) -> list[Head]:
        """TF cannot tell apart two cameras whose images name the same frame, so that is the earlier one's."""
        frames = [head.finder.frame for head in self.all]
        return [head for head in self.all if frames.index(head.finder.frame) == head.number]

    def _base_from(self, head: Head, known: dict[Head, np.ndarray]) -> np.ndarray | None:
        """base_from_camera [4, 4], by way of a head for which that is `known`."""
        if head in known:
            return known[head]
        for other, base_from_other in known.items():
            link = _stored_link(other, head)
            if link is None and head in self._with_own_frames():
                link = other.finder.camera_from_other(head.finder)
            if link is not None:
                return np.asarray(base_from_other @ link)
        return None

    def _why_unmounted(self, head: Head) -> str:
        frame = head.finder.frame
        if head not in self._with_own_frames():
            return f"its mounting is unknown, since another camera has its frame, '{frame}'. Set camera_frame"
        return (
            f"its mounting is unknown: there is no TF from {self._base} to '{frame}'. Publish one, or set "
            "calibration to a file that has all cameras"
        )

    @property
    def why_not_of_base(self) -> str:
        """Empty if the pose is the base's."""
        if self.mounting is None or not (frame := self.mounting.stand_in):
            return ""
        root = self._transforms.lineage(frame)[-1]
        remedy = (
            "That frame has no parent in TF: publish its mounting"
            if root == frame
            else f"The root of its TF tree is '{root}': set base_frame to the robot's frame in that tree"
        )
        return f"there is no TF from {self._base} to '{frame}', so the pose is the camera's own. {remedy}"


def _stored_link(one: Head, other: Head) -> np.ndarray | None:
    """one_from_other [4, 4] by the calibration: from the rig's file, or by the IMU that both files have."""
    if not (one.stored.cameras and other.stored.cameras):
        return None
    first, second = one.stored.cameras[0], other.stored.cameras[0]
    if one.stored.is_of_rig:
        return np.asarray(inverse(first.pose) @ second.pose)
    if first.imu and second.imu:
        return np.asarray(first.imu.camera_from_imu @ inverse(second.imu.camera_from_imu))
    return None
