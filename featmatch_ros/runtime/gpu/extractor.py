"""Image to features on the GPU: one upload and one CUDA graph per frame."""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from featmatch_ros.models.extractors.base import Extractor
from featmatch_ros.runtime.driver.kernel import Kernels
from featmatch_ros.runtime.driver.memory import Shape
from featmatch_ros.runtime.gpu.convolutions import Convolutions
from featmatch_ros.runtime.gpu.extraction_graph import ExtractionGraph, Network
from featmatch_ros.runtime.gpu.kernels.program import nms_tile
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.pipeline import Fit, Source, host_grey
from featmatch_ros.runtime.trt.engine import Engine

log = logging.getLogger(__name__)

MAX_GRAPHS = 8  # kept ready; the least recently used one gives way


class GpuExtractor:
    """Runs an extractor's engines and the kernels around them, with a CUDA graph per size of image."""

    def __init__(
        self,
        engines: list[Engine],
        kernels: Kernels,
        spare_slot: GpuSlot,
        extractor: Extractor,
        max_side: int,
        longest: int,
        on_warmed: Callable[[], None],
    ) -> None:
        """`engines` are the dense one and, unless the extractor has `heads`, the one that describes."""
        dense = engines[0]
        describe = None if extractor.heads else engines[1]
        device = dense.device
        convolutions = Convolutions(device, extractor) if extractor.stem else None
        tile = nms_tile(extractor.detection.radius)
        self._network = Network(device, kernels, convolutions, dense, describe, tile, spare_slot)
        self._engines = [engine.loaded for engine in engines]
        self._detection = extractor.detection
        self._max_side = max_side
        self._longest = longest
        self._on_warmed = on_warmed
        self._graphs: OrderedDict[Shape, ExtractionGraph] = OrderedDict()
        device.arena.callback(self._evict, keep=0)

    def _evict(self, keep: int) -> None:
        while len(self._graphs) > keep:
            _, least_recent = self._graphs.popitem(last=False)
            least_recent.arena.close()

    def _make_room(self) -> None:
        """For one more size, in bounded memory however many have come before."""
        is_worn = any(engine.is_worn for engine in self._engines)
        self._evict(keep=0 if is_worn else MAX_GRAPHS - 1)
        if is_worn:
            for engine in self._engines:
                engine.renew()

    def fit(self, width: int, height: int) -> Fit:
        """How an image of this size becomes the network's input."""
        return Fit.within(width, height, self._max_side, self._detection.pad_to, self._longest)

    def graph(self, shape: Shape) -> ExtractionGraph | None:
        """The graph for this (height, width), made now if need be. None if that is too small."""
        if shape in self._graphs:
            self._graphs.move_to_end(shape)
            return self._graphs[shape]
        height, width = shape
        fit = self.fit(width, height)
        if fit.too_small:
            return None
        started = time.perf_counter()
        self._make_room()
        self._graphs[shape] = ExtractionGraph(self._network, fit)
        self._on_warmed()
        log.info("warmed up for %dx%d images in %.2f s", width, height, time.perf_counter() - started)
        return self._graphs[shape]

    def forget_sizes(self) -> None:
        """Free what `graph` has made. The stream must be idle."""
        self._evict(keep=0)

    def read_tensors(self) -> dict[str, np.ndarray]:
        """The engines' inputs and outputs, from the last image."""
        return next(reversed(self._graphs.values())).read_tensors()

    def start(self, slot: GpuSlot, pixels: Source, threshold: float) -> None:
        """Queue an extraction. None may be in flight: pinned memory is written here."""
        if graph := self.graph(pixels.shape):
            graph.start(slot, pixels, self._detection.threshold if threshold < 0 else threshold)
        else:
            slot.hold_image_only(host_grey(pixels))
