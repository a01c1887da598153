"""A frame's messages -> the arrays that the tracker takes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.depth import DepthUnit
from featmatch_ros.io.encodings import (
    decode_samples,
    depth_in_metres,
    split_side_by_side,
    stamp_ns,
    unconverted_colour,
)
from featmatch_ros.ros.messages import ImageMessage, pixels_of
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.colour import Colour, Pixels, grey_on_host
from featmatch_ros.sensors.grey import to_one_channel

MAX_ASPECT_ERROR = 0.03  # between a mask and its image
MASK_SECONDS = 1.0  # for which a mask stands in for later ones that are missing
MASK_DRIFT = 0.25  # image widths a second, at which what it hides is taken to spread meanwhile


class Bundle(NamedTuple):
    """The messages of one frame."""

    arrived: float  # when the left image did, on the monotonic clock
    image: ImageMessage
    right: ImageMessage | None = None
    depth: ImageMessage | None = None
    mask: ImageMessage | None = None  # an earlier frame's, if its own is missing
    period: float = math.inf  # seconds between arrivals, if the stamps are 0 and that can be told

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(len(part.data) for part in (self.image, self.right, self.depth, self.mask) if part)


@dataclass
class FrameImages:
    """Images keep their bit depth, since the tracker steadies their range. A bad partner is None."""

    left: Pixels
    right: Pixels | None = None
    depth: np.ndarray | None = None  # metres, as the driver gave it; once tracked, registered
    mask: np.ndarray | None = None  # of the left image's size; 0 where it is to be ignored
    problems: dict[str, str] = field(default_factory=dict)  # by partner

    @contextmanager
    def optional(self, partner: str) -> Iterator[None]:
        """A block whose bad input does not cost the frame."""
        try:
            yield
        except InputError as error:
            self.problems[partner] = f"going on without a bad {partner}: {error}"


def mask_of(message: ImageMessage, width: int, height: int, side_by_side: bool, age: float) -> np.ndarray:
    """255 where any channel is not 0. A segmenter may work at another scale than the camera.

    With `side_by_side`, it may have masked the left half or the whole frame. What it hides grows with its
    `age` in seconds.
    """
    samples = decode_samples(message)
    mask = np.atleast_3d(samples).any(axis=2).astype(np.uint8) * 255
    rows, columns = mask.shape
    if side_by_side and columns * height / (rows * width) > 1.5:
        columns //= 2
        mask = mask[:, :columns]
    if abs(columns * height / (rows * width) - 1) > MAX_ASPECT_ERROR:
        raise InputError(f"it is {columns}x{rows}, which is not the shape of the {width}x{height} image")
    if (margin := math.ceil(MASK_DRIFT * age * columns)) > 0:
        mask = cv2.erode(mask, np.ones((2 * margin + 1, 2 * margin + 1), np.uint8))
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _pixels(message: ImageMessage) -> Pixels:
    """Where it can be, a view of the message's memory."""
    if getattr(message, "encoding", "") == "mono8":  # the usual one, by the shortest way
        return decode_samples(message)[..., 0]
    return unconverted_colour(message) or to_one_channel(pixels_of(message))


def _halves(frame: Pixels) -> tuple[Pixels, Pixels]:
    if isinstance(frame, Colour) and frame.samples.ndim == 3:
        left, right = split_side_by_side(frame.samples)
        return Colour(left, frame.layout), Colour(right, frame.layout)
    return split_side_by_side(grey_on_host(frame))  # a mosaic's right half may start on another colour


def decode_frame(
    bundle: Bundle, settings: MatcherSettings, for_tracks: bool, stated_scale: float = 0
) -> FrameImages:
    """Raises InputError for a bad left image. Only tracks need the right image and the depth.

    `stated_scale` is the depth's units per metre, if the calibration file has them.
    """
    images = FrameImages(_pixels(bundle.image))
    if settings.side_by_side:
        images.left, images.right = _halves(images.left)
    if bundle.right and for_tracks:
        with images.optional("right image"):
            images.right = _pixels(bundle.right)
    if bundle.depth and for_tracks:
        with images.optional("depth image"):
            samples = decode_samples(bundle.depth)
            unit = DepthUnit(settings.depth_scale, stated_scale)
            images.depth = depth_in_metres(samples, unit.scale_of(samples, "depth_scale"))
    if bundle.mask:
        with images.optional("mask"):
            age = (stamp_ns(bundle.image.header.stamp) - stamp_ns(bundle.mask.header.stamp)) / SECOND
            age = min(age - settings.sync_tolerance, MASK_SECONDS)
            height, width = images.left.shape[:2]
            images.mask = mask_of(bundle.mask, width, height, settings.side_by_side, age)
    return images
