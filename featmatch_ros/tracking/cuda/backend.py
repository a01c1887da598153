"""The tracker's arithmetic on a GPU. The tracks stay on the device unless the host has changed them."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import GrowingBuffer
from featmatch_ros.runtime.driver.side_stream import SideStream
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.backend import Backend, Completed, Outcome, Refinement, RightImage, Stereo
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cuda.graph import LaunchGraph
from featmatch_ros.tracking.cuda.guides import GuideBuffer
from featmatch_ros.tracking.cuda.pictures import GpuPicture, PicturePool
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.cuda.refine import RefineGraph
from featmatch_ros.tracking.cuda.requests import lens_of, rotation_members, tracks_in, write_tracks
from featmatch_ros.tracking.cuda.structs import CAPACITY, Resident, Way
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.keyframe import Overlap
from featmatch_ros.tracking.spacing import cell_side, seed_spacing
from featmatch_ros.tracking.state import NO_TRACKS, Followed, Picture, TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Stream

_NO_RIG = np.eye(4)


class CudaOutcome(NamedTuple):
    """An `Outcome`, copied from pinned memory."""

    located: int
    followed: Followed
    completed: Completed


def _write_sightings(rows: np.ndarray, tracks: TrackState) -> None:
    """Into the first rows of an array of `Sighting`."""
    count = tracks.size
    rows["id"][:count] = tracks.ids
    rows["point"][:count] = tracks.points
    rows["normalised"][:count] = tracks.normalised


class CudaBackend(Backend):
    """Lasts as long as the device, and serves the streams that have its `config`, one thread at a time."""

    def __init__(self, device: Device, config: TrackerConfig) -> None:
        self._device = device
        kernels, stream = TrackingKernels(device, config), SideStream(device)
        self._graph = LaunchGraph(device, kernels, stream)
        self._refine_graph = RefineGraph(device, kernels, stream)
        self._pictures = PicturePool(device, kernels)
        self._in_time, self._in_stereo = GuideBuffer(device.arena), GuideBuffer(device.arena)
        self._mask_buffer = GrowingBuffer(device.arena, np.uint8)
        self._in_use: dict[str, Picture] = {}  # those that the queued work reads, by their part in it
        self._resident: dict[Resident, TrackState] = {}
        self._is_stereo = False

    def _settle(self) -> None:
        """Take the context. An error may have kept the last launch from being finished."""
        self._device.enter()
        if self._graph.is_running:
            self._graph.wait()

    def picture(self, grey: np.ndarray) -> Picture:
        self._settle()
        return self._pictures.picture(grey)

    def _members(self, part: str, picture: Picture) -> tuple[int, int, int]:
        """The `Picture` of picture.cuh. One in a slot has no pyramid, which only `refine` can do without."""
        slot = picture.slot
        if isinstance(slot, GpuSlot) and slot.image:
            return slot.image.address, slot.image.shape[1], slot.image.shape[0]
        if not isinstance(picture, GpuPicture):
            picture = self._pictures.picture(picture.grey)
        self._in_use[part] = picture
        if part != "right":  # that is copied while the GPU works on the left one
            _ = picture.grey
        return picture.members

    def _mask(self, frame: TrackedFrame) -> int:
        """The address of its mask, which is uploaded unless its slot has it; 0 for none."""
        mask, slot = frame.view.mask, frame.view.slot
        if mask is None:
            return 0
        if isinstance(slot, GpuSlot) and slot.mask:
            return slot.mask.address
        on_device = self._mask_buffer.reserve(mask.shape)
        self._device.write(on_device, mask)
        return on_device.address

    def _write_lists(self, lists: dict[Resident, TrackState]) -> int:
        """Into the request, but for those that the device still has. Gives their flags."""
        request, resident = self._graph.request, 0
        for kind, tracks in lists.items():
            if tracks is self._resident.get(kind):
                resident += kind.value
            elif kind is Resident.TRACKS:
                write_tracks(request["tracks"], tracks)
            elif tracks.size:
                _write_sightings(request["in_right" if kind is Resident.RIGHT else "in_keyframe"], tracks)
        self._resident = {Resident.KEYFRAME: lists[Resident.KEYFRAME]}
        return resident

    def start(
        self,
        stream: Stream,
        source: TrackedFrame | None,
        target: TrackedFrame,
        guide: Guide | None,
        right: RightImage | None,
    ) -> None:
        graph, settings, config = self._graph, stream.settings, stream.config
        self._settle()
        self._in_use.clear()
        tracks = (source or target).tracks
        if tracks.size > CAPACITY:  # a recovery may bring more
            tracks = tracks.select(np.arange(CAPACITY))
        movers = stream.movers.points[-CAPACITY:]
        graph.request["movers"][: len(movers)] = movers
        in_keyframe = stream.keyframe.tracks if stream.keyframe else NO_TRACKS
        in_right = stream.previous.right if stream.previous and right else NO_TRACKS
        way = Way.GIVEN if not (source and guide) else Way.REPEATED if guide.is_repeat else Way.LOCATED
        earlier, size = source or stream.previous, target.view.size
        setup = {
            "way": way.value,
            "before": self._members("before", source.picture) if source else 0,
            "after": self._members("after", target.picture),
            "in_time": self._in_time.write(guide, tracks, config.guiding),
            "mask": self._mask(target),
            "first_id": stream.next_id,
            "lens": lens_of(stream.camera),
            "track_count": tracks.size,
            "keyframe_count": in_keyframe.size,
            "right_count": in_right.size,
            "mover_count": len(movers),
            "budget": settings.max_tracks,
            "interval": target.seconds_since(earlier) if earlier else 1,
            "match_threshold": settings.match_threshold,
            "outlier_threshold": settings.outlier_threshold,
            "cell": cell_side(size, settings.max_tracks),
            "spacing": seed_spacing(size, settings.max_tracks, config.seeding),
            **rotation_members(rotation_between(source.attitude, target.attitude) if source else None),
            **(self._stereo_members(stream, tracks, right) if right else {}),
            "resident": self._write_lists(
                {Resident.TRACKS: tracks, Resident.RIGHT: in_right, Resident.KEYFRAME: in_keyframe}
            ),
        }
        self._is_stereo = right is not None
        graph.start(self._is_stereo, setup)
        if right:
            _ = self._in_use["right"].grey
            graph.start_right()

    def _stereo_members(self, stream: Stream, tracks: TrackState, right: RightImage) -> dict[str, object]:
        right_from_left = _NO_RIG if stream.right_from_left is None else stream.right_from_left
        return {
            "right": self._members("right", right.picture),
            "in_stereo": self._in_stereo.write(right.guide, tracks, stream.config.guiding),
            "right_lens": lens_of(stream.right_camera),
            "rig_rotation": right_from_left[:3, :3],
            "rig_translation": right_from_left[:3, 3],
            "epipolar_threshold": stream.settings.epipolar_threshold,
        }

    def finish(self) -> Outcome:
        graph = self._graph
        self._device.enter()
        counts = graph.wait()
        moving = tracks_in(graph.result["movers"][: counts.movers]) if counts.movers else NO_TRACKS
        followed = Followed(tracks_in(graph.result["followed"][: counts.passed]), counts.in_view, moving)
        stereo = None
        if self._is_stereo:
            stereo = Stereo(
                graph.result["has_right"][: counts.tracks].astype(bool),
                tracks_in(graph.result["right"][: counts.right]),
                graph.result["candidates"][: counts.tracks].copy(),
            )
        tracks = tracks_in(graph.result["tracks"][: counts.tracks])
        self._resident |= {Resident.TRACKS: tracks, Resident.RIGHT: stereo.right if stereo else NO_TRACKS}
        completed = Completed(tracks, counts.seeds, Overlap(counts.shared, counts.travelled), stereo)
        return CudaOutcome(counts.located, followed, completed)

    def refine(self, job: Refinement) -> Callable[[], np.ndarray]:
        self._device.enter()
        return self._refine_graph.start(
            job, self._members("first", job.before), self._members("second", job.after)
        )


class CudaBackends:
    """One for each user at a time. They last as long as the device, and are lent again."""

    def __init__(self, device: Device, config: TrackerConfig) -> None:
        self._device = device
        self._config = config
        self._all = [CudaBackend(device, config)]
        self._lent: WeakKeyDictionary[object, CudaBackend] = WeakKeyDictionary()

    def lend(self, user: object) -> CudaBackend:
        """It is the user's until `take_back`, or until the user is gone."""
        idle = [backend for backend in self._all if backend not in self._lent.values()]
        if not idle:
            self._device.enter()
            self._all.append(CudaBackend(self._device, self._config))
        self._lent[user] = backend = (idle or self._all)[-1]
        return backend

    def take_back(self, user: object) -> None:
        """It does nothing if the user has none."""
        self._lent.pop(user, None)
