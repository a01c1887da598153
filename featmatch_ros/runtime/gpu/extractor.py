"""Image to features on the GPU: one upload and one CUDA graph per frame."""

import logging
import struct
import time
from typing import Any

import numpy as np

from featmatch_ros.models.extractors.base import Extractor
from featmatch_ros.runtime.driver.cuda import Arena
from featmatch_ros.runtime.gpu.kernels.library import STEM_PATCH, TILE, blocks, packed
from featmatch_ros.runtime.gpu.slot import HEADER, GpuSlot
from featmatch_ros.runtime.pipeline import Fit
from featmatch_ros.runtime.trt.engine import Context, Engine, Memory

log = logging.getLogger(__name__)

MAX_SIZES = 8  # image sizes kept ready; the least recently used one gives way
REQUEST = struct.Struct("<ifiiQQQ")  # `Request` in kernels.cu


class _Sized:
    """The buffers, contexts and CUDA graph for one size of source image."""

    def __init__(self, owner: "GpuExtractor", fit: Fit, arena: Arena) -> None:
        device, kernels, out = owner.dense.device, owner.kernels, owner.staging
        self.fit = fit
        self.upload = arena.pinned_memory(HEADER + fit.source_width * fit.source_height)
        self.pixels = self.upload[HEADER:].reshape(fit.source_height, fit.source_width)
        request = arena.device_memory(self.upload.nbytes)
        candidates = arena.device_memory(8 * fit.width * fit.height)  # all may tie for a maximum

        padded = fit.padded_width, fit.padded_height
        image = arena.device_memory(4 * padded[0] * padded[1])
        after_stem = 1, padded[1] // 2, padded[0] // 2, owner.stem_width
        dense = Context(owner.dense, arena, {"image": (1, 1, *padded[::-1]), "stem": after_stem})
        shapes = {name: dense.shape(name) for name in owner.dense.outputs}
        describe = Context(
            owner.describe, arena, {**shapes, "keypoints": out.keypoints.shape, "region": (4,)}
        )
        given = {"image": image, "keypoints": out.keypoints_address, "descriptors": out.descriptors_address}
        addresses = Memory([dense, describe], arena, given).addresses
        if "region" in addresses:
            device.upload(addresses["region"], np.array(fit.region, np.float32))

        left, top, width, height = fit.region
        *_, rows, stride = shapes["scores"]
        scores = addresses["scores"] + 4 * (top * stride + left)
        scored = min(width, stride), min(height, rows)  # SuperPoint scores whole cells only

        def enqueue() -> None:
            device.upload(request, self.upload)
            source = request + HEADER, fit.source_width, fit.source_height
            grid = blocks(fit.padded_width, 256), fit.padded_height
            device.launch(kernels["prepare"], grid, 256, *source, image, fit.padded_width, *fit.region)
            if owner.stem_width:
                grid = blocks(padded[0], STEM_PATCH), blocks(padded[1], STEM_PATCH)
                device.launch(kernels["stem"], grid, 128, image, *padded, owner.stem, addresses["stem"])
            dense.enqueue()
            grid = blocks(scored[0], TILE), blocks(scored[1], TILE)
            device.launch(
                kernels["suppress"], grid, 512, request, scores, stride, *scored, width, height, candidates
            )
            device.launch(kernels["rank"], (1024, 1), 256, request, candidates, scores, stride, out.address)
            describe.enqueue()
            device.launch(kernels["keep"], (blocks(out.size // 16, 256), 1), 256, request, out.address)

        self.address_to(out, 1.0)
        self.run = device.capture(arena, enqueue)
        self.arena = arena.pop_all()

    def address_to(self, slot: GpuSlot, threshold: float) -> None:
        REQUEST.pack_into(self.upload.data, 0, 0, threshold, *slot.mask, slot.address, slot.host_address)


class GpuExtractor:
    def __init__(
        self,
        dense: Engine,
        describe: Engine,
        kernels: dict[str, Any],
        staging: GpuSlot,
        network: Extractor,
        max_side: int,
    ) -> None:
        self.dense, self.describe, self.kernels, self.staging = dense, describe, kernels, staging
        self._detection, self._max_side = network.detection, max_side
        self.stem_width = len(network.stem.second.bias) if network.stem else 0
        self.stem = dense.device.constant(packed(network.stem)) if network.stem else 0
        self._sizes: dict[tuple[int, int], _Sized] = {}
        dense.device.arena.callback(self._forget, 0)

    def _forget(self, keep: int) -> None:
        while len(self._sizes) > keep:
            self._sizes.pop(next(iter(self._sizes))).arena.close()

    def is_warm(self, width: int, height: int) -> bool:
        return (width, height) in self._sizes

    def warm(self, width: int, height: int) -> bool:
        """Get ready for a size. False if it is too small to have keypoints."""
        fit = Fit.within(width, height, self._max_side, self._detection.pad_to)
        if fit.too_small:
            return False
        started = time.perf_counter()
        self._forget(MAX_SIZES - 1)
        with Arena() as arena:
            self._sizes[width, height] = _Sized(self, fit, arena)
        log.info("warmed up for %dx%d images in %.2f s", width, height, time.perf_counter() - started)
        return True

    def start(self, slot: GpuSlot, grey: np.ndarray, threshold: float) -> None:
        """The size must be warm, and the stream idle: the pinned buffer is written here."""
        size = grey.shape[1], grey.shape[0]
        self._sizes[size] = sized = self._sizes.pop(size)
        sized.address_to(slot, self._detection.threshold if threshold < 0 else threshold)
        np.copyto(sized.pixels, grey)
        sized.run()
        slot.fit = sized.fit
