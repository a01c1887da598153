"""SuperPoint (arXiv 1712.07629), at whatever widths the checkpoint has."""

import re

import numpy as np
import onnx

from featmatch_ros.models.extractors.base import Conv, Detection, Extractor, Refinement, Stem, Trunk
from featmatch_ros.models.graph.builder import Graph, Tensor, Weights, bilinear
from featmatch_ros.models.weights.checkpoint import layer_shapes, require, rows

CELL = 8
CELL_CENTRE = (CELL - 1) / 2
GATHER = 0.7  # of each neighbour's probability
END = 1 << 30
ENCODER = [f"conv{level}{half}" for level in "1234" for half in "ab"]
POOLED = ("conv1b", "conv2b", "conv3b")
HIDDEN = ("convPa", "convDa")
WIDE = 32  # narrower layers gain nothing from Winograd's method


def _own_name(name: str) -> str:
    """Hugging Face's name for a tensor -> the authors'."""
    name = name.removeprefix("keypoint_detector.")
    name = re.sub(r"encoder\.conv_blocks\.(\d)\.conv_", lambda m: f"conv{int(m[1]) + 1}", name)
    name = name.replace("keypoint_decoder.conv_score_", "convP")
    return name.replace("descriptor_decoder.conv_descriptor_", "convD")


class SuperPoint(Extractor):
    detection = Detection(radius=4, border=4, threshold=0.0005)

    def __init__(self, weights: Weights) -> None:
        # Hugging Face keeps the extractor and the matcher in one file.
        nested = {k: v for k, v in weights.items() if k.startswith("keypoint_detector.")}
        self._weights = w = {_own_name(k): v for k, v in (nested or weights).items()}
        shapes, width = dict[str, tuple[int, ...]](), 1
        for name in ENCODER:
            shapes |= layer_shapes(name, rows(w, f"{name}.weight"), width, 3, 3)
            width = rows(w, f"{name}.weight")
        self.descriptor_size = rows(w, "convDb.weight")
        for head, outputs in (("convP", CELL * CELL + 1), ("convD", self.descriptor_size)):
            hidden = rows(w, f"{head}a.weight")
            shapes |= layer_shapes(f"{head}a", hidden, width, 3, 3)
            shapes |= layer_shapes(f"{head}b", outputs, hidden, 1, 1)
        require(w, shapes)
        self._encoder = [Conv(*self._layer(name), name in POOLED) for name in ENCODER]
        first, second, *_ = self._encoder
        self.stem = Stem(first, second) if {len(first.bias), len(second.bias)} <= {16, 32, 48, 64} else None

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _pointwise(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self._layer(name)
        return x.linear(weight[:, :, 0, 0], bias)

    def _ranked(self, probabilities: Tensor) -> Tensor:
        return probabilities

    def _finish(self, detector: Tensor, descriptor: Tensor) -> onnx.ModelProto:
        """From the hidden layers [1, H/8, W/8, C] of the two heads."""
        g = detector.graph
        cells = self._pointwise(detector, "convPb").cast(np.float32).op("Softmax", axis=3)
        cells = cells.slice(3, 0, CELL * CELL).transpose(0, 3, 1, 2)
        scores = self._ranked(cells.op("DepthToSpace", blocksize=CELL))
        g.output("scores", scores, [1, 1, "H/8*8", "W/8*8"])
        features = self._pointwise(descriptor, "convDb").normalised(3).cast(g.real)
        g.output("features", features, [1, "H/8", "W/8", self.descriptor_size])
        return g.model()

    def dense(self, half: bool) -> onnx.ModelProto:
        g = Graph("superpoint_dense", half)
        if half and self.stem:
            x = g.input("stem", g.real, [1, "H/2", "W/2", len(self.stem.second.bias)]).transpose(0, 3, 1, 2)
            layers = self._encoder[2:]
        else:
            x, layers = g.input("image", np.float32, [1, 1, "H", "W"]).cast(g.real), self._encoder
        for weight, bias, pooled in layers:
            x = x.conv(weight, bias).op("Relu")
            if pooled:
                x = x.op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
        return self._finish(*(x.conv(*self._layer(name)).op("Relu").transpose(0, 2, 3, 1) for name in HIDDEN))

    def trunk(self) -> Trunk | None:
        if len(self._encoder[0].bias) < WIDE:
            return None
        weights, biases = zip(*map(self._layer, HIDDEN), strict=True)
        both, cut = Conv(np.concatenate(weights), np.concatenate(biases), False), len(biases[0])
        x = Graph("superpoint_heads", False).input("trunk", np.float32, [1, "H/8", "W/8", len(both.bias)])
        return Trunk([*self._encoder, both], self._finish(x.slice(3, 0, cut), x.slice(3, cut, END)))

    def describe(self, half: bool) -> onnx.ModelProto:
        return sampling_graph(self.descriptor_size, half, centred=False)


class SlimSuperPoint(SuperPoint):
    """The built-in extractor, trained to give sub-pixel positions and centred descriptor cells."""

    detection = Detection(radius=3, border=4, threshold=0.002, refinement=Refinement.CENTROID)

    def _ranked(self, probabilities: Tensor) -> Tensor:
        """A point between pixels shares its probability among them, so a score gathers it again."""
        x = probabilities.op("Pad", probabilities.graph.constant([0, 0, 1, 1] * 2, np.int64))
        for axis in (3, 2):  # as a convolution of one channel, this takes TensorRT longer than the network
            x = (x.slice(axis, 0, -2) + x.slice(axis, 2, END)) * GATHER + x.slice(axis, 1, -1)
        return x * 0.5

    def describe(self, half: bool) -> onnx.ModelProto:
        return sampling_graph(self.descriptor_size, half, centred=True)


def sampling_graph(size: int, half: bool, centred: bool) -> onnx.ModelProto:
    """Unit `features` [1, H/8, W/8, size] sampled at `keypoints`, and made unit again."""
    g = Graph("superpoint_describe", half)
    features = g.input("features", g.real, [1, "H/8", "W/8", size])
    keypoints = g.input("keypoints", np.float32, ["K", 2])

    def in_cells(pixels: Tensor, cells: Tensor) -> Tensor:
        if centred:
            return (pixels - CELL_CENTRE) / CELL
        # The authors' mapping, which puts the last pixel on the last cell's centre.
        return (pixels - CELL_CENTRE) * (cells - 1) / (cells * CELL - CELL_CENTRE - 1)

    x, y = in_cells(keypoints.at(1, 0), features.size(2)), in_cells(keypoints.at(1, 1), features.size(1))
    g.output("descriptors", bilinear(features, size, x, y).normalised(1).cast(g.real), ["K", size])
    return g.model()
