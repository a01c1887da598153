"""ALIKED n16 (arXiv 2304.03608), on grey images, in operators that every TensorRT has.

The paper's full-resolution map of 128 channels is never stored. The score head's first layer is
linear, so it runs before upsampling; descriptors read the four levels only where they need them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from featmatch_ros.models.extractors.base import Detection, Extractor, Refinement
from featmatch_ros.models.graph.builder import (
    Graph,
    Tensor,
    Weights,
    bilinear,
    bilinear_corners,
    gather_pixels,
)
from featmatch_ros.models.graph.late_onnx import onnx
from featmatch_ros.models.weights.checkpoint import Shapes, layer_shapes, require

WIDTHS = (16, 32, 64, 128)
STRIDES = (1, 2, 8, 32)
LEVEL = 32  # channels that each level adds to the feature
FEATURE = 4 * LEVEL
SAMPLES = 16  # positions that one descriptor is gathered from
TAP_Y, TAP_X = np.divmod(np.arange(9), 3)  # the positions in a 3x3 kernel, from its top left


def _shapes() -> Shapes:
    """What the checkpoint must hold."""
    shapes: dict[str, tuple[int, ...]] = {}
    for level, (before, width) in enumerate(zip((3, *WIDTHS), WIDTHS, strict=False), 1):
        block = f"block{level}"
        for n, inputs in ((1, before), (2, width)):
            conv = f"{block}.conv{n}"
            if level > 2:
                shapes |= layer_shapes(f"{conv}.offset_conv", 18, inputs, 3, 3)
                conv += ".regular_conv"
            shapes[f"{conv}.weight"] = (width, inputs, 3, 3)
            for part in ("weight", "bias", "running_mean", "running_var"):
                shapes[f"{block}.bn{n}.{part}"] = (width,)
        if level > 1:
            shapes |= layer_shapes(f"{block}.downsample", width, before, 1, 1)
        shapes[f"conv{level}.weight"] = (LEVEL, width, 1, 1)
    for n, shape in enumerate([(8, FEATURE, 1, 1), (4, 8, 3, 3), (4, 4, 3, 3), (1, 4, 3, 3)]):
        shapes[f"score_head.{2 * n}.weight"] = shape
    shapes |= layer_shapes("desc_head.offset_conv.0", 2 * SAMPLES, FEATURE, 3, 3)
    shapes |= layer_shapes("desc_head.offset_conv.2", 2 * SAMPLES, 2 * SAMPLES, 1, 1)
    shapes["desc_head.sf_conv.weight"] = (FEATURE, FEATURE, 1, 1)
    shapes["desc_head.agg_weights"] = (SAMPLES, FEATURE, FEATURE)
    return shapes


def _level_dims(stride: int) -> list[int | str]:
    return [1, f"H/{stride}", f"W/{stride}", LEVEL]


def _taps_last(weight: np.ndarray) -> np.ndarray:
    """A kernel [out, in, 3, 3] -> a linear layer over 9 taps of `in` channels each."""
    return weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)


def _deformable_conv(x: Tensor, offsets: Tensor, weight: np.ndarray, bias: np.ndarray) -> Tensor:
    """x [1, C, h, w], offsets [1, 18, h, w] as (dy, dx) per tap -> [1, out, h, w].

    GridSample in FP32, not `bilinear`: TensorRT-RTX 1.4 compiles that wrongly here, and silently.
    """
    height, width = x.size(2), x.size(3)
    max_offset = height.op("Max", width) / 4
    offsets = offsets.cast(np.float32).clip(-max_offset, max_offset)
    dy = offsets.op("Gather", x.graph.constant(range(0, 18, 2), np.int64), axis=1)
    dx = offsets.op("Gather", x.graph.constant(range(1, 18, 2), np.int64), axis=1)
    grid_y = _grid_coordinate(dy + (TAP_Y - 1).reshape(9, 1, 1) + x.positions(2).unsqueeze(1), height)
    grid_x = _grid_coordinate(dx + (TAP_X - 1).reshape(9, 1, 1) + x.positions(3), width)
    grids = grid_x.unsqueeze(4).concat(grid_y.unsqueeze(4), axis=4)  # [1, 9, h, w, 2]
    source = x.cast(np.float32)
    taps = [source.op("GridSample", grids.at(1, tap)).cast(x.dtype) for tap in range(9)]
    return _joined(taps, axis=1).conv(_taps_last(weight)[:, :, None, None], bias)


def _grid_coordinate(pixels: Tensor, size: Tensor) -> Tensor:
    """Pixels -> GridSample's -1 to 1, from edge to edge."""
    return (pixels * 2 + 1) / size - 1


