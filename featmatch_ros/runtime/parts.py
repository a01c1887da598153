"""The graphs that a model needs under some settings, each with its optimisation profile."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import onnx

from featmatch_ros.errors import InputError
from featmatch_ros.models.extractors.base import Trunk
from featmatch_ros.models.imported import families as foreign
from featmatch_ros.models.lightglue import network as lightglue
from featmatch_ros.models.lightglue.attention import CpuAttention
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.pipeline import MIN_SIDE
from featmatch_ros.settings import Settings

Span = tuple[int, int, int]  # smallest, usual, largest
Profile = dict[str, Span]
Shape = tuple[int, ...]
USUAL_IMAGE = {"W": 752, "H": 480}
GRAIN = 64  # keypoint buffers come in multiples of this, which also aligns them


@dataclass(frozen=True)
class Part:
    """One graph. `graph(half)` writes it; `source` is the hash of the file it comes from."""

    name: str
    source: str
    graph: Callable[[bool], onnx.ModelProto]
    profile: Profile
    resident: bool = True  # runs in FP16 inside a CUDA graph; else in FP32 through the host
    on_cpu: Callable[[], onnx.ModelProto | Trunk | None] = lambda: None  # a quicker form for ONNX Runtime

    def through_host(self) -> "Part":
        """The same graph, taking any number of keypoints up to its largest."""
        widest = {name: (1, *span[1:]) if name in ("K", "N") else span for name, span in self.profile.items()}
        return replace(self, profile=widest, resident=False)

    def at_largest(self) -> "Part":
        """The same graph for one shape, for which TensorRT picks quicker kernels."""
        fixed = {name: (span[2],) * 3 for name, span in self.profile.items()}
        return replace(self, name=f"{self.name}-full", profile=fixed)


def input_shapes(model: onnx.ModelProto, profile: Profile) -> dict[str, list[Shape]]:
    """Each input's smallest, usual and largest shape."""

    def length(dim: onnx.TensorShapeProto.Dimension, which: int) -> int:
        named = re.fullmatch(r"(\w+)(?:/(\d+))?", dim.dim_param)
        return profile[named[1]][which] // int(named[2] or 1) if named else dim.dim_value

    weights = {tensor.name for tensor in model.graph.initializer}
    return {
        value.name: [tuple(length(d, which) for d in value.type.tensor_type.shape.dim) for which in range(3)]
        for value in model.graph.input
        if value.name not in weights
    }


def _round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def buckets(max_keypoints: int) -> list[int]:
    """The sizes that the matcher runs at, ascending."""
    sizes = {_round_up(max_keypoints // n, GRAIN) for n in (2, 4)}
    return sorted({size for size in sizes if size >= 256} | {_round_up(max_keypoints, GRAIN)})


def _image_profile(max_side: int, pad_to: int) -> Profile:
    return {
        name: (
            _round_up(MIN_SIDE, pad_to),
            _round_up(min(usual, max_side), pad_to),
            _round_up(max_side, pad_to),
        )
        for name, usual in USUAL_IMAGE.items()
    }


def extractor_parts(model: Model, settings: Settings) -> tuple[Part, Part]:
    """The dense graph and the describe graph."""
    extractor, room = model.extractor, buckets(settings.max_keypoints)[-1]
    image = _image_profile(settings.max_side, extractor.detection.pad_to)
    return (
        Part(f"{model.name}-dense", model.extractor_hash, extractor.dense, image, on_cpu=extractor.trunk),
        Part(f"{model.name}-describe", model.extractor_hash, extractor.describe, {**image, "K": (room,) * 3}),
    )


@dataclass(frozen=True)
class MatcherParts:
    stages: dict[int, Part]  # by the number of layers that have run when the stage ends
    any_layer: Part  # does the work of every stage but the first, given that stage's weights
    assignment: Part


def matcher_parts(model: Model, settings: Settings) -> MatcherParts:
    """One stage per layer with early exit, and else one stage in all."""
    weights, sizes = model.matcher, buckets(settings.max_keypoints)
    depth, profile = settings.layers or len(weights.layers), {"N": (sizes[0], sizes[-1], sizes[-1])}
    if depth > len(weights.layers):
        raise InputError(f"layers is {depth}, but {model.matcher_path} has {len(weights.layers)}")
    spans = [range(i, i + 1) for i in range(depth)] if settings.early_exit else [range(depth)]
    stages = {
        span.stop: Part(
            f"{model.name}-layers{span.start + 1}to{span.stop}{'-last' * (span.stop == depth)}",
            model.matcher_hash,
            partial(lightglue.stage, weights, span, span.stop == depth),
            profile,
            on_cpu=partial(lightglue.stage, weights, span, span.stop == depth, False, CpuAttention),
        )
        for span in spans
    }
    any_layer = Part(
        f"{model.name}-any-layer",
        model.matcher_hash,
        lambda half: lightglue.any_layer(weights, 1, half)[0],
        profile,
    )
    return MatcherParts(stages, any_layer, Part("assignment", "", lambda _: lightglue.assignment(), profile))


def foreign_extractor_part(model: Model, found: foreign.ForeignExtractor, settings: Settings) -> Part:
    # Their top-k and border slices assume an image of some size.
    profile = {name: (64, *span[1:]) for name, span in _image_profile(settings.max_side, 8).items()}
    return Part("onnx-extractor", model.extractor_hash, lambda _: found.graph, profile, resident=False)


def foreign_matcher_part(model: Model, found: foreign.ForeignMatcher, settings: Settings) -> Part:
    span = (1, settings.max_keypoints, settings.max_keypoints)
    return Part(
        "onnx-matcher", model.matcher_hash, lambda _: found.graph, {"N0": span, "N1": span}, resident=False
    )
