"""ALIKED n16 (arXiv 2304.03608), on grey images, in operators that every TensorRT has.

The paper's full-resolution map of 128 channels is never stored. The score head's first layer is
linear, so it runs before upsampling; descriptors read the four levels only where they need them.
"""

import numpy as np
import onnx

from featmatch_ros.models.extractors.base import Detection, Extractor, Refinement
from featmatch_ros.models.graph.builder import Graph, Tensor, Weights, bilinear, corners, pixel
from featmatch_ros.models.weights.checkpoint import Shapes, layer_shapes, require

WIDTHS = (16, 32, 64, 128)
STRIDES = (1, 2, 8, 32)
LEVEL = 32  # channels that each level adds to the feature
FEATURE = 4 * LEVEL
SAMPLES = 16  # positions that one descriptor is gathered from
TAP_Y, TAP_X = np.divmod(np.arange(9), 3)


def _shapes() -> Shapes:
    shapes = dict[str, tuple[int, ...]]()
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


def _deformable(x: Tensor, offsets: Tensor, weight: np.ndarray, bias: np.ndarray) -> Tensor:
    """x [1, C, h, w], offsets [1, 18, h, w] as (dy, dx) per tap -> [1, out, h, w].

    GridSample in FP32, not `bilinear`: TensorRT-RTX 1.4 compiles that wrongly here, and silently.
    """
    height, width = x.size(2), x.size(3)
    reach = height.op("Max", width) / 4
    moves = offsets.cast(np.float32).clip(-reach, reach)
    dy, dx = (moves.op("Gather", x.graph.constant(range(n, 18, 2), np.int64), axis=1) for n in (0, 1))
    at_y = ((dy + (TAP_Y - 1).reshape(9, 1, 1) + x.positions(2).unsqueeze(1)) * 2 + 1) / height - 1
    at_x = ((dx + (TAP_X - 1).reshape(9, 1, 1) + x.positions(3)) * 2 + 1) / width - 1
    grids, exact = at_x.unsqueeze(4).concat(at_y.unsqueeze(4), axis=4), x.cast(np.float32)
    first, *rest = (exact.op("GridSample", grids.at(1, tap)).cast(x.dtype) for tap in range(9))
    return first.concat(*rest, axis=1).conv(_taps_last(weight)[:, :, None, None], bias)


class Aliked(Extractor):
    detection = Detection(2, 2, 0.2, Refinement.SOFT_ARGMAX, pad_to=32)
    descriptor_size = FEATURE

    def __init__(self, weights: Weights) -> None:
        self._weights = {k: v for k, v in weights.items() if not k.endswith("num_batches_tracked")}
        require(self._weights, _shapes())

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _conv_norm(self, x: Tensor, level: int, n: int) -> Tensor:
        """A convolution with its batch norm folded in."""
        w, conv, norm = self._weights, f"block{level}.conv{n}", f"block{level}.bn{n}"
        gain = w[f"{norm}.weight"] / np.sqrt(w[f"{norm}.running_var"] + 1e-5)
        bias = w[f"{norm}.bias"] - w[f"{norm}.running_mean"] * gain
        if level > 2:
            weight = w[f"{conv}.regular_conv.weight"] * gain[:, None, None, None]
            return _deformable(x, x.conv(*self._layer(f"{conv}.offset_conv")), weight, bias)
        weight = w[f"{conv}.weight"] * gain[:, None, None, None]
        if (level, n) == (1, 1):
            weight = weight.sum(1, keepdims=True)  # grey is three equal colours
        return x.conv(weight, bias)

    def _block(self, x: Tensor, level: int) -> Tensor:
        if level > 1:
            window = [STRIDES[level - 1] // STRIDES[level - 2]] * 2
            x = x.op("AveragePool", kernel_shape=window, strides=window)
        y = self._conv_norm(self._conv_norm(x, level, 1).op("Selu"), level, 2)
        if level > 1:
            y = y + x.conv(*self._layer(f"block{level}.downsample"))
        return y.op("Selu")

    def dense(self, half: bool) -> onnx.ModelProto:
        g, w = Graph("aliked_dense", half), self._weights
        x = g.input("image", np.float32, [1, 1, "H", "W"]).cast(g.real)
        parts = []
        for level, stride in enumerate(STRIDES, 1):
            x = self._block(x, level)
            features = x.conv(w[f"conv{level}.weight"]).op("Selu")
            g.output(f"level{level}", features.transpose(0, 2, 3, 1), _level_dims(stride))
            part = features.conv(w["score_head.0.weight"][:, (level - 1) * LEVEL : level * LEVEL])
            if stride > 1:
                scales = g.constant([1, 1, stride, stride], np.float32)
                part = part.op(
                    "Resize", None, scales, mode="linear", coordinate_transformation_mode="align_corners"
                )
            parts.append(part)
        x = sum(parts[1:], parts[0])
        for n in (2, 4, 6):
            x = x.op("Selu").conv(w[f"score_head.{n}.weight"])
        g.output("scores", x.cast(np.float32).op("Sigmoid"), [1, 1, "H", "W"])
        return g.model()

    def describe(self, half: bool) -> onnx.ModelProto:
        g, w = Graph("aliked_describe", half), self._weights
        full, *coarse = (
            g.input(f"level{n}", g.real, _level_dims(stride)) for n, stride in enumerate(STRIDES, 1)
        )
        keypoints = g.input("keypoints", np.float32, ["K", 2])
        region = g.input("region", np.float32, [4])
        left, top, width, height = (region.at(0, n) for n in range(4))

        def feature(x: Tensor, y: Tensor) -> Tensor:
            """The unit feature [K, n, 128] at whole pixels x, y [K, n]."""
            x, y = x + left, y + top
            u, v = x / (full.size(2) - 1), y / (full.size(1) - 1)
            upsampled = (bilinear(m, LEVEL, u * (m.size(2) - 1), v * (m.size(1) - 1)) for m in coarse)
            return pixel(full, LEVEL, x, y).concat(*upsampled, axis=2).normalised(2)

        x, y = keypoints.slice(1, 0, 1), keypoints.slice(1, 1, 2)
        patch = feature(
            (x.op("Floor") - 1).clip(0, width - 4) + TAP_X,
            (y.op("Floor") - 1).clip(0, height - 4) + TAP_Y,
        )
        (first, first_bias), (second, second_bias) = (
            self._layer(f"desc_head.offset_conv.{n}") for n in (0, 2)
        )
        hidden = patch.cast(g.real).reshape(0, -1).linear(_taps_last(first), first_bias).op("Selu")
        reach = width.op("Max", height) / 4
        moves = hidden.linear(second[:, :, 0, 0], second_bias).cast(np.float32).clip(-reach, reach)
        x, y = x + moves.slice(1, 0, SAMPLES), y + moves.slice(1, SAMPLES, 2 * SAMPLES)
        cx, cy, weights = (
            head.concat(*rest, axis=1) for head, *rest in zip(*corners(x, y, width, height), strict=True)
        )
        samples = (feature(cx, cy) * weights.unsqueeze(2)).reshape(0, 4, SAMPLES, FEATURE).sum(1)
        mixed = (samples.cast(g.real) @ w["desc_head.sf_conv.weight"][:, :, 0, 0].T).op("Selu")
        descriptors = mixed.reshape(0, -1) @ w["desc_head.agg_weights"].reshape(-1, FEATURE)
        g.output("descriptors", descriptors.normalised(1).cast(g.real), ["K", FEATURE])
        return g.model()
