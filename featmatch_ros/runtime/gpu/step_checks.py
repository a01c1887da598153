"""Checks each kernel and engine by itself: given what it read on the GPU, does the host get what it wrote?

The host's side is NumPy for a kernel, and the FP32 graph on ONNX Runtime for an engine.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featmatch_ros.models.extractors.base import Extractor, Stem
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.gpu.matcher import SlotPair
from featmatch_ros.runtime.gpu.pipeline import GpuPipeline
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.host.networks import network_input
from featmatch_ros.runtime.host.selection import select
from featmatch_ros.runtime.host.session import Arrays, CpuSession
from featmatch_ros.runtime.parts import Part, extractor_parts, matcher_parts
from featmatch_ros.runtime.pipeline import Assignment, Fit
from featmatch_ros.runtime.self_check import agreement, fill_with_best, shifted_pair
from featmatch_ros.sensors.colour import Colour, Layout, grey_on_host
from featmatch_ros.sensors.device_image import DeviceImage
from featmatch_ros.settings import Settings

# Limits on the relative error.
COPIED = 0.0
ROUNDED = 0.01  # one step in FP16, or in 8 bits
NETWORK = 0.1  # many layers in FP16


class Check(NamedTuple):
    """How far one step is from the host's answer."""

    step: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        """False for NaN too."""
        return self.error <= self.limit


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    """The norm of the difference over the expected norm; infinite for another shape."""
    if found.shape != expected.shape:
        return np.inf
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1e-12))


def _largest_error(found: Arrays, expected: Arrays) -> float:
    return float(np.max([relative_error(found[name], expected[name]) for name in expected]))


def _in_fp32(part: Part, inputs: Arrays) -> Arrays:
    with closing(CpuSession(part.graph(False))) as session:
        return session(inputs)


