"""SuperPoint (arXiv 1712.07629), at whatever widths the checkpoint has."""

from __future__ import annotations

import re
from itertools import takewhile

import numpy as np

from featmatch_ros.models.extractors.base import (
    LOGITS,
    CellDetector,
    Conv,
    Detection,
    Extractor,
    Heads,
    Refinement,
    Trunk,
)
from featmatch_ros.models.graph.builder import Graph, Tensor, Weights, bilinear
from featmatch_ros.models.graph.late_onnx import onnx
from featmatch_ros.models.weights.checkpoint import Shapes, layer_shapes, require, rows

CELL = 8  # pixels along each side of a cell of the feature map
CELL_CENTRE = (CELL - 1) / 2
END = 1 << 30  # a slice's stop that lies past any axis
ENCODER = [f"conv{level}{half}" for level in "1234" for half in "ab"]
POOLED = ("conv1b", "conv2b", "conv3b")
HEAD_LAYERS = ("convPa", "convDa")  # the hidden layers of the detector head and the descriptor head
KERNEL_WIDTHS = range(16, 129, 16)  # the channel counts that the runtime's convolutions take
STEM_LAYERS = 6  # those above an eighth of the resolution, where they are quicker than TensorRT's
MIN_WINOGRAD_WIDTH = 32  # narrower layers gain nothing from Winograd's method


def _authors_name(name: str) -> str:
    """Hugging Face's name for a tensor -> the authors'."""
    name = name.removeprefix("keypoint_detector.")
    name = re.sub(r"encoder\.conv_blocks\.(\d)\.conv_", lambda m: f"conv{int(m[1]) + 1}", name)
    name = name.replace("keypoint_decoder.conv_score_", "convP")
    return name.replace("descriptor_decoder.conv_descriptor_", "convD")


def encoder_shapes(weights: Weights) -> Shapes:
    """What the encoder must hold, at this checkpoint's widths."""
    shapes: dict[str, tuple[int, ...]] = {}
    width = 1
    for name in ENCODER:
        shapes |= layer_shapes(name, rows(weights, f"{name}.weight"), width, 3, 3)
        width = rows(weights, f"{name}.weight")
    return shapes


def head_shapes(weights: Weights, head: str, outputs: int) -> Shapes:
    """What a head of two layers on the encoder's end must hold."""
    hidden = rows(weights, f"{head}a.weight")
    return {
        **layer_shapes(f"{head}a", hidden, rows(weights, "conv4b.weight"), 3, 3),
        **layer_shapes(f"{head}b", outputs, hidden, 1, 1),
    }


def _shapes(weights: Weights) -> Shapes:
    """What a SuperPoint with this checkpoint's widths must hold."""
    return {
        **encoder_shapes(weights),
        **head_shapes(weights, "convP", CELL * CELL + 1),
        **head_shapes(weights, "convD", rows(weights, "convDb.weight")),
    }


class Encoder:
    """The VGG-style layers, by name. `stem` is the first few, as far as the runtime takes their widths."""

    def __init__(self, weights: Weights) -> None:
        self.layers = {
            name: Conv(weights[f"{name}.weight"], weights[f"{name}.bias"], name in POOLED) for name in ENCODER
        }
        stem = list(takewhile(lambda conv: len(conv.bias) in KERNEL_WIDTHS, self.layers.values()))
        self.stem = stem[:STEM_LAYERS] if len(stem) > 1 else None

    def maps(self, graph: Graph, after_stem: bool) -> dict[str, Tensor]:
        """Add the input, `image` or `stem`, and the layers after it -> each one's map before pooling."""
        maps = {}
        if after_stem and self.stem:
            scale = 2 ** sum(conv.pooled for conv in self.stem)
            shape: list[int | str] = [1, f"H/{scale}", f"W/{scale}", len(self.stem[-1].bias)]
            x = graph.input("stem", graph.real, shape).transpose(0, 3, 1, 2)
            names = ENCODER[len(self.stem) :]
        else:
            x = graph.input("image", np.float32, [1, 1, "H", "W"]).cast(graph.real)
            names = ENCODER
        for name in names:
            weight, bias, pooled = self.layers[name]
            x = x.conv(weight, bias).op("Relu")
            maps[name] = x
            if pooled:
                x = x.op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
        return maps


def _keypoint_probabilities(logits: Tensor) -> Tensor:
    """Each cell's 64 pixels and its dustbin [1, h, w, 65] -> a probability per pixel [1, 1, 8h, 8w]."""
    cells = logits.cast(np.float32).op("Softmax", axis=3)
    return cells.slice(3, 0, CELL * CELL).transpose(0, 3, 1, 2).op("DepthToSpace", blocksize=CELL)


