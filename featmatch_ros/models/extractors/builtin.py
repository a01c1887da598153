"""The built-in extractor: a slim SuperPoint encoder and descriptor head, with a finer detector.

SuperPoint's detector reads an eighth of the resolution, and a cell's pixels share one unit of
probability, so its scores rank keypoints of different cells poorly. This one reads half the
resolution, with the encoder's end as context, and scores each pixel by itself.
"""

from __future__ import annotations

import numpy as np

from featmatch_ros.models.extractors.base import (
    Conv,
    Detection,
    EdgePrior,
    Extractor,
    FineDetector,
    Heads,
    Refinement,
)
from featmatch_ros.models.extractors.superpoint import (
    ENCODER,
    KERNEL_WIDTHS,
    Encoder,
    SlimSuperPoint,
    encoder_shapes,
    head_shapes,
    sampling_graph,
)
from featmatch_ros.models.graph.builder import Graph, Tensor, Weights
from featmatch_ros.models.graph.late_onnx import onnx
from featmatch_ros.models.weights.checkpoint import Shapes, layer_shapes, require, rows

BLOCK = 2  # pixels along each side of what one position of the detector scores
FINE_LAYER = "conv2b"  # the one that the detector reads
# Half of all motions take a point on the edge out of view. ALIKED has learnt a prior of about this reach;
# our network sees too little of the image to learn one.
EDGE_PRIOR = EdgePrior(at_edge=0.5, reach=0.3)


def _shapes(weights: Weights) -> Shapes:
    """What a checkpoint of these widths must hold."""
    width = rows(weights, "convSa.weight")
    return {
        **encoder_shapes(weights),
        **head_shapes(weights, "convD", rows(weights, "convDb.weight")),
        **layer_shapes("context", width, rows(weights, "conv4b.weight"), 1, 1),
        **layer_shapes("convSa", width, rows(weights, "conv2b.weight"), 3, 3),
        **layer_shapes("convSb", width, width, 3, 3),
        **layer_shapes("convSc", BLOCK * BLOCK, width, 3, 3),
    }


def _with_edge_prior(scores: Tensor) -> Tensor:
    """[1, 1, H, W]."""
    at_edge, reach = EDGE_PRIOR
    reach_px = (scores.size(2) * scores.size(3)).op("Sqrt") * reach

    def factors(axis: int) -> Tensor:
        centres = scores.positions(axis) + 0.5
        distances = centres.op("Min", scores.size(axis) - centres)
        return (distances / reach_px).op("Min", 1) * (1 - at_edge) + at_edge

    return scores * factors(2).unsqueeze(1) * factors(3)


class Builtin(Extractor):
    """A score says how surely another view selects the same point. Keypoints lie between pixels."""

    # Scores fall with contrast, so the threshold lies just above those of a blank image.
    detection = Detection(radius=3, border=4, threshold=0.0001, refinement=Refinement.CENTROID)

    def __init__(self, weights: Weights) -> None:
        require(weights, _shapes(weights))
        self._weights = weights
        self._encoder = Encoder(weights)
        self.descriptor_size = rows(weights, "convDb.weight")
        stem = self._encoder.stem
        source = ENCODER.index(FINE_LAYER)
        if stem and len(stem) > source and rows(weights, "convSa.weight") in KERNEL_WIDTHS:
            first, second, last = (Conv(*self._layer(f"convS{step}"), pooled=False) for step in "abc")
            self.stem = stem
            self.heads = Heads(FineDetector(source, (first, second, last), EDGE_PRIOR), centred=True)

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _conv(self, x: Tensor, name: str) -> Tensor:
        return x.conv(*self._layer(name))

    def _scores(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """The encoder's maps at a half and an eighth of the resolution -> a score per pixel."""
        fine = self._conv(fine, "convSa")
        context = self._conv(coarse, "context").op("Resize", None, None, fine.shape(), mode="linear")
        hidden = self._conv((fine + context).op("Relu"), "convSb").op("Relu")
        logits = self._conv(hidden, "convSc").cast(np.float32)
        return _with_edge_prior(logits.op("Sigmoid").op("DepthToSpace", blocksize=BLOCK))

    def dense(self, half: bool) -> onnx.ModelProto:
        """`image` -> `scores`, and unit `features` [1, H/8, W/8, D]. In FP16, as base.py says."""
        graph = Graph("builtin_dense", half)
        has_kernels = half and self.heads is not None
        maps = self._encoder.maps(graph, has_kernels)
        coarse = maps["conv4b"]
        hidden = self._conv(coarse, "convDa").op("Relu").transpose(0, 2, 3, 1)
        vectors = hidden.linear(self._weights["convDb.weight"][:, :, 0, 0], self._weights["convDb.bias"])
        shape: list[int | str] = [1, "H/8", "W/8", self.descriptor_size]
        if has_kernels:
            context = self._conv(coarse, "context").transpose(0, 2, 3, 1)
            graph.output("context", context, [1, "H/8", "W/8", rows(self._weights, "context.weight")])
            graph.output("vectors", vectors, shape)
        else:
            graph.output("scores", self._scores(maps[FINE_LAYER], coarse), [1, 1, "H/2*2", "W/2*2"])
            graph.output("features", vectors.normalised(3).cast(graph.real), shape)
        return graph.model()

    def describe(self, half: bool) -> onnx.ModelProto:
        """`features` and `keypoints` -> `descriptors`, with each feature at its cell's centre."""
        return sampling_graph(self.descriptor_size, half, centred=True)


def load_builtin(weights: Weights) -> Extractor:
    """The network that a checkpoint for the model `builtin` is of: with this detector, or SuperPoint's."""
    return Builtin(weights) if "convSa.weight" in weights else SlimSuperPoint(weights)