def _joined(tensors: list[Tensor], axis: int) -> Tensor:
    return tensors[0].concat(*tensors[1:], axis=axis)


class _FeatureMap(NamedTuple):
    """The paper's full-resolution map, as its four levels and the image's place inside their padding."""

    levels: list[Tensor]
    left: Tensor
    top: Tensor
    width: Tensor
    height: Tensor

    def at_pixels(self, x: Tensor, y: Tensor) -> Tensor:
        """Unit features [K, n, 128] at whole pixels x, y [K, n] of the image."""
        full, *coarse = self.levels
        x, y = x + self.left, y + self.top
        u = x / (full.size(2) - 1)
        v = y / (full.size(1) - 1)
        upsampled = [
            bilinear(level, LEVEL, u * (level.size(2) - 1), v * (level.size(1) - 1)) for level in coarse
        ]
        return gather_pixels(full, LEVEL, x, y).concat(*upsampled, axis=2).normalised(2)

    def patches(self, x: Tensor, y: Tensor) -> Tensor:
        """The 3x3 features [K, 9, 128] around keypoints x, y [K, 1]."""
        left = (x.op("Floor") - 1).clip(0, self.width - 4)
        top = (y.op("Floor") - 1).clip(0, self.height - 4)
        return self.at_pixels(left + TAP_X, top + TAP_Y)

    def sample(self, x: Tensor, y: Tensor) -> Tensor:
        """Features [K, SAMPLES, 128], interpolated at x, y [K, SAMPLES]."""
        corners = bilinear_corners(x, y, self.width, self.height)
        corner_x, corner_y, weights = (_joined(list(part), axis=1) for part in zip(*corners, strict=True))
        weighted = self.at_pixels(corner_x, corner_y) * weights.unsqueeze(2)
        return weighted.reshape(0, 4, SAMPLES, FEATURE).sum(1)


