"""A pipeline that keeps features in host memory. The CPU back end, and the route for foreign ONNX."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from featmatch_ros.models.lightglue.network import may_stop
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.host.selection import select
from featmatch_ros.runtime.parts import Part, extractor_parts, matcher_parts
from featmatch_ros.runtime.pipeline import Assignment, Fit, Pipeline, Slot
from featmatch_ros.settings import Settings

Arrays = dict[str, np.ndarray]
# Takes the inputs that its graph names, ignores the rest, and gives every output by name.
Session = Callable[[Arrays], Arrays]
OpenSession = Callable[[Part], Session]


class Found(NamedTuple):
    """Features in the pixels of the network's input."""

    fit: Fit
    keypoints: np.ndarray
    scores: np.ndarray
    descriptors: np.ndarray

    @classmethod
    def nothing(cls, fit: Fit, descriptor_size: int) -> "Found":
        return cls(fit, *(np.zeros(shape, np.float32) for shape in ((0, 2), (0,), (0, descriptor_size))))


class HostExtractor(Protocol):
    descriptor_size: int

    def __call__(self, grey: np.ndarray, threshold: float, mask: np.ndarray | None) -> Found: ...


HostMatcher = Callable[[Found, Found], Assignment]


def network_input(grey: np.ndarray, fit: Fit) -> np.ndarray:
    """uint8 [h, w] -> float32 [1, 1, H, W] in 0..1, shrunk and padded."""
    left, top, width, height = fit.region
    if grey.shape != (height, width):
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
    bottom, right = fit.padded_height - height - top, fit.padded_width - width - left
    padded = cv2.copyMakeBorder(grey, top, bottom, left, right, cv2.BORDER_REPLICATE)
    return np.asarray(padded[None, None] / np.float32(255))


class OwnExtractor:
    def __init__(self, model: Model, settings: Settings, open_session: OpenSession) -> None:
        self._detection, self.descriptor_size = model.extractor.detection, model.extractor.descriptor_size
        self._settings = settings
        self._dense, self._describe = (
            open_session(p.through_host()) for p in extractor_parts(model, settings)
        )

    def __call__(self, grey: np.ndarray, threshold: float, mask: np.ndarray | None) -> Found:
        detection = self._detection
        fit = Fit.within(grey.shape[1], grey.shape[0], self._settings.max_side, detection.pad_to)
        if fit.too_small:
            return Found.nothing(fit, self.descriptor_size)
        maps = self._dense({"image": network_input(grey, fit)})
        left, top, width, height = fit.region
        keypoints, scores = select(
            maps["scores"][0, 0, top : top + height, left : left + width],
            (width, height),
            detection,
            detection.threshold if threshold < 0 else threshold,
            self._settings.max_keypoints,
            mask,
        )
        if not len(keypoints):
            return Found.nothing(fit, self.descriptor_size)
        described = self._describe(
            {**maps, "keypoints": keypoints, "region": np.array(fit.region, np.float32)}
        )
        return Found(fit, keypoints, scores, described["descriptors"])


class OwnMatcher:
    def __init__(self, model: Model, settings: Settings, open_session: OpenSession) -> None:
        self.descriptor_size = model.matcher.descriptor_size
        parts = matcher_parts(model, settings)
        self._stages = {depth: open_session(part.through_host()) for depth, part in parts.stages.items()}
        self._assignment = open_session(parts.assignment.through_host())

    def __call__(self, first: Found, second: Found) -> Assignment:
        counts = len(first.keypoints), len(second.keypoints)

        def stacked(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            both = np.zeros((2, max(counts), *a.shape[1:]), np.float32)
            both[0, : len(a)], both[1, : len(b)] = a, b
            return both

        tensors = {
            "descriptors": stacked(first.descriptors, second.descriptors),
            "keypoints": stacked(first.keypoints, second.keypoints),
            "valid": stacked(np.ones(counts[0]), np.ones(counts[1])),
            "sizes": np.array([(side.fit.width, side.fit.height) for side in (first, second)], np.float32),
        }
        for depth, stage in self._stages.items():  # noqa: B007
            tensors |= (outputs := stage(tensors))
            if "unsure" not in outputs or may_stop(outputs["unsure"][0], sum(counts)):
                break
            tensors["state"] = outputs["next_state"]
        result = self._assignment(tensors)
        return Assignment(result["matches"][: counts[0]], result["match_scores"][: counts[0]], depth)


@dataclass
class HostSlot(Slot):
    mask: np.ndarray | None
    found: Found = field(init=False)


class HostPipeline(Pipeline):
    def __init__(
        self, backend: str, extractor: HostExtractor, matcher: HostMatcher, owned: ExitStack
    ) -> None:
        self.descriptor_size = extractor.descriptor_size
        self.backend, self._extractor, self._matcher, self._owned = backend, extractor, matcher, owned

    def new_slot(self, mask: np.ndarray | None = None) -> HostSlot:
        return HostSlot(mask)

    def free_slot(self, slot: HostSlot) -> None:
        slot.mask = None
        slot.found = Found.nothing(Fit(0, 0, 0, 0, 0, 0), self.descriptor_size)

    def warm(self, width: int, height: int) -> None:
        self._extractor(np.zeros((height, width), np.uint8), 1.0, None)

    def extract(self, slot: HostSlot, grey: np.ndarray, threshold: float) -> None:
        slot.found = self._extractor(grey, threshold, slot.mask)

    def keypoints(self, slot: HostSlot) -> tuple[np.ndarray, np.ndarray]:
        return slot.found.fit.to_source(slot.found.keypoints.copy()), slot.found.scores

    def descriptors(self, slot: HostSlot) -> np.ndarray:
        return slot.found.descriptors.astype(np.float32)

    def match(self, first: HostSlot, second: HostSlot) -> Assignment:
        if not len(first.found.keypoints) or not len(second.found.keypoints):
            return Assignment.none(len(first.found.keypoints))
        return self._matcher(first.found, second.found)

    def close(self) -> None:
        self._owned.close()
