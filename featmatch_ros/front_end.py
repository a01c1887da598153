"""`FrontEnd`: the one chain from a rig's images to tracks, pose and places."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from featmatch_ros.errors import InputError, StaleFrameError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.geometry.se3 import checked_rigid, inverse
from featmatch_ros.keywords import Keywords
from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import NetworkUser
from featmatch_ros.odometry.build import loading_estimator
from featmatch_ros.odometry.odometry import Odometry, Pose
from featmatch_ros.odometry.status import Status
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.places.status import MapPose, Revisit
from featmatch_ros.places.view import Shot
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.image_like import ImageLike
from featmatch_ros.sensors.imu import ImuSample
from featmatch_ros.tracking.inputs import Images
from featmatch_ros.tracking.launches import Predictor
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Tracks


@dataclass(frozen=True, eq=False)
class Result:
    """What became of one frame. The tuples have an entry for each head: None if it had no image."""

    matches: tuple[Matches | None, ...]  # also None unless they were asked for
    tracks: tuple[Tracks | None, ...]  # also None if only matches were asked for
    pose: Pose | None = None  # None while it is lost
    status: Status | None = None  # None if the odometry has not run
    map_pose: MapPose | None = None  # None without a map, or until the rig is located in it
    revisits: tuple[Revisit, ...] = ()  # if the mapper has a `revisit_age`


class _Submitted(NamedTuple):
    heads: list[Images | None]
    guess: np.ndarray | None


class FrontEnd:
    """Takes the fields of `Settings` as keywords. For one thread at a time, but any may add IMU samples.

    with FrontEnd(read_calibration("camchain.yaml")) as front_end:
        result = front_end.update([left, right], stamp)

    `odometry` is True for one with its defaults, False for none, or an `Odometry`; the attribute may be
    replaced between frames. With `max_places`, `mapper` is a `Mapper` of that capacity, which works beside
    the frames if `live`. With `share`, it uses another's engines. `mask` is the first head's, and `masks`
    has one for each head instead.
    """

    def __init__(
        self,
        cameras: Rig | Iterable[Camera | None] = (),
        *,
        odometry: Odometry | bool = True,
        max_places: int = 0,
        live: bool = False,
        masks: Sequence[str] = (),
        share: NetworkUser | None = None,
        private_context: bool = False,
        **options: Unpack[Keywords],
    ) -> None:
        self.rig = rig = cameras if isinstance(cameras, Rig) else Rig.of(cameras)
        if isinstance(masks, str) or len(masks) > len(rig.heads):
            raise InputError(f"masks must be a list with a file for each of the {len(rig.heads)} head(s)")
        self.trackers: list[Tracker] = []  # one for each head
        self._submitted: _Submitted | None = None
        with ExitStack() as stack:
            with loading_estimator() if odometry is True else nullcontext():
                for index, head in enumerate(rig.heads):
                    if index < len(masks):
                        options["mask"] = masks[index]
                    tracker = Tracker(
                        *rig.cameras_of(head), share=share, private_context=private_context, **options
                    )
                    self.trackers.append(stack.enter_context(tracker))
                    share, options = self.trackers[0], {"mask": ""}
            self.odometry = Odometry() if odometry is True else odometry or None
            self.mapper: Mapper | None = None  # it may be replaced by one that the caller closes
            if max_places:
                self.mapper = stack.enter_context(closing(Mapper(self.trackers[0], max_places, live=live)))
            self._open = stack.pop_all()

    def add_imu(self, stamp: float, gyro: ArrayLike, accel: ArrayLike) -> None:
        """One sample, as for `Tracker.add_imu`."""
        self.add_sample(ImuSample.of(stamp, gyro, accel))

    def add_sample(self, sample: ImuSample) -> None:
        """One sample with an exact stamp."""
        for tracker in self.trackers:
            tracker.add_sample(sample)

    def update(
        self,
        images: Frame | Sequence[ImageLike | None],
        stamp: float | None = None,
        *,
        depths: Sequence[np.ndarray | None] = (),
        masks: Sequence[np.ndarray | None] = (),
        guess: np.ndarray | None = None,
        matches: bool = False,
        descriptors: bool = False,
    ) -> Result:
        """`submit` and `collect` in one."""
        self.submit(
            images, stamp, depths=depths, masks=masks, guess=guess, matches=matches, descriptors=descriptors
        )
        return self.collect()

    def submit(
        self,
        images: Frame | Sequence[ImageLike | None],
        stamp: float | None = None,
        *,
        depths: Sequence[np.ndarray | None] = (),
        masks: Sequence[np.ndarray | None] = (),
        guess: np.ndarray | None = None,
        matches: bool = False,
        descriptors: bool = False,
        tracks: bool = True,
        predict: Predictor | None = None,
    ) -> None:
        """Start on a frame. A GPU works on it until `collect`, and until then its arrays must not change.

        `images`, `depths` and `masks` have an entry for each camera, and `stamp` is seconds; a `Frame` holds
        all four. `guess` is wheel odometry's pose of the first camera. `matches` and `descriptors` make the
        networks run on this frame, and change no track. Without `tracks` the frame is only matched, and all
        tracks end. A frame that any head refuses changes none, but its IMU samples count.
        `predict` guides the trackers in place of the odometry, as for `Tracker.submit`.
        """
        if self._submitted:
            raise InputError("collect the last frame before submitting the next")
        frame = self._frame(images, stamp, depths, masks)
        for sample in frame.imu:  # even a refused frame's, which would otherwise leave a gap
            self.add_sample(sample)
        guess = None if guess is None else checked_rigid(guess, "the guess")
        if frame.cameras:
            self._calibrate(Rig(tuple(frame.cameras), self.rig.heads))
        heads = [frame.of_head(head) for head in self.rig.heads]
        checked = {
            index: self.trackers[index].check(head, tracks) for index, head in enumerate(heads) if head
        }
        self._check_stamp(frame.stamp_ns, checked)
        if self.mapper is not None:
            self.mapper.set_frame_in_hand(True)
        for index, head in checked.items():
            guide = predict or partial(self._predict, index, guess)
            self.trackers[index].submit(head, frame.stamp_ns, descriptors, tracks, guide, matches)
        self._submitted = _Submitted([checked.get(index) for index in range(len(heads))], guess)

    def _calibrate(self, rig: Rig) -> None:
        """Give the trackers those of the cameras that are new to them."""
        if len(rig.cameras) != len(self.rig.cameras):
            raise InputError(f"a frame's cameras must be all {len(self.rig.cameras)} of the rig's")
        for tracker, head in zip(self.trackers, rig.heads, strict=True):
            left, right = rig.cameras_of(head)
            if left is not tracker.camera or right is not tracker.right_camera:
                tracker.calibrate(left, right)

    def _check_stamp(self, stamp_ns: int | None, heads: Iterable[int]) -> None:
        """Every head is asked, so that all see a run of late frames and take it for a jump together."""
        refusal = None
        for index in heads:
            try:
                self.trackers[index].check_stamp(stamp_ns)
            except StaleFrameError as error:
                refusal = refusal or error
        if refusal:
            raise refusal

    def _predict(self, head: int, guess: np.ndarray | None, stamp_ns: int) -> np.ndarray | None:
        """A head's camera at the stamp from the one at the last frame [4, 4], as the odometry expects it."""
        motion = self.odometry.motion_to(stamp_ns, guess) if self.odometry else None
        if motion is None or head == 0:
            return motion
        first, camera = self.trackers[0].camera, self.trackers[head].camera
        if first is None or camera is None:
            return None
        head_from_first = inverse(camera.pose) @ first.pose
        return np.asarray(head_from_first @ motion @ inverse(head_from_first))

    def _frame(
        self,
        images: Frame | Sequence[ImageLike | None],
        stamp: float | None,
        depths: Sequence[np.ndarray | None],
        masks: Sequence[np.ndarray | None],
    ) -> Frame:
        if isinstance(images, Frame) and (stamp is not None or len(depths) or len(masks)):
            raise InputError("a Frame holds its own stamp, depths and masks")
        stamp_ns = None if stamp is None else nanoseconds(stamp)
        frame = images if isinstance(images, Frame) else Frame(stamp_ns, images, depths, masks)
        count = len(self.rig.cameras)
        for name in ("images", "depths", "masks"):
            entries = getattr(frame, name)
            if not isinstance(entries, (list, tuple)) or len(entries) > count:
                raise InputError(f"{name} must be a list with an entry for each of the {count} camera(s)")
        return frame

    def collect(self) -> Result:
        """Finish the frame that was submitted: its tracks, its pose, and then its pose in the map."""
        submitted, self._submitted = self._submitted, None
        if submitted is None:
            raise InputError("no frame has been submitted")
        found = [
            tracker.collect() if head else (None, None)
            for tracker, head in zip(self.trackers, submitted.heads, strict=True)
        ]
        matches, tracks = zip(*found, strict=True)
        odometry, pose, status = self.odometry, None, None
        if odometry is not None and tracks.count(None) < len(tracks):
            if len(tracks) > 1:
                odometry.mount([each.camera.pose if each.camera else np.eye(4) for each in self.trackers])
            pose, status = odometry.update(tracks, submitted.guess), odometry.status
            self._correct_pairs(odometry, tracks)
        result = Result(matches, tracks, pose, status)
        return result if self.mapper is None else self._mapped(self.mapper, submitted, result)

    def _mapped(self, mapper: Mapper, submitted: _Submitted, result: Result) -> Result:
        """Show the mapper each head's images."""
        waypoint = None
        for head, (images, tracks) in enumerate(zip(submitted.heads, result.tracks, strict=True)):
            if images is None or tracks is None:
                continue
            shot = Shot(head, images, tracks, self.trackers[head].camera, self.trackers[head].right_camera)
            odometry = self.odometry if tracks.calibrated else None
            if odometry and result.pose and (waypoint := odometry.waypoint(head)):
                mapper.add_frame(shot, waypoint)
            elif result.pose or odometry is None:  # a lost frame is no place
                mapper.add_keyframe(shot)
        result = replace(result, map_pose=mapper.pose_at(waypoint), revisits=mapper.take_revisits())
        mapper.set_frame_in_hand(False)
        return result

    def _correct_pairs(self, odometry: Odometry, tracks: Sequence[Tracks | None]) -> None:
        """Have the trackers use each right camera's rotation as the odometry has measured it."""
        for head, seen in enumerate(tracks):
            if seen is not None and seen.left_from_right is not None:
                self.trackers[head].correct_stereo(odometry.stereo_rotation(head))

    def reset(self) -> None:
        """End all tracks, and drop a frame that has not been collected. The pose and the places stay."""
        self._submitted = None
        for tracker in self.trackers:
            tracker.reset()
        if self.mapper is not None:
            self.mapper.reset()

    def close(self) -> None:
        """Free its features, and the engines unless they belong to another."""
        self._open.close()

    def __enter__(self) -> "FrontEnd":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
