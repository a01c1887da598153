"""The tracker's arithmetic on a GPU. The state stays the host's, and goes along with each request."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import GrowingBuffer
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.backend import Backend, Completed, Outcome, Refinement, RightImage, Stereo
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cuda.graph import LaunchGraph
from featmatch_ros.tracking.cuda.guides import GuideBuffer
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.cuda.refine import RefineGraph
from featmatch_ros.tracking.cuda.requests import lens_of, rotation_members, tracks_in, write_tracks
from featmatch_ros.tracking.cuda.structs import CAPACITY, Way
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.keyframe import Overlap
from featmatch_ros.tracking.spacing import cell_side, seed_spacing
from featmatch_ros.tracking.state import NO_TRACKS, Followed, Picture, TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Stream


class CudaOutcome(NamedTuple):
    """An `Outcome`, copied from pinned memory."""

    located: int
    followed: Followed
    completed: Completed


def _write_sightings(rows: np.ndarray, tracks: TrackState) -> int:
    """Into the first rows of an array of `Sighting`. Returns how many those are."""
    count = tracks.size
    rows["id"][:count] = tracks.ids
    rows["point"][:count] = tracks.points
    rows["normalised"][:count] = tracks.normalised
    return count


class CudaBackend(Backend):
    """Lasts as long as the device, and serves the streams that have its `config`, one thread at a time."""

    def __init__(self, device: Device, config: TrackerConfig) -> None:
        self._device = device
        kernels = TrackingKernels(device, config)
        self._graph = LaunchGraph(device, kernels)
        self._refine_graph = RefineGraph(device, kernels)
        self._in_time, self._in_stereo = GuideBuffer(device.arena), GuideBuffer(device.arena)
        self._buffers = {
            name: GrowingBuffer(device.arena, np.uint8)
            for name in ("before", "after", "right", "mask", "half")
        }
        self._is_stereo = False

    def _uploaded(self, buffer: str, pixels: np.ndarray) -> int:
        on_device = self._buffers[buffer].reserve(pixels.shape)
        self._device.write(on_device, pixels)
        return on_device.address

    def _picture(self, buffer: str, picture: Picture) -> tuple[int, int, int]:
        """The `Picture` of picture.cuh. The image is uploaded unless its slot has it."""
        slot = picture.slot
        if isinstance(slot, GpuSlot) and slot.image:
            return slot.image.address, slot.image.shape[1], slot.image.shape[0]
        return self._uploaded(buffer, picture.grey), picture.grey.shape[1], picture.grey.shape[0]

    def _mask(self, frame: TrackedFrame) -> int:
        """The address of its mask, likewise; 0 for none."""
        mask, slot = frame.view.mask, frame.view.slot
        if mask is None:
            return 0
        return slot.mask.address if isinstance(slot, GpuSlot) and slot.mask else self._uploaded("mask", mask)

    def start(
        self,
        stream: Stream,
        source: TrackedFrame | None,
        target: TrackedFrame,
        guide: Guide | None,
        right: RightImage | None,
    ) -> None:
        graph, settings, config = self._graph, stream.settings, stream.config
        self._device.enter()
        if graph.is_running:  # an error has kept the last launch from being finished
            graph.wait()
        tracks = (source or target).tracks
        if tracks.size > CAPACITY:  # a recovery may bring more
            tracks = tracks.select(np.arange(CAPACITY))
        movers = stream.movers.points[-CAPACITY:]
        graph.request["movers"][: len(movers)] = movers
        write_tracks(graph.request["tracks"], tracks)
        keyframe, previous = stream.keyframe, stream.previous
        way = Way.GIVEN if not (source and guide) else Way.REPEATED if guide.is_repeat else Way.LOCATED
        earlier = source or previous
        width, height = size = target.view.size
        self._is_stereo = right is not None
        graph.start(
            stereo=self._is_stereo,
            way=way.value,
            before=self._picture("before", source.picture) if source else 0,
            after=self._picture("after", target.picture),
            in_time=self._in_time.write(guide, tracks, config.guiding),
            mask=self._mask(target),
            half_size=self._buffers["half"].reserve(((height + 1) // 2, (width + 1) // 2)).address,
            first_id=stream.next_id,
            lens=lens_of(stream.camera),
            track_count=tracks.size,
            keyframe_count=_write_sightings(graph.request["in_keyframe"], keyframe.tracks) if keyframe else 0,
            right_count=_write_sightings(graph.request["in_right"], previous.right)
            if previous and right
            else 0,
            mover_count=len(movers),
            budget=settings.max_tracks,
            interval=target.seconds_since(earlier) if earlier else 1,
            match_threshold=settings.match_threshold,
            outlier_threshold=settings.outlier_threshold,
            cell=cell_side(size, settings.max_tracks),
            spacing=seed_spacing(size, settings.max_tracks, config.seeding),
            **rotation_members(rotation_between(source.attitude, target.attitude) if source else None),
            **(self._stereo_members(stream, tracks, right) if right else {}),
        )

    def _stereo_members(self, stream: Stream, tracks: TrackState, right: RightImage) -> dict[str, object]:
        right_from_left = np.eye(4) if stream.right_from_left is None else stream.right_from_left
        return {
            "right": self._picture("right", right.picture),
            "in_stereo": self._in_stereo.write(right.guide, tracks, stream.config.guiding),
            "right_lens": lens_of(stream.right_camera),
            "rig_rotation": right_from_left[:3, :3],
            "rig_translation": right_from_left[:3, 3],
            "epipolar_threshold": stream.settings.epipolar_threshold,
        }

    def finish(self) -> Outcome:
        graph = self._graph
        counts = graph.wait()
        moving = tracks_in(graph.rows("movers", counts.movers)) if counts.movers else NO_TRACKS
        followed = Followed(tracks_in(graph.rows("followed", counts.passed)), counts.in_view, moving)
        stereo = None
        if self._is_stereo:
            stereo = Stereo(
                graph.result["has_right"][: counts.tracks].astype(bool),
                tracks_in(graph.rows("right", counts.right)),
                graph.result["candidates"][: counts.tracks].copy(),
            )
        tracks = tracks_in(graph.rows("tracks", counts.tracks))
        completed = Completed(tracks, counts.seeds, Overlap(counts.shared, counts.travelled), stereo)
        return CudaOutcome(counts.located, followed, completed)

    def refine(self, job: Refinement) -> Callable[[], np.ndarray]:
        self._device.enter()
        return self._refine_graph.start(
            job, self._picture("before", job.before), self._picture("after", job.after)
        )
