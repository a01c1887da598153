"""Features that come from outside a matcher: their checks, and their form in a file or a message."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from featmatch_ros.archive import Archive, ArchiveFormat
from featmatch_ros.errors import InputError
from featmatch_ros.settings import check_image_size

if TYPE_CHECKING:
    from featmatch_ros.frontend.results import Features

FEATURES_FILE = ArchiveFormat("features", version=1, max_array_bytes=64 << 20)


class FeaturesMessage(Protocol):
    """A `featmatch_ros/msg/Features`, from rclpy or from rosbags."""

    width: int
    height: int
    model: str
    x: Sequence[float]
    y: Sequence[float]
    score: Sequence[float]
    descriptor_size: int
    descriptors: Sequence[float]


class Fields(NamedTuple):
    """The fields of `Features`, in their order."""

    width: int
    height: int
    keypoints: np.ndarray
    scores: np.ndarray
    descriptors: np.ndarray | None
    extractor: str


def _numbers(name: str, values: np.ndarray, dimensions: int) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "fiu" or values.ndim != dimensions:
        raise InputError(f"{name} must be numbers in {dimensions} dimensions: {values.dtype} {values.shape}")
    values = values.astype(np.float32)
    if not np.isfinite(values).all():
        raise InputError(f"{name} hold NaN or infinity")
    return values


def checked(fields: "Features | Fields") -> Fields:
    """A float32 copy, or an error that says what does not fit."""
    if min(fields.width, fields.height) < 1:
        raise InputError(f"the features' image size is {fields.width}x{fields.height}")
    check_image_size(fields.width, fields.height)
    keypoints = _numbers("keypoints", fields.keypoints, 2)
    scores = _numbers("scores", fields.scores, 1)
    if keypoints.shape != (len(scores), 2):
        raise InputError(f"{len(scores)} scores do not fit keypoints of shape {keypoints.shape}")
    descriptors = None
    if fields.descriptors is not None:
        descriptors = _numbers("descriptors", fields.descriptors, 2)
        if len(descriptors) != len(keypoints):
            raise InputError(f"there are {len(descriptors)} descriptors for {len(keypoints)} keypoints")
    return Fields(int(fields.width), int(fields.height), keypoints, scores, descriptors, fields.extractor)


def to_arrays(features: "Features") -> dict[str, np.ndarray]:
    """What a file holds."""
    fields = checked(features)
    arrays = {name: np.asarray(value) for name, value in fields._asdict().items() if value is not None}
    return {**arrays, "has_descriptors": np.array(int(fields.descriptors is not None))}


def from_archive(archive: Archive) -> Fields:
    """The inverse of `to_arrays`."""
    fields = Fields(
        archive.integer("width"),
        archive.integer("height"),
        archive.array("keypoints"),
        archive.array("scores"),
        archive.array("descriptors") if archive.integer("has_descriptors") else None,
        archive.text("extractor"),
    )
    return checked(fields)


def from_message(message: FeaturesMessage) -> Fields:
    """A message names its model, but not that model's weights."""
    count = len(message.x)
    if len(message.y) != count or len(message.descriptors) not in (0, count * message.descriptor_size):
        raise InputError(
            f"the message has {count} x, {len(message.y)} y and {len(message.descriptors)} numbers "
            f"for descriptors of size {message.descriptor_size}"
        )
    descriptors = None
    if len(message.descriptors) or not count:
        descriptors = np.reshape(message.descriptors, (count, message.descriptor_size))
    keypoints = np.stack([message.x, message.y], 1)
    scores = np.asarray(message.score)
    return checked(Fields(message.width, message.height, keypoints, scores, descriptors, message.model))


def require_extractor(given: str, own: str) -> None:
    """Refuse the identity `given` unless it agrees with `own` as far as it goes.

    An identity is "model:digest of the weights", a model's name alone, or empty where nothing is known.
    """
    model, _, digest = given.partition(":")
    own_model, _, own_digest = own.partition(":")
    agrees = digest == own_digest if digest else model in ("", own_model)
    if not agrees:
        raise InputError(
            f"the features come from the extractor {given}, but this matcher's is {own}. "
            "Open the matcher with their model and weights, or extract them again"
        )
