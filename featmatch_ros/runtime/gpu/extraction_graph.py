"""One size of image to features: the buffers, the contexts, and a CUDA graph for each layout of samples."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from featmatch_ros.runtime.driver.device import CudaGraph, Device
from featmatch_ros.runtime.driver.kernel import Kernels, blocks
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray, Shape
from featmatch_ros.runtime.gpu.convolutions import WARP, Convolutions, Plan
from featmatch_ros.runtime.gpu.kernels.program import SCORE_BINS, SCORE_CELLS, SHORTLIST_THREADS
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.gpu.upload import Upload, gather_grey
from featmatch_ros.runtime.pipeline import Fit, Source
from featmatch_ros.runtime.trt.engine import Bindings, Context, Engine
from featmatch_ros.sensors.colour import Colour, Layout
from featmatch_ros.sensors.device_image import DeviceImage

THREADS = 256  # per block, in the kernels that take any number
NMS_THREADS = 512
SHORTLIST_BLOCKS = 32
TOP_K_BLOCKS = 256
CELL = 8  # pixels along each side of one of SuperPoint's cells


@dataclass(frozen=True)
class Network:
    """What all graphs share."""

    device: Device
    kernels: Kernels
    convolutions: Convolutions | None
    dense: Engine
    describe: Engine | None  # None where our kernels finish the heads
    nms_tile: int
    spare_slot: GpuSlot  # takes the results of the run that precedes a capture


class _Kind(NamedTuple):
    """What sets the graphs of one size apart."""

    shape: Shape  # of the samples
    layout: Layout | None  # None for a `DeviceImage`


class ExtractionGraph:
    """`arena` owns all that it holds."""

    def __init__(self, network: Network, fit: Fit) -> None:
        self._network = network
        self._kernels = network.kernels
        self.fit = fit
        self._captured: dict[_Kind, tuple[Upload, CudaGraph]] = {}
        with Arena() as arena:
            self._image = arena.empty((1, 1, fit.padded_height, fit.padded_width), np.float32)
            self._candidates = arena.empty((fit.width * fit.height,), np.uint64)  # all may tie for a maximum
            self._shortlist = arena.empty(self._candidates.shape, np.uint64)
            self._histogram = arena.empty((SCORE_BINS,), np.int32)
            network.device.clear(self._histogram)
            # The engines' addresses are fixed, so features are made here and then copied to the slot.
            self._features = arena.empty((), network.spare_slot.features.dtype)
            self._bind_engines(arena)
            self._detector = self._plan_detector(arena)
            self._tensors |= self._detector.tensors
            self._capture(arena, _Kind((fit.source_height, fit.source_width), Layout.GREY))
            self.arena = arena.pop_all()

    def _capture(self, arena: Arena, kind: _Kind) -> None:
        for context in self._contexts:  # another size may have used them since
            self._bindings.bind(context, {})
        upload = Upload(arena, kind.shape, kind.layout)
        upload.write(self._network.spare_slot, None, threshold=np.inf)
        self._captured[kind] = upload, self._network.device.capture(arena, partial(self._enqueue, upload))

    def _bind_engines(self, arena: Arena) -> None:
        network = self._network
        fit = self.fit
        given = {
            "image": self._image,
            "keypoints": self._features.field("keypoints").field("positions"),
            "descriptors": self._features.field("descriptors"),
        }
        self._stem = Plan([], {})
        if network.convolutions:
            self._stem = network.convolutions.plan_stem(arena, self._image)
        given |= self._stem.tensors
        shapes = {name: array.shape for name, array in given.items()}
        self._dense = Context(network.dense, arena, shapes)
        shapes |= {name: self._dense.shape(name) for name in network.dense.outputs}
        self._describe = None
        if network.describe:
            self._describe = Context(network.describe, arena, {**shapes, "region": (4,)})
        self._contexts = [context for context in (self._dense, self._describe) if context]
        self._bindings = Bindings(self._contexts, arena, given)
        self._tensors = self._bindings.tensors
        if "region" in self._tensors:
            network.device.write(self._tensors["region"], np.array(fit.region, np.float32))

    def _plan_detector(self, arena: Arena) -> Plan:
        """What leads from the dense engine's outputs to `scores`."""
        tensors = self._tensors
        if "context" in tensors:
            assert self._network.convolutions
            return self._network.convolutions.plan_detector(arena, tensors["fine"], tensors["context"])
        if "logits" not in tensors:
            return Plan([], {})
        _, rows, columns, _ = tensors["logits"].shape
        scores = arena.empty((1, 1, CELL * rows, CELL * columns), np.float32)
        launch = partial(
            self._kernels["score_cells"],
            (blocks(columns, SCORE_CELLS), blocks(rows, SCORE_CELLS)),
            CELL * (SCORE_CELLS + 2) ** 2,
            logits=tensors["logits"],
            columns=columns,
            rows=rows,
            scores=scores,
        )
        return Plan([launch], {"scores": scores})

    def _enqueue(self, upload: Upload) -> None:
        """A frame's work, in order."""
        upload.enqueue(self._network.device, self._kernels)
        self._resize_and_pad(upload.grey)
        for launch in (*self._stem.launches, self._dense.enqueue, *self._detector.launches):
            launch()
        self._select_keypoints(upload.request)
        if self._describe:
            self._describe.enqueue()
        else:
            self._sample_cells()
        self._store_in_slot(upload)

    def _resize_and_pad(self, grey: DeviceArray) -> None:
        fit = self.fit
        left, top, width, height = fit.region
        self._kernels["resize_and_pad"](
            (blocks(fit.padded_width, THREADS), fit.padded_height),
            THREADS,
            source=grey,
            source_width=fit.source_width,
            source_height=fit.source_height,
            image=self._image,
            padded_width=fit.padded_width,
            left=left,
            top=top,
            width=width,
            height=height,
        )

    def _select_keypoints(self, request: DeviceArray) -> None:
        left, top, image_width, image_height = self.fit.region
        *_, rows, stride = self._tensors["scores"].shape
        scores = self._tensors["scores"].starting_at(0, 0, top, left)
        # SuperPoint scores whole cells only, so its map can be smaller than the image.
        width = min(image_width, stride)
        height = min(image_height, rows)
        self._kernels["suppress_non_maxima"](
            (blocks(width, self._network.nms_tile), blocks(height, self._network.nms_tile)),
            NMS_THREADS,
            request=request,
            scores=scores,
            stride=stride,
            width=width,
            height=height,
            image_width=image_width,
            image_height=image_height,
            candidates=self._candidates,
            histogram=self._histogram,
        )
        self._kernels["shortlist_candidates"](
            (SHORTLIST_BLOCKS, 1),
            SHORTLIST_THREADS,
            request=request,
            candidates=self._candidates,
            histogram=self._histogram,
            shortlist=self._shortlist,
        )
        self._kernels["select_top_k"](
            (TOP_K_BLOCKS, 1),
            THREADS,
            request=request,
            shortlist=self._shortlist,
            histogram=self._histogram,
            scores=scores,
            stride=stride,
            width=width,
            height=height,
            out=self._features.field("keypoints"),
        )

    def _sample_cells(self) -> None:
        vectors = self._tensors["vectors"]
        _, rows, columns, _ = vectors.shape
        capacity, _ = self._tensors["keypoints"].shape
        self._kernels["sample_cells"](
            (blocks(capacity * WARP, THREADS), 1),
            THREADS,
            vectors=vectors,
            columns=columns,
            rows=rows,
            features=self._features,
        )

    def _store_in_slot(self, upload: Upload) -> None:
        self._kernels["store_in_slot"](
            (blocks(self._features.nbytes // 16, THREADS), 1),
            THREADS,
            request=upload.request,
            features=self._features,
            source=upload.grey,
            source_bytes=upload.grey.nbytes,
        )

    def read_tensors(self) -> dict[str, np.ndarray]:
        """What the last run computed on its way."""
        return {name: self._network.device.read(array) for name, array in self._tensors.items()}

    def start(self, slot: GpuSlot, pixels: Source, threshold: float) -> None:
        """Queue the extraction of these pixels into this slot. The last one must have ended."""
        if isinstance(pixels, DeviceImage):
            samples, kind = None, _Kind(pixels.shape, None)
        elif isinstance(pixels, Colour):
            samples, kind = pixels.samples, _Kind(pixels.samples.shape, pixels.layout)
        else:
            samples, kind = pixels, _Kind(pixels.shape, Layout.GREY)
        if kind not in self._captured:
            self._capture(self.arena, kind)
        upload, launch = self._captured[kind]
        slot.expect(self.fit)
        upload.write(slot, samples, threshold)
        if isinstance(pixels, DeviceImage):
            gather_grey(self._kernels, pixels, upload.grey)
        launch()