class Aliked(Extractor):
    """Four blocks, the last two deformable; a score head; and the sparse deformable descriptor head."""

    detection = Detection(radius=2, border=2, threshold=0.2, refinement=Refinement.SOFT_ARGMAX, pad_to=32)
    descriptor_size = FEATURE

    def __init__(self, weights: Weights) -> None:
        self._weights = {k: v for k, v in weights.items() if not k.endswith("num_batches_tracked")}
        require(self._weights, _shapes())

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _conv_norm(self, x: Tensor, level: int, n: int) -> Tensor:
        """A convolution with its batch norm folded in."""
        conv = f"block{level}.conv{n}"
        norm = f"block{level}.bn{n}"
        gain = self._weights[f"{norm}.weight"] / np.sqrt(self._weights[f"{norm}.running_var"] + 1e-5)
        bias = self._weights[f"{norm}.bias"] - self._weights[f"{norm}.running_mean"] * gain
        if level > 2:
            weight = self._weights[f"{conv}.regular_conv.weight"] * gain[:, None, None, None]
            return _deformable_conv(x, x.conv(*self._layer(f"{conv}.offset_conv")), weight, bias)
        weight = self._weights[f"{conv}.weight"] * gain[:, None, None, None]
        if (level, n) == (1, 1):
            weight = weight.sum(1, keepdims=True)  # grey is three equal colours
        return x.conv(weight, bias)

    def _block(self, x: Tensor, level: int) -> Tensor:
        """Two convolutions. Each block but the first pools its input, and is residual."""
        if level > 1:
            window = [STRIDES[level - 1] // STRIDES[level - 2]] * 2
            x = x.op("AveragePool", kernel_shape=window, strides=window)
        y = self._conv_norm(self._conv_norm(x, level, 1).op("Selu"), level, 2)
        if level > 1:
            y = y + x.conv(*self._layer(f"block{level}.downsample"))
        return y.op("Selu")

    def dense(self, half: bool) -> onnx.ModelProto:
        """`image` -> `scores`, and `level1` to `level4` [1, H/stride, W/stride, 32]."""
        graph = Graph("aliked_dense", half)
        x = graph.input("image", np.float32, [1, 1, "H", "W"]).cast(graph.real)
        parts = []  # each level's share of the score head's first layer
        for level, stride in enumerate(STRIDES, 1):
            x = self._block(x, level)
            features = x.conv(self._weights[f"conv{level}.weight"]).op("Selu")
            graph.output(f"level{level}", features.transpose(0, 2, 3, 1), _level_dims(stride))
            part = features.conv(self._weights["score_head.0.weight"][:, (level - 1) * LEVEL : level * LEVEL])
            if stride > 1:
                scales = graph.constant([1, 1, stride, stride], np.float32)
                part = part.op(
                    "Resize", None, scales, mode="linear", coordinate_transformation_mode="align_corners"
                )
            parts.append(part)
        x = sum(parts[1:], parts[0])
        for n in (2, 4, 6):
            x = x.op("Selu").conv(self._weights[f"score_head.{n}.weight"])
        graph.output("scores", x.cast(np.float32).op("Sigmoid"), [1, 1, "H", "W"])
        return graph.model()

    def _sample_offsets(self, features: _FeatureMap, x: Tensor, y: Tensor) -> Tensor:
        """Where each descriptor samples, from its keypoint: [K, 2 SAMPLES], all dx before all dy."""
        first, first_bias = self._layer("desc_head.offset_conv.0")
        second, second_bias = self._layer("desc_head.offset_conv.2")
        patches = features.patches(x, y).cast(x.graph.real).reshape(0, -1)
        hidden = patches.linear(_taps_last(first), first_bias).op("Selu")
        max_offset = features.width.op("Max", features.height) / 4
        return hidden.linear(second[:, :, 0, 0], second_bias).cast(np.float32).clip(-max_offset, max_offset)

    def describe(self, half: bool) -> onnx.ModelProto:
        """The four levels, `keypoints` and `region` -> `descriptors`: the paper's SDDH."""
        graph = Graph("aliked_describe", half)
        levels = [
            graph.input(f"level{n}", graph.real, _level_dims(stride)) for n, stride in enumerate(STRIDES, 1)
        ]
        keypoints = graph.input("keypoints", np.float32, ["K", 2])
        region = graph.input("region", np.float32, [4])
        features = _FeatureMap(levels, *(region.at(0, n) for n in range(4)))

        x, y = keypoints.slice(1, 0, 1), keypoints.slice(1, 1, 2)
        offsets = self._sample_offsets(features, x, y)
        samples = features.sample(
            x + offsets.slice(1, 0, SAMPLES), y + offsets.slice(1, SAMPLES, 2 * SAMPLES)
        )
        encoded = (samples.cast(graph.real) @ self._weights["desc_head.sf_conv.weight"][:, :, 0, 0].T).op(
            "Selu"
        )
        descriptors = encoded.reshape(0, -1) @ self._weights["desc_head.agg_weights"].reshape(-1, FEATURE)
        graph.output("descriptors", descriptors.normalised(1).cast(graph.real), ["K", FEATURE])
        return graph.model()
