"""The tracker's arithmetic on a GPU. The tracks stay on the device unless the host has changed them."""

from collections.abc import Callable, Sequence
from operator import is_
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import GrowingBuffer
from featmatch_ros.runtime.driver.side_stream import SideStream
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.sensors.device_image import Grey
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.backend import Backend, Outcome, Refinement, RightImage
from featmatch_ros.tracking.config import EmitterTuning, TrackerConfig
from featmatch_ros.tracking.cuda.graph import LaunchGraph
from featmatch_ros.tracking.cuda.guides import GuideBuffer
from featmatch_ros.tracking.cuda.outcome import CudaOutcome
from featmatch_ros.tracking.cuda.pictures import GpuPicture, PicturePool
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.cuda.refine import RefineGraph
from featmatch_ros.tracking.cuda.requests import lens_of, rotation_members, write_tracks
from featmatch_ros.tracking.cuda.structs import CAPACITY, Resident, Way
from featmatch_ros.tracking.emitter import Look
from featmatch_ros.tracking.guide import BY_FLOW, Guide
from featmatch_ros.tracking.spacing import cell_side, seed_spacing
from featmatch_ros.tracking.state import NO_TRACKS, Picture, TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Stream

_NO_PICTURE = 0, 0, 0
_TRACKS, _RIGHT, _KEYFRAME = map(int, Resident)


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
        self._guide_buffers = {name: GuideBuffer(device.arena) for name in ("in_time", "in_stereo")}
        self._mask_buffer = GrowingBuffer(device.arena, np.uint8)
        self._in_use: dict[str, Picture] = {}  # those that the queued work reads, by their part in it
        # What the request and the device hold from the last launch.
        self._resident: tuple[TrackState | None, ...] = None, None, None  # in the order of `Resident`
        self._size, self._conditions = (0, 0), cast(tuple[object, ...], ())
        self._by_flow: set[str] = set()
        self._has_rotation = True
        self._is_stereo = False
        self._outcome: CudaOutcome | None = None  # the last, until the backend is next used

    def _settle(self) -> None:
        """Take the context, and let the last launch end. An error may have kept it from being finished."""
        self._device.enter()
        outcome, self._outcome = self._outcome, None
        if outcome:
            tracks, _, _, stereo = outcome.completed
            self._resident = tracks, stereo.right if stereo else NO_TRACKS, self._resident[2]
        elif self._graph.is_running:
            self._graph.wait()

    def picture(self, grey: Grey) -> Picture:
        self._settle()
        return self._pictures.picture(grey)

    def look(self, picture: Picture, tuning: EmitterTuning) -> Look:
        assert isinstance(picture, GpuPicture)
        self._device.wait()
        return picture.look()

    def _members(self, part: str, picture: Picture) -> tuple[int, int, int]:
        """The `Picture` of picture.cuh. One in a slot has no pyramid, which only `refine` can do without."""
        if not isinstance(picture, GpuPicture):
            slot = picture.slot
            if isinstance(slot, GpuSlot) and slot.image:
                return slot.image.address, slot.image.shape[1], slot.image.shape[0]
            picture = self._pictures.picture(picture.grey)
        self._in_use[part] = picture
        if part != "right":  # that is copied while the GPU works on the left one
            picture.load()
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

    def _write_lists(self, tracks: TrackState, in_right: TrackState, in_keyframe: TrackState) -> int:
        """Into the request, but for those that the device still has. Gives their `Resident` flags."""
        request, (own, right, keyframe), resident = self._graph.request, self._resident, 0
        if tracks is own:
            resident += _TRACKS
        else:
            write_tracks(request["tracks"], tracks)
        if in_right is right:
            resident += _RIGHT
        else:
            _write_sightings(request["in_right"], in_right)
        if in_keyframe is keyframe:
            resident += _KEYFRAME
        else:
            _write_sightings(request["in_keyframe"], in_keyframe)
        self._resident = None, None, in_keyframe
        return resident

    def _write_conditions(self, stream: Stream, size: tuple[int, int]) -> None:
        """What the cameras, the settings and the images' size decide, unless those are the last launch's."""
        settings, rig = stream.settings, stream.calibrated_rig
        conditions = settings, stream.camera, stream.right_camera, rig
        if size == self._size and all(map(is_, conditions, self._conditions)):
            return
        self._size, self._conditions = size, conditions
        right_from_left = np.eye(4) if rig is None else inverse(rig)
        self._graph.set(
            lens=lens_of(stream.camera),
            right_lens=lens_of(stream.right_camera),
            rig_rotation=right_from_left[:3, :3],
            rig_translation=right_from_left[:3, 3],
            budget=settings.max_tracks,
            match_threshold=settings.match_threshold,
            outlier_threshold=settings.outlier_threshold,
            epipolar_threshold=settings.epipolar_threshold,
            cell=cell_side(size, settings.max_tracks),
            spacing=seed_spacing(size, settings.max_tracks, stream.config.seeding),
        )

    def _write_leads(
        self, stream: Stream, tracks: TrackState, guides: Sequence[Guide | None], rotation: np.ndarray | None
    ) -> None:
        """The guides in time and in stereo, and the gyro's rotation. Those of an ordinary frame stay."""
        for name, guide in zip(self._guide_buffers, guides, strict=True):
            if guide is not BY_FLOW or name not in self._by_flow:
                self._graph.set(
                    **{name: self._guide_buffers[name].write(guide, tracks, stream.config.guiding)}
                )
                (self._by_flow.add if guide is BY_FLOW else self._by_flow.discard)(name)
        if rotation is not None or self._has_rotation:
            self._graph.set(**rotation_members(rotation))
            self._has_rotation = rotation is not None

    def start(
        self,
        stream: Stream,
        source: TrackedFrame | None,
        target: TrackedFrame,
        guide: Guide | None,
        right: RightImage | None,
    ) -> None:
        graph, previous, movers = self._graph, stream.previous, stream.movers.points[-CAPACITY:]
        self._settle()
        self._in_use.clear()
        tracks = (source or target).tracks
        if tracks.size > CAPACITY:  # a recovery may bring more
            tracks = tracks.select(np.arange(CAPACITY))
        if len(movers):
            graph.request["movers"][: len(movers)] = movers
        self._write_conditions(stream, target.view.size)
        rotation = rotation_between(source.attitude, target.attitude) if source else None
        self._write_leads(stream, tracks, (guide, right.guide if right else BY_FLOW), rotation)
        in_keyframe = stream.keyframe.tracks if stream.keyframe else NO_TRACKS
        in_right = previous.right if previous and right else NO_TRACKS
        way = Way.GIVEN if not (source and guide) else Way.REPEATED if guide.is_repeat else Way.LOCATED
        earlier = source or previous
        self._is_stereo = right is not None
        changing = (
            way,
            self._members("before", source.picture) if source else _NO_PICTURE,
            self._members("after", target.picture),
            self._members("right", right.picture) if right else _NO_PICTURE,
            self._mask(target),
            stream.next_id,
            *(tracks.size, in_keyframe.size, in_right.size, len(movers)),
            target.seconds_since(earlier) if earlier else 1,
            stream.correction,
            self._write_lists(tracks, in_right, in_keyframe),
        )
        graph.follow(changing)
        if right:
            self._in_use["right"].load()
        graph.complete(self._is_stereo)

    def finish(self) -> Outcome:
        self._device.enter()
        self._outcome = CudaOutcome(self._graph, self._is_stereo)
        return self._outcome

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
