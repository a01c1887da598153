"""One image's features, their checks, and their form in a file or a message."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from featmatch_ros.archive import ArchiveFormat, FilePath
from featmatch_ros.errors import InputError
from featmatch_ros.settings import check_image_size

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


@dataclass(frozen=True, eq=False)
class Features:
    """One image's keypoints [N, 2] and scores [N], best first, and descriptors [N, D] on request."""

    width: int
    height: int
    keypoints: np.ndarray
    scores: np.ndarray
    descriptors: np.ndarray | None = None
    extractor: str = ""  # "model:digest of its weights"; from a message, the model alone

    def __len__(self) -> int:
        return len(self.keypoints)

    def save(self, path: FilePath) -> None:
        """Write an `.npz` file: all of it, or nothing."""
        fields = {name: value for name, value in vars(checked(self)).items() if value is not None}
        fields["has_descriptors"] = int(self.descriptors is not None)
        FEATURES_FILE.write(path, {name: np.asarray(value) for name, value in fields.items()})

    @classmethod
    def load(cls, path: FilePath) -> "Features":
        """Read what `save` wrote. A damaged file is refused."""
        with FEATURES_FILE.read(path) as archive:
            features = cls(
                archive.integer("width"),
                archive.integer("height"),
                archive.array("keypoints"),
                archive.array("scores"),
                archive.array("descriptors") if archive.integer("has_descriptors") else None,
                archive.text("extractor"),
            )
            return checked(features)

    @classmethod
    def from_message(cls, message: FeaturesMessage) -> "Features":
        """Those of a `Features` message, which names its model, but not that model's weights."""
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
        return checked(cls(message.width, message.height, keypoints, scores, descriptors, message.model))


def _numbers(name: str, values: np.ndarray, dimensions: int) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "fiu" or values.ndim != dimensions:
        raise InputError(f"{name} must be numbers in {dimensions} dimensions: {values.dtype} {values.shape}")
    values = values.astype(np.float32)
    if not np.isfinite(values).all():
        raise InputError(f"{name} hold NaN or infinity")
    return values


def checked(features: Features) -> Features:
    """A float32 copy, or an error that says what does not fit."""
    if min(features.width, features.height) < 1:
        raise InputError(f"the features' image size is {features.width}x{features.height}")
    check_image_size(features.width, features.height)
    keypoints = _numbers("keypoints", features.keypoints, 2)
    scores = _numbers("scores", features.scores, 1)
    if keypoints.shape != (len(scores), 2):
        raise InputError(f"{len(scores)} scores do not fit keypoints of shape {keypoints.shape}")
    descriptors = None
    if features.descriptors is not None:
        descriptors = _numbers("descriptors", features.descriptors, 2)
        if len(descriptors) != len(keypoints):
            raise InputError(f"there are {len(descriptors)} descriptors for {len(keypoints)} keypoints")
    return Features(
        int(features.width), int(features.height), keypoints, scores, descriptors, features.extractor
    )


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