def stem_on_host(stem: Stem, image: np.ndarray) -> np.ndarray:
    """[1, 1, H, W] -> [1, h, w, C]: 3x3 convolutions, each with a ReLU and perhaps 2x2 max-pooling."""
    x = image[0].transpose(1, 2, 0)
    for weight, bias, pooled in stem:
        windows = sliding_window_view(np.pad(x, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
        x = np.maximum(np.stack([np.tensordot(row, weight, ((1, 2, 3),) * 2) for row in windows]) + bias, 0)
        if pooled:
            rows = x.shape[0] // 2
            columns = x.shape[1] // 2
            x = x[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2, -1).max((1, 3))
    return np.asarray(x[None])


def _check_heads(model: Model, settings: Settings, tensors: Arrays) -> Iterator[Check]:
    dense, describe = extractor_parts(model, settings)
    if not model.extractor.heads:
        for part in (dense, describe):
            yield Check(f"engine {part.name}", _largest_error(tensors, _in_fp32(part, tensors)), NETWORK)
        return
    exact = _in_fp32(dense, tensors)
    vectors = tensors["vectors"].astype(np.float32)
    features = vectors / np.linalg.norm(vectors, axis=3, keepdims=True)
    yield Check(f"engine {dense.name}", relative_error(features, exact["features"]), NETWORK)
    error = relative_error(tensors["scores"], exact["scores"])
    kernels = "kernel score_cells" if "logits" in tensors else "kernels of the detector"
    yield Check(f"{kernels}, after engine {dense.name}", error, NETWORK)
    sampled = _in_fp32(describe, {**tensors, "features": features})
    yield Check("kernel sample_cells", _largest_error(tensors, sampled), ROUNDED)


def check_extraction(
    model: Model, settings: Settings, grey: np.ndarray, fit: Fit, tensors: Arrays, count: int
) -> Iterator[Check]:
    """`tensors` are what the GPU holds after it found `count` keypoints in `grey`."""
    extractor: Extractor = model.extractor
    yield Check("kernel resize_and_pad", relative_error(tensors["image"], network_input(grey, fit)), ROUNDED)
    if extractor.stem:
        expected = stem_on_host(extractor.stem, tensors["image"])
        yield Check("kernel stem", relative_error(tensors["stem"], expected), ROUNDED)

    left, top, width, height = fit.region
    scores = tensors["scores"][0, 0, top : top + height, left : left + width]
    detection = extractor.detection
    keypoints, _ = select(
        scores, (width, height), detection, detection.threshold, settings.max_keypoints, None
    )
    error = 1 - agreement(tensors["keypoints"][:count], keypoints, 0.01)
    yield Check("kernels suppress_non_maxima, shortlist_candidates and select_top_k", error, ROUNDED)

    yield from _check_heads(model, settings, tensors)


def check_layers(
    model: Model, settings: Settings, by_depth: dict[int, Arrays], by_kernels: bool = False
) -> Iterator[Check]:
    """`by_depth` has the matcher's inputs and outputs in one bucket, when it stops after each stage."""
    state: Arrays = {}
    for depth, part in matcher_parts(model, settings).stages.items():
        tensors = by_depth[depth]
        valid = tensors["valid"] > 0
        state |= _in_fp32(part, tensors | state)
        if "next_state" in state:
            state["state"] = state["next_state"]
        expected = {name: state[name][valid] for name in ("projected", "matchability")}
        error = _largest_error({name: tensors[name][valid] for name in expected}, expected)
        runner = "kernels open_pair, embed, attend, feed_forward and read_out as" if by_kernels else "engine"
        yield Check(f"{runner} {part.name} at {valid.shape[1]} points", error, NETWORK)


def check_assignment(model: Model, settings: Settings, tensors: Arrays, found: Assignment) -> Check:
    """A match that differs counts with its whole score."""
    expected = _in_fp32(matcher_parts(model, settings).assignment, tensors)
    count = len(found.matches)
    same = found.matches == expected["matches"][:count]
    error = relative_error(np.where(same, found.scores, -found.scores), expected["match_scores"][:count])
    kernels = "assignment_sums, assignment_argmax and mutual_matches"
    return Check(f"kernels {kernels} at {tensors['valid'].shape[1]} points", error, NETWORK)


def stacked(pipeline: GpuPipeline, slots: Sequence[GpuSlot], size: int) -> Arrays:
    """Two slots as the inputs of the matcher's first stage."""
    inputs = {
        "descriptors": np.zeros((2, size, pipeline.descriptor_size), np.float32),
        "keypoints": np.zeros((2, size, 2), np.float32),
        "valid": np.zeros((2, size), np.float32),
        "sizes": np.zeros((2, 2), np.float32),
    }
    for side, slot in enumerate(slots):
        inputs["descriptors"][side, : slot.count] = pipeline.descriptors(slot)
        inputs["keypoints"][side, : slot.count] = slot.positions[: slot.count]
        inputs["valid"][side, : slot.count] = 1
        inputs["sizes"][side] = slot.fit.width, slot.fit.height
    return inputs


def _without_padding(tensors: Arrays, valid: np.ndarray) -> Arrays:
    """Our kernels leave anything there, even NaN."""
    for name in ("projected", "matchability"):
        tensors[name][valid == 0] = 0
    return tensors


def check_matching(
    pipeline: GpuPipeline, model: Model, settings: Settings, pair: SlotPair, size: int
) -> Iterator[Check]:
    """The matcher's steps, in the bucket of this size."""
    inputs = stacked(pipeline, pair, size)
    by_depth = {}
    for depth in matcher_parts(model, settings).stages:
        assignment = pipeline.match_at(*pair, size, depth)
        by_depth[depth] = inputs | _without_padding(pipeline.matcher_tensors(size), inputs["valid"])
    if not pipeline.matches_by_kernels:
        error = _largest_error(by_depth[depth], inputs)
        yield Check(f"kernels open_pair and stack_pair at {size} points", error, COPIED)
    yield from check_layers(model, settings, by_depth, pipeline.matches_by_kernels)
    yield check_assignment(model, settings, by_depth[depth], assignment)


def _check_device_images(pipeline: GpuPipeline, source: GpuSlot, target: GpuSlot) -> Iterator[Check]:
    """The image that `source` keeps stands for a caller's: upside down, and then as one pixel repeated."""
    assert source.image
    grey = np.asarray(pipeline.image(source))
    height, width = grey.shape
    last_row = source.image.address + (height - 1) * width

    def extract(strides: tuple[int, int, int]) -> tuple[np.ndarray, int]:
        image = DeviceImage(last_row, (height, width), 1, strides, grey.dtype, 0, lambda *_: grey)
        pipeline.extract(target, image, 0)
        return np.asarray(pipeline.image(target)), len(pipeline.keypoints(target)[0])

    gathered, keypoints = extract((-width, 1, 0))
    yield Check("kernel gather_grey", relative_error(gathered, grey[::-1]), COPIED)
    _, when_flat = extract((0, 0, 0))
    yield Check("kernel skip_if_flat", float(when_flat > 0 or keypoints == 0), COPIED)


def check_steps(pipeline: GpuPipeline, model: Model, settings: Settings) -> Iterator[Check]:
    """Every step of a frame, in order, and the matcher's in every bucket."""
    images = shifted_pair()
    slots = [pipeline.new_slot(keeps_image=True) for _ in images]
    for slot, image in zip(slots, images, strict=True):
        pipeline.extract(slot, image, -1)
    tensors = pipeline.extractor_tensors()
    yield from check_extraction(model, settings, image, slot.fit, tensors, slot.count)

    stored = {"keypoints": slot.positions[: slot.count], "descriptors": pipeline.descriptors(slot)}
    expected = {name: tensors[name][: slot.count] for name in stored}
    has_image = np.array_equal(np.asarray(pipeline.image(slot)), image)
    yield Check("kernel store_in_slot", _largest_error(stored, expected) if has_image else np.inf, COPIED)

    best = [pipeline.new_slot() for _ in slots]
    for size in pipeline.bucket_sizes:
        for target, source in zip(best, slots, strict=True):
            fill_with_best(pipeline, target, source, size)
        yield from check_matching(pipeline, model, settings, (best[0], best[1]), size)
    yield from _check_device_images(pipeline, slots[0], slot)

    wide = cv2.resize(image, (settings.max_side * 3 // 2, settings.max_side // 2))
    pipeline.extract(slot, wide, -1)
    error = relative_error(pipeline.extractor_tensors()["image"], network_input(wide, slot.fit))
    yield Check("kernel resize_and_pad, shrinking", error, ROUNDED)

    mosaic = Colour(image, Layout.RGGB)
    pipeline.extract(slot, mosaic, -1)
    error = relative_error(np.asarray(pipeline.image(slot)), grey_on_host(mosaic))
    yield Check("kernel convert_to_grey", error, ROUNDED)
