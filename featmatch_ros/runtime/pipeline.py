"""The one interface that the front end sees, whatever runs the networks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.sensors.colour import Pixels, grey_on_host
from featmatch_ros.sensors.device_image import DeviceImage
from featmatch_ros.sensors.grey import to_grey

MIN_SIDE = 16  # a smaller image has no keypoints
STRIP_ASPECT = 4  # a longer image is a strip, whose short side keeps `max_side` over this
FOREIGN_SLOT = "this slot has been freed, or belongs to other networks"

Source: TypeAlias = Pixels | DeviceImage  # the last only where `Pipeline.can_read` it


def host_grey(source: Source) -> np.ndarray:
    """uint8 [H, W] in host memory."""
    return to_grey(source) if isinstance(source, DeviceImage) else grey_on_host(source)


def _rescaled(keypoints: np.ndarray, old_size: tuple[int, int], new_size: tuple[int, int]) -> np.ndarray:
    """Scales about the image's outer corner, which is half a pixel before pixel (0, 0)."""
    if old_size == new_size:
        return keypoints
    scale = np.divide(new_size, old_size).astype(np.float32)
    return (keypoints + np.float32(0.5)) * scale - np.float32(0.5)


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
    def within(cls, width: int, height: int, max_side: int, pad_to: int, longest: int = 0) -> "Fit":
        """Shrink to `max_side` if need be, then pad each side to a multiple of `pad_to`.

        A strip is shrunk less: it keeps its share of `max_side` across, up to a length of `longest`.
        """
        short, long = sorted((width, height))
        as_strip = min(max_side / STRIP_ASPECT / max(short, 1), longest / long)
        scale = min(1, max(max_side / long, as_strip))
        new_width = max(1, round(width * scale))
        new_height = max(1, round(height * scale))
        padded_width = new_width + -new_width % pad_to
        padded_height = new_height + -new_height % pad_to
        return cls(width, height, new_width, new_height, padded_width, padded_height)

    @classmethod
    def nothing(cls) -> "Fit":
        """That of a slot which has seen no image."""
        return cls(0, 0, 0, 0, 0, 0)

    @property
    def region(self) -> tuple[int, int, int, int]:
        """Left, top, width and height of the image inside its padding."""
        left = (self.padded_width - self.width) // 2
        top = (self.padded_height - self.height) // 2
        return left, top, self.width, self.height

    @property
    def too_small(self) -> bool:
        """Whether the networks cannot run on it."""
        return min(self.width, self.height) < MIN_SIDE

    def to_source(self, keypoints: np.ndarray) -> np.ndarray:
        """Keypoints [N, 2] of the shrunk image, in the source's pixels."""
        return _rescaled(keypoints, (self.width, self.height), (self.source_width, self.source_height))

    def from_source(self, keypoints: np.ndarray) -> np.ndarray:
        """The inverse of `to_source`."""
        return _rescaled(keypoints, (self.source_width, self.source_height), (self.width, self.height))


class Assignment(NamedTuple):
    """For each keypoint of the first image, its match in the second (-1 for none) and the score."""

    matches: np.ndarray
    scores: np.ndarray
    layers: int

    @classmethod
    def none(cls, count: int) -> "Assignment":
        """No match for any of `count` keypoints."""
        return cls(np.full(count, -1, np.int32), np.zeros(count, np.float32), 0)


class Slot:
    """One image's features, kept where the networks run. Only the pipeline that made it can read it."""


class Pipeline(ABC):
    """Extracts features into slots, and matches one slot against another.

    One thread at a time may use a pipeline. The arrays that it returns are the caller's own.
    """

    backend: str
    descriptor_size: int
    max_keypoints: int

    @abstractmethod
    def new_slot(self, mask: np.ndarray | None = None, keeps_image: bool = False) -> Slot:
        """An empty slot, with this mask. If it `keeps_image`, `extract` leaves the image in it too."""

    @abstractmethod
    def free_slot(self, slot: Slot) -> None:
        """Give a slot's memory back. It does nothing if the slot is freed or the pipeline closed."""

    @abstractmethod
    def set_mask(self, slot: Slot, mask: np.ndarray | None) -> None:
        """From the next `extract` on, the slot takes no keypoints where the uint8 `mask` is 0."""

    @abstractmethod
    def warm(self, width: int, height: int) -> None:
        """Do now whatever the first image of this size would otherwise wait for."""

    def can_read(self, image: DeviceImage) -> bool:
        """Whether `extract` takes this image where it is."""
        return False

    @abstractmethod
    def extract(self, slot: Slot, grey: Source, threshold: float) -> None:
        """Start on an 8-bit image. A negative threshold means the model's own."""

    @abstractmethod
    def fill(
        self,
        slot: Slot,
        size: tuple[int, int],
        keypoints: np.ndarray,
        scores: np.ndarray,
        descriptors: np.ndarray,
    ) -> None:
        """Put stored features in a slot, as if extracted from an image of this (width, height).

        They are as `keypoints` and `descriptors` gave them. Only the first `max_keypoints` are taken.
        """

    @abstractmethod
    def keypoints(self, slot: Slot) -> tuple[np.ndarray, np.ndarray]:
        """Source pixels [N, 2] and scores [N], best first."""

    @abstractmethod
    def descriptors(self, slot: Slot) -> np.ndarray:
        """float32 [N, D]."""

    @abstractmethod
    def image(self, slot: Slot) -> np.ndarray | None:
        """The grey image that the slot's features were extracted from, if it keeps that."""

    @abstractmethod
    def match(self, first: Slot, second: Slot) -> Assignment:
        """Mutual nearest neighbours, whatever their score."""

    @abstractmethod
    def close(self) -> None:
        """Free the networks and every slot."""

    def _stored(
        self, fit: Fit, keypoints: np.ndarray, scores: np.ndarray, descriptors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The arguments of `fill`, checked and cut to size. The descriptors are still the caller's own."""
        count = len(keypoints)
        shapes = keypoints.shape, scores.shape, descriptors.shape
        if shapes != ((count, 2), (count,), (count, self.descriptor_size)):
            raise InputError(
                f"keypoints, scores and descriptors must be [N, 2], [N] and [N, {self.descriptor_size}], "
                f"but their shapes are {shapes}"
            )
        kept = slice(self.max_keypoints)
        positions = fit.from_source(keypoints[kept].astype(np.float32))
        return positions, scores[kept].astype(np.float32), descriptors[kept]
