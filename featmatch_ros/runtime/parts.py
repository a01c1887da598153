"""The graphs that a model needs under some settings, each with its optimisation profile."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from featmatch_ros.models.extractors.base import Trunk
from featmatch_ros.models.graph.late_onnx import onnx
from featmatch_ros.models.imported.families import ImportedExtractor, ImportedMatcher
from featmatch_ros.models.lightglue.attention import CpuAttention
from featmatch_ros.models.lightglue.network import any_layer, assignment, stage
from featmatch_ros.models.lightglue.weights import LightGlueWeights
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.memory import Shape
from featmatch_ros.runtime.pipeline import MIN_SIDE, STRIP_ASPECT
from featmatch_ros.settings import Settings

Span = tuple[int, int, int]  # smallest, usual, largest
Profile = dict[str, Span]  # by dimension: the image's W and H, the extractor's K and the matcher's N points
LONGEST_IN_ENGINE = 1280
LONGEST_BEHIND_KERNELS = 2560
USUAL_IMAGE = {"W": 752, "H": 480}
BUCKET_STEP = 64  # keypoint buffers come in multiples of this, which also aligns them
SMALLEST_BUCKET = 256


@dataclass(frozen=True)
class Part:
    """One graph. `graph(half)` writes it; `source` is the hash of the file it comes from."""

    name: str
    source: str
    graph: Callable[[bool], onnx.ModelProto]
    profile: Profile
    resident: bool = True  # runs in FP16 inside a CUDA graph; else in FP32 through the host
    on_cpu: Callable[[], onnx.ModelProto | Trunk | None] = lambda: None  # a quicker form for ONNX Runtime

    def through_host(self) -> Part:
        """The same graph, taking any number of keypoints up to its largest."""
        profile = dict(self.profile)
        for name in profile.keys() & {"K", "N"}:
            _, usual, largest = profile[name]
            profile[name] = 1, usual, largest
        return replace(self, profile=profile, resident=False)

    def at_largest(self) -> Part:
        """The same graph for one shape, for which TensorRT picks quicker kernels."""
        fixed = {name: (largest, largest, largest) for name, (_, _, largest) in self.profile.items()}
        return replace(self, name=f"{self.name}-full", profile=fixed)


def input_shapes(model: onnx.ModelProto, profile: Profile) -> dict[str, list[Shape]]:
    """Each input's smallest, usual and largest shape."""

    def length(dim: onnx.TensorShapeProto.Dimension, which: int) -> int:
        named = re.fullmatch(r"(\w+)(?:/(\d+))?", dim.dim_param)  # such as "N" or "H/8"
        if not named:
            return dim.dim_value
        name, divisor = named.groups(default="1")
        return profile[name][which] // int(divisor)

    weights = {tensor.name for tensor in model.graph.initializer}
    return {
        value.name: [tuple(length(d, which) for d in value.type.tensor_type.shape.dim) for which in range(3)]
        for value in model.graph.input
        if value.name not in weights
    }


def _round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def keypoint_capacity(max_keypoints: int) -> int:
    """The number of rows in a buffer of keypoints."""
    return _round_up(max_keypoints, BUCKET_STEP)


def bucket_sizes(max_keypoints: int) -> list[int]:
    """The numbers of points that the matcher runs at, ascending: about a quarter, a half, and all."""
    smaller = {_round_up(max_keypoints // n, BUCKET_STEP) for n in (2, 4)}
    return sorted({size for size in smaller if size >= SMALLEST_BUCKET} | {keypoint_capacity(max_keypoints)})


def longest_side(model: Model, settings: Settings) -> int:
    """How long a strip may be at the input of our own extractors.

    An engine is built for a square of this side. That costs little where our kernels run the layers at full
    size, and most beside another project's matcher, where the engine keeps memory for the whole square.
    """
    if settings.matcher_onnx:
        return settings.max_side
    limit = LONGEST_BEHIND_KERNELS if model.extractor.stem else LONGEST_IN_ENGINE
    return max(settings.max_side, min(STRIP_ASPECT * settings.max_side, limit))


def _image_profile(max_side: int, pad_to: int, longest: int = 0) -> Profile:
    return {
        name: (
            _round_up(MIN_SIDE, pad_to),
            _round_up(min(usual, max_side), pad_to),
            _round_up(max(max_side, longest), pad_to),
        )
        for name, usual in USUAL_IMAGE.items()
    }


def extractor_parts(model: Model, settings: Settings) -> tuple[Part, Part]:
    """The dense graph and the describe graph."""
    extractor = model.extractor
    capacity = keypoint_capacity(settings.max_keypoints)
    image = _image_profile(settings.max_side, extractor.detection.pad_to, longest_side(model, settings))
    image_and_keypoints = {**image, "K": (capacity, capacity, capacity)}
    return (
        Part(f"{model.name}-dense", model.extractor_hash, extractor.dense, image, on_cpu=extractor.trunk),
        Part(f"{model.name}-describe", model.extractor_hash, extractor.describe, image_and_keypoints),
    )


@dataclass(frozen=True)
class MatcherParts:
    """LightGlue's graphs."""

    stages: dict[int, Part]  # by the number of layers that have run when the stage ends
    any_layer: Part  # does the work of every stage but the first, given that stage's weights
    assignment: Part


def matcher_depth(weights: LightGlueWeights, settings: Settings) -> int:
    """The most layers that run."""
    return min(settings.layers or len(weights.layers), len(weights.layers))


def matcher_parts(model: Model, settings: Settings) -> MatcherParts:
    """One stage per layer with early exit, and else one stage in all."""
    weights = model.matcher
    depth = matcher_depth(weights, settings)
    sizes = bucket_sizes(settings.max_keypoints)
    profile = {"N": (sizes[0], sizes[-1], sizes[-1])}

    def stage_part(layers: range) -> Part:
        last = layers.stop == depth
        name = f"{model.name}-layers{layers.start + 1}to{layers.stop}"
        if last:
            name += "-last"
        graph = partial(stage, weights, layers, last)
        return Part(name, model.matcher_hash, graph, profile, on_cpu=partial(graph, False, CpuAttention))

    def shared_graph(half: bool) -> onnx.ModelProto:
        graph, _ = any_layer(weights, 1, half)
        return graph

    spans = [range(i, i + 1) for i in range(depth)] if settings.early_exit else [range(depth)]
    return MatcherParts(
        stages={layers.stop: stage_part(layers) for layers in spans},
        any_layer=Part(f"{model.name}-any-layer", model.matcher_hash, shared_graph, profile),
        assignment=Part("assignment", "", lambda _: assignment(), profile),
    )


def imported_extractor_part(model: Model, found: ImportedExtractor, settings: Settings) -> Part:
    """Another project's extractor, as one graph."""
    # Their top-k and border slices assume an image of some size.
    profile = {name: (64, *span[1:]) for name, span in _image_profile(settings.max_side, 8).items()}
    return Part("onnx-extractor", model.extractor_hash, lambda _: found.graph, profile, resident=False)


def imported_matcher_part(model: Model, found: ImportedMatcher, settings: Settings) -> Part:
    """Another project's matcher, as one graph."""
    span = (1, settings.max_keypoints, settings.max_keypoints)
    return Part(
        "onnx-matcher", model.matcher_hash, lambda _: found.graph, {"N0": span, "N1": span}, resident=False
    )
