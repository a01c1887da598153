"""The one interface that the front end sees, whatever runs the networks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MIN_SIDE = 16  # a smaller image has no keypoints


@dataclass(frozen=True)
class Fit:
    """How a source image becomes a network's input. The one place that resizes and maps back."""

    source_width: int
    source_height: int
    width: int
    height: int
    padded_width: int
    padded_height: int

    @classmethod
    def within(cls, width: int, height: int, max_side: int, pad_to: int) -> "Fit":
        scale = min(1, max_side / max(width, height))
        w, h = max(1, round(width * scale)), max(1, round(height * scale))
        return cls(width, height, w, h, w + -w % pad_to, h + -h % pad_to)

    @property
    def region(self) -> tuple[int, int, int, int]:
        """Left, top, width and height of the image inside its padding."""
        left, top = (self.padded_width - self.width) // 2, (self.padded_height - self.height) // 2
        return left, top, self.width, self.height

    @property
    def too_small(self) -> bool:
        return min(self.width, self.height) < MIN_SIDE

    def to_source(self, keypoints: np.ndarray) -> np.ndarray:
        """Scales about the image's outer corner, which is half a pixel before pixel (0, 0)."""
        if (self.width, self.height) == (self.source_width, self.source_height):
            return keypoints
        scale = np.array([self.source_width / self.width, self.source_height / self.height], np.float32)
        return (keypoints + np.float32(0.5)) * scale - np.float32(0.5)


class Assignment(NamedTuple):
    """For each keypoint of the first image, its match in the second (-1 for none) and the score."""

    matches: np.ndarray
    scores: np.ndarray
    layers: int

    @classmethod
    def none(cls, count: int) -> "Assignment":
        return cls(np.full(count, -1, np.int32), np.zeros(count, np.float32), 0)


class Slot:
    """One image's features, kept where the networks run. Only the pipeline that made it can read it."""


class Pipeline(ABC):
    """Extracts features into slots and matches one slot against another.

    A slot lives where the networks run, and belongs to the pipeline that made it. One thread at a
    time may use a pipeline.
    """

    backend: str
    descriptor_size: int

    @abstractmethod
    def new_slot(self, mask: np.ndarray | None = None) -> Any:
        """Room for one image's features. It takes no keypoints where the uint8 `mask` is 0."""

    @abstractmethod
    def free_slot(self, slot: Any) -> None:
        """Give a slot's memory back. It does nothing if the slot is freed or the pipeline closed."""

    @abstractmethod
    def warm(self, width: int, height: int) -> None:
        """Do now whatever the first image of this size would otherwise wait for."""

    @abstractmethod
    def extract(self, slot: Any, grey: np.ndarray, threshold: float) -> None:
        """Start on a uint8 image. A negative threshold means the model's own."""

    @abstractmethod
    def keypoints(self, slot: Any) -> tuple[np.ndarray, np.ndarray]:
        """Source pixels [N, 2] and scores [N], best first."""

    @abstractmethod
    def descriptors(self, slot: Any) -> np.ndarray:
        """float32 [N, D]."""

    @abstractmethod
    def match(self, first: Any, second: Any) -> Assignment: ...

    @abstractmethod
    def close(self) -> None: ...
