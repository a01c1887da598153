"""Our extractors and LightGlue, run from host arrays one session at a time."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from featmatch_ros.models.lightglue.network import may_stop
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.host.selection import select
from featmatch_ros.runtime.host.session import Session
from featmatch_ros.runtime.parts import Part, extractor_parts, longest_side, matcher_parts
from featmatch_ros.runtime.pipeline import Assignment, Fit
from featmatch_ros.settings import Settings

OpenSession = Callable[[Part], Session]


class HostFeatures(NamedTuple):
    """One image's features, in the pixels of the network's input."""

    fit: Fit
    keypoints: np.ndarray
    scores: np.ndarray
    descriptors: np.ndarray

    @classmethod
    def nothing(cls, fit: Fit, descriptor_size: int) -> "HostFeatures":
        """No keypoints."""
        keypoints = np.zeros((0, 2), np.float32)
        scores = np.zeros(0, np.float32)
        descriptors = np.zeros((0, descriptor_size), np.float32)
        return cls(fit, keypoints, scores, descriptors)


class HostExtractor(Protocol):
    """A uint8 image to its features. A negative threshold means the model's own."""

    descriptor_size: int

    def fit(self, width: int, height: int) -> Fit:
        """How an image of this size becomes the network's input."""

    def __call__(self, grey: np.ndarray, threshold: float, mask: np.ndarray | None) -> HostFeatures: ...


class HostMatcher(Protocol):
    """Two sets of features, neither of them empty, to their matches."""

    descriptor_size: int

    def __call__(self, first: HostFeatures, second: HostFeatures) -> Assignment: ...


def network_input(grey: np.ndarray, fit: Fit) -> np.ndarray:
    """uint8 [h, w] -> float32 [1, 1, H, W] in 0..1, shrunk and padded."""
    left, top, width, height = fit.region
    if grey.shape != (height, width):
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
    bottom = fit.padded_height - height - top
    right = fit.padded_width - width - left
    padded = cv2.copyMakeBorder(grey, top, bottom, left, right, cv2.BORDER_REPLICATE)
    return np.asarray(padded[None, None] / np.float32(255))


class OwnExtractor:
    """A `HostExtractor` for our models: the dense graph, keypoint selection, and the describe graph."""

    def __init__(self, model: Model, settings: Settings, open_session: OpenSession) -> None:
        self.descriptor_size = model.extractor.descriptor_size
        self._detection = model.extractor.detection
        self._settings = settings
        self._longest = longest_side(model, settings)
        dense, describe = extractor_parts(model, settings)
        self._dense = open_session(dense.through_host())
        self._describe = open_session(describe.through_host())

    def fit(self, width: int, height: int) -> Fit:
        """How an image of this size becomes the network's input."""
        return Fit.within(width, height, self._settings.max_side, self._detection.pad_to, self._longest)

    def __call__(self, grey: np.ndarray, threshold: float, mask: np.ndarray | None) -> HostFeatures:
        fit = self.fit(grey.shape[1], grey.shape[0])
        if fit.too_small:
            return HostFeatures.nothing(fit, self.descriptor_size)
        if threshold < 0:
            threshold = self._detection.threshold
        maps = self._dense({"image": network_input(grey, fit)})
        left, top, width, height = fit.region
        score_map = maps["scores"][0, 0, top : top + height, left : left + width]
        limit = self._settings.max_keypoints
        keypoints, scores = select(score_map, (width, height), self._detection, threshold, limit, mask)
        if not len(keypoints):
            return HostFeatures.nothing(fit, self.descriptor_size)
        outputs = self._describe({**maps, "keypoints": keypoints, "region": np.array(fit.region, np.float32)})
        return HostFeatures(fit, keypoints, scores, outputs["descriptors"])


def _stacked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[M, ...] and [N, ...] -> [2, max(M, N), ...], padded with zeros."""
    both = np.zeros((2, max(len(first), len(second)), *first.shape[1:]), np.float32)
    both[0, : len(first)] = first
    both[1, : len(second)] = second
    return both


class OwnMatcher:
    """A `HostMatcher` for our LightGlue: its stages until one is confident, then the assignment."""

    def __init__(self, model: Model, settings: Settings, open_session: OpenSession) -> None:
        self.descriptor_size = model.matcher.descriptor_size
        parts = matcher_parts(model, settings)
        self._stages = {depth: open_session(part.through_host()) for depth, part in parts.stages.items()}
        self._assignment = open_session(parts.assignment.through_host())

    def __call__(self, first: HostFeatures, second: HostFeatures) -> Assignment:
        count0 = len(first.keypoints)
        count1 = len(second.keypoints)
        tensors = {
            "descriptors": _stacked(first.descriptors, second.descriptors),
            "keypoints": _stacked(first.keypoints, second.keypoints),
            "valid": _stacked(np.ones(count0), np.ones(count1)),
            "sizes": np.array([(side.fit.width, side.fit.height) for side in (first, second)], np.float32),
        }
        for depth, stage in self._stages.items():  # noqa: B007
            outputs = stage(tensors)
            tensors |= outputs
            if "unconfident" not in outputs or may_stop(outputs["unconfident"][0], count0 + count1):
                break
            tensors["state"] = outputs["next_state"]
        outputs = self._assignment(tensors)
        return Assignment(outputs["matches"][:count0], outputs["match_scores"][:count0], depth)
