"""A pipeline that keeps features in host memory: the CPU backend, and the route for imported ONNX."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from weakref import WeakSet

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.runtime.host.networks import HostExtractor, HostFeatures, HostMatcher
from featmatch_ros.runtime.pipeline import FOREIGN_SLOT, Assignment, Fit, Pipeline, Slot, Source, host_grey


@dataclass(eq=False)
class HostSlot(Slot):
    """A slot as NumPy arrays."""

    features: HostFeatures
    mask: np.ndarray | None
    keeps_image: bool
    image: np.ndarray | None = None


class HostPipeline(Pipeline):
    """Each call does its work before it returns. `owned` holds the sessions, and closes with it.

    A forked child has none of the sessions' threads, and could wait for them for ever. So it takes the
    networks of the pipeline that `reopen` gives, if that is set.
    """

    def __init__(
        self,
        backend: str,
        extractor: HostExtractor,
        matcher: HostMatcher,
        max_keypoints: int,
        owned: ExitStack,
    ) -> None:
        self.backend = backend
        self.descriptor_size = extractor.descriptor_size
        self.max_keypoints = max_keypoints
        self._extractor = extractor
        self._matcher = matcher
        self._owned = owned
        self.reopen: Callable[[], HostPipeline] | None = None
        self._process = os.getpid()
        self._slots: WeakSet[HostSlot] = WeakSet()
        self._no_features = HostFeatures.nothing(Fit.nothing(), self.descriptor_size)

    def _reopen_after_fork(self) -> None:
        if self.reopen and os.getpid() != self._process:
            fresh = self.reopen()
            self._owned.callback(fresh.close)
            self._extractor = fresh._extractor
            self._matcher = fresh._matcher
            self._process = os.getpid()

    def _own(self, slot: Slot) -> HostSlot:
        if not isinstance(slot, HostSlot) or slot not in self._slots:
            raise InputError(FOREIGN_SLOT)
        return slot

    def new_slot(self, mask: np.ndarray | None = None, keeps_image: bool = False) -> HostSlot:
        slot = HostSlot(self._no_features, mask, keeps_image)
        self._slots.add(slot)
        return slot

    def free_slot(self, slot: Slot) -> None:
        if isinstance(slot, HostSlot) and slot in self._slots:
            self._slots.remove(slot)
            slot.features = self._no_features
            slot.mask = None
            slot.image = None

    def set_mask(self, slot: Slot, mask: np.ndarray | None) -> None:
        self._own(slot).mask = mask

    def warm(self, width: int, height: int) -> None:
        self._reopen_after_fork()
        self._extractor(np.zeros((height, width), np.uint8), 1.0, None)

    def extract(self, slot: Slot, grey: Source, threshold: float) -> None:
        grey = host_grey(grey)
        slot = self._own(slot)
        self._reopen_after_fork()
        slot.features = self._extractor(grey, threshold, slot.mask)
        if slot.keeps_image:
            slot.image = grey.copy()

    def fill(
        self,
        slot: Slot,
        size: tuple[int, int],
        keypoints: np.ndarray,
        scores: np.ndarray,
        descriptors: np.ndarray,
    ) -> None:
        slot = self._own(slot)
        fit = self._extractor.fit(*size)
        keypoints, scores, descriptors = self._stored(fit, keypoints, scores, descriptors)
        slot.features = HostFeatures(fit, keypoints, scores, descriptors.astype(np.float32))
        slot.image = None

    def keypoints(self, slot: Slot) -> tuple[np.ndarray, np.ndarray]:
        features = self._own(slot).features
        return features.fit.to_source(features.keypoints.copy()), features.scores.copy()

    def descriptors(self, slot: Slot) -> np.ndarray:
        return self._own(slot).features.descriptors.astype(np.float32)

    def image(self, slot: Slot) -> np.ndarray | None:
        image = self._own(slot).image
        return None if image is None else image.copy()

    def match(self, first: Slot, second: Slot) -> Assignment:
        features0 = self._own(first).features
        features1 = self._own(second).features
        if not len(features0.keypoints) or not len(features1.keypoints):
            return Assignment.none(len(features0.keypoints))
        self._reopen_after_fork()
        return self._matcher(features0, features1)

    def close(self) -> None:
        for slot in list(self._slots):
            self.free_slot(slot)
        self._owned.close()