class SuperPoint(Extractor):
    """A VGG-style encoder, with a detector head and a descriptor head at an eighth of the resolution."""

    detection = Detection(radius=4, border=4, threshold=0.0005)
    _detector = CellDetector()
    _centred = False

    def __init__(self, weights: Weights) -> None:
        # Hugging Face keeps the extractor and the matcher in one file.
        nested = {name: tensor for name, tensor in weights.items() if name.startswith("keypoint_detector.")}
        self._weights = {_authors_name(name): tensor for name, tensor in (nested or weights).items()}
        require(self._weights, _shapes(self._weights))
        self.descriptor_size = rows(self._weights, "convDb.weight")
        self._encoder = Encoder(self._weights)
        self.stem = self._encoder.stem
        self.heads = Heads(self._detector, self._centred)

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _pointwise(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self._layer(name)
        return x.linear(weight[:, :, 0, 0], bias)

    def _scores(self, probabilities: Tensor) -> Tensor:
        """The map that keypoints are picked from."""
        weight, gain = self._detector
        if not weight:
            return probabilities
        x = probabilities.op("Pad", probabilities.graph.constant([0, 0, 1, 1] * 2, np.int64))
        for axis in (3, 2):
            x = (x.slice(axis, 0, -2) + x.slice(axis, 2, END)) * weight + x.slice(axis, 1, -1)
        return x * gain

    def _open_heads(self, detector: Tensor, descriptor: Tensor) -> onnx.ModelProto:
        """Like `_heads`, but up to the last learnt layers only."""
        graph = detector.graph
        weight, bias = self._layer("convPb")
        padding = 0, LOGITS - len(bias)
        logits = detector.linear(np.pad(weight[:, :, 0, 0], (padding, (0, 0))), np.pad(bias, padding))
        graph.output("logits", logits, [1, "H/8", "W/8", LOGITS])
        graph.output(
            "vectors", self._pointwise(descriptor, "convDb"), [1, "H/8", "W/8", self.descriptor_size]
        )
        return graph.model()

    def _heads(self, detector: Tensor, descriptor: Tensor) -> onnx.ModelProto:
        """Finish the graph, from the hidden layers [1, H/8, W/8, C] of the two heads."""
        graph = detector.graph
        scores = self._scores(_keypoint_probabilities(self._pointwise(detector, "convPb")))
        graph.output("scores", scores, [1, 1, "H/8*8", "W/8*8"])
        features = self._pointwise(descriptor, "convDb").normalised(3).cast(graph.real)
        graph.output("features", features, [1, "H/8", "W/8", self.descriptor_size])
        return graph.model()

    def dense(self, half: bool) -> onnx.ModelProto:
        """`image` -> `scores`, and unit `features` [1, H/8, W/8, D]. In FP16, as base.py says."""
        graph = Graph("superpoint_dense", half)
        x = self._encoder.maps(graph, half)["conv4b"]
        hidden = [x.conv(*self._layer(name)).op("Relu").transpose(0, 2, 3, 1) for name in HEAD_LAYERS]
        return self._open_heads(*hidden) if half else self._heads(*hidden)

    def trunk(self) -> Trunk | None:
        """The encoder, and the hidden layers of both heads as one convolution."""
        if len(self._encoder.layers["conv1a"].bias) < MIN_WINOGRAD_WIDTH:
            return None
        weights, biases = zip(*map(self._layer, HEAD_LAYERS), strict=True)
        both = Conv(np.concatenate(weights), np.concatenate(biases), pooled=False)
        graph = Graph("superpoint_heads", half=False)
        hidden = graph.input("trunk", np.float32, [1, "H/8", "W/8", len(both.bias)])
        detector_width = len(biases[0])
        heads = self._heads(hidden.slice(3, 0, detector_width), hidden.slice(3, detector_width, END))
        return Trunk([*self._encoder.layers.values(), both], heads)

    def describe(self, half: bool) -> onnx.ModelProto:
        """`features` and `keypoints` -> `descriptors`."""
        return sampling_graph(self.descriptor_size, half, self._centred)


class SlimSuperPoint(SuperPoint):
    """The model `builtin` with a checkpoint of 0.1.0: sub-pixel positions, and centred descriptor cells."""

    detection = Detection(radius=3, border=4, threshold=0.002, refinement=Refinement.CENTROID)
    # A point between pixels shares its probability among them, so a score gathers it again.
    _detector = CellDetector(neighbour_weight=0.7, gain=0.5)
    _centred = True


def sampling_graph(size: int, half: bool, centred: bool) -> onnx.ModelProto:
    """Unit `features` [1, H/8, W/8, size] sampled at `keypoints`, and made unit again."""
    graph = Graph("superpoint_describe", half)
    features = graph.input("features", graph.real, [1, "H/8", "W/8", size])
    keypoints = graph.input("keypoints", np.float32, ["K", 2])

    def in_cells(pixels: Tensor, cells: Tensor) -> Tensor:
        if centred:
            return (pixels - CELL_CENTRE) / CELL
        # The authors' mapping, which puts the last pixel on the last cell's centre.
        return (pixels - CELL_CENTRE) * (cells - 1) / (cells * CELL - CELL_CENTRE - 1)

    x = in_cells(keypoints.at(1, 0), features.size(2))
    y = in_cells(keypoints.at(1, 1), features.size(1))
    graph.output("descriptors", bilinear(features, size, x, y).normalised(1).cast(graph.real), ["K", size])
    return graph.model()
