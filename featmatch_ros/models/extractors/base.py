"""What the runtime needs to know of a keypoint extractor.

An extractor is two graphs with keypoint selection between them:

- dense: `image` [1, 1, H, W] in 0..1 -> `scores` [1, 1, H', W'] and any feature maps;
- describe: those maps, `keypoints` [K, 2] and, if it wants it, `region` (left, top, width, height
  of the image inside its padding) -> unit `descriptors` [K, D].

In FP16, the runtime's own kernels may do the first and the last steps:

- With a `stem`, the dense graph takes the result of those layers, `stem` [1, h, w, C], in place of `image`.
- With `heads`, it ends at `vectors` [1, H/8, W/8, D], which are not yet unit, and at what the detector
  reads. The describe graph is not used.

A dimension named "H/8" is the image's padded height divided by 8, rounded down.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.models.graph.builder import Weights
from featmatch_ros.models.graph.late_onnx import onnx

LOGITS = 72  # a cell's 64 pixels, its dustbin, and padding to a multiple of 16 bytes


class Refinement(IntEnum):
    """How a peak of the score map becomes a sub-pixel position."""

    NONE = 0
    CENTROID = 1  # of the 5x5 scores around it
    SOFT_ARGMAX = 2  # of the same, at temperature 0.1


@dataclass(frozen=True)
class Detection:
    """How keypoints are picked from a score map."""

    radius: int  # of non-maximum suppression, in pixels
    border: int  # pixels at each edge that hold no keypoint
    threshold: float  # the lowest score, unless the user sets another
    refinement: Refinement = Refinement.NONE
    pad_to: int = 1  # the image is padded, centred and by replication, to a multiple of this

    def __post_init__(self) -> None:
        if self.radius < 0 or self.border < 0 or self.pad_to < 1:
            raise InputError(f"radius and border must be at least 0, and pad_to at least 1: {self}")


class Conv(NamedTuple):
    """A 3x3 convolution and ReLU, and then 2x2 max-pooling if `pooled`."""

    weight: np.ndarray
    bias: np.ndarray
    pooled: bool


Stem = list[Conv]  # the layer on the image itself, which is not pooled, and at least one after it


class CellDetector(NamedTuple):
    """SuperPoint's: a softmax over the dense graph's `logits` [1, H/8, W/8, LOGITS], then smoothing."""

    neighbour_weight: float = 0.0  # in a 3x3 smoothing of the probabilities, along each axis
    gain: float = 1.0  # from those to the scores


class EdgePrior(NamedTuple):
    """A factor on the scores for each axis, since a point near the image's edge is likelier to leave it."""

    at_edge: float  # from this it rises in a straight line to 1,
    reach: float  # at this distance from the edge, as a share of the square root of the image's area


class FineDetector(NamedTuple):
    """Three layers on a map of the stem, before its pooling.

    The dense graph's `context` [1, H/8, W/8, C] is resized and added before the first one's ReLU. The last
    one has a sigmoid in place of a ReLU, and its four outputs times the `prior` are the scores of 2x2 pixels.
    """

    source: int  # the index of that layer of the stem
    layers: tuple[Conv, Conv, Conv]
    prior: EdgePrior


class Heads(NamedTuple):
    """What leads from the dense graph's outputs to scores and descriptors."""

    detector: CellDetector | FineDetector
    centred: bool  # each vector lies at the centre of its 8x8 pixels; else as SuperPoint's authors sample


class Trunk(NamedTuple):
    """A dense graph as a chain of layers, and `heads` that read its end as `trunk` [1, h, w, C]."""

    layers: list[Conv]
    heads: onnx.ModelProto


class Extractor(ABC):
    """A network with its weights. The constructor refuses weights that are not this network's."""

    detection: Detection
    descriptor_size: int
    stem: Stem | None = None
    heads: Heads | None = None

    @abstractmethod
    def __init__(self, weights: Weights) -> None: ...

    @abstractmethod
    def dense(self, half: bool) -> onnx.ModelProto:
        """The graph from the image to its score map and feature maps; in FP16 if `half`."""

    @abstractmethod
    def describe(self, half: bool) -> onnx.ModelProto:
        """The graph from those maps and the keypoints to their descriptors."""

    def trunk(self) -> Trunk | None:
        """A chain of wide layers, which the CPU has a quicker way to run."""
        return None
