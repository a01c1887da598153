"""Runs other projects' ONNX extractors and matchers inside a `HostPipeline`."""

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.models.extractors.superpoint import CELL, SuperPoint, sampling_graph
from featmatch_ros.models.imported import families as foreign
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.host.pipeline import Arrays, Found, OpenSession, network_input
from featmatch_ros.runtime.host.selection import select, unmasked
from featmatch_ros.runtime.host.session import CpuSession
from featmatch_ros.runtime.parts import foreign_extractor_part, foreign_matcher_part
from featmatch_ros.runtime.pipeline import Assignment, Fit
from featmatch_ros.settings import Settings


class OnnxExtractor:
    def __init__(self, model: Model, settings: Settings, open_session: OpenSession) -> None:
        self._file = foreign.read_extractor(model.extractor_path)
        self._settings = settings
        part = foreign_extractor_part(model, self._file, settings)
        self._min_side = part.profile["W"][0]
        self._session = open_session(part)
        # Files may leave the descriptor size open, so ask the graph itself.
        probe = np.random.default_rng(0).integers(0, 256, (self._min_side,) * 2, np.uint8)
        descriptors = self._run(probe, self._fit(probe))[self._file.descriptors]
        self.descriptor_size = descriptors.shape[2 if self._file.keypoints else 1]
        self._sample = CpuSession(sampling_graph(self.descriptor_size, half=False, centred=False))

    def _fit(self, grey: np.ndarray) -> Fit:
        height, width = grey.shape
        if size := self._file.fixed_size:
            return Fit(width, height, *size, *size)
        return Fit.within(width, height, self._settings.max_side, CELL)

    def _run(self, grey: np.ndarray, fit: Fit) -> Arrays:
        return self._session({self._file.image: network_input(grey, fit).repeat(self._file.channels, 1)})

    def __call__(self, grey: np.ndarray, threshold: float, mask: np.ndarray | None) -> Found:
        file, fit, limit = self._file, self._fit(grey), self._settings.max_keypoints
        if min(fit.width, fit.height) < self._min_side:
            return Found.nothing(fit, self.descriptor_size)
        outputs = self._run(grey, fit)
        scores, descriptors = (outputs[name].astype(np.float32) for name in (file.scores, file.descriptors))
        threshold = SuperPoint.detection.threshold if threshold < 0 else threshold
        left, top, width, height = fit.region
        if file.keypoints:
            keypoints, scores = outputs[file.keypoints][0].astype(np.float32) - (left, top), scores.ravel()
            keep = np.flatnonzero(
                (scores > threshold) & ((keypoints >= 0) & (keypoints <= (width - 1, height - 1))).all(1)
            )
            if mask is not None:
                x, y = keypoints[keep].astype(int).T
                keep = keep[unmasked(mask, x, y, width, height)]
            keep = keep[np.argsort(-scores[keep], kind="stable")[:limit]]
            return Found(fit, keypoints[keep].astype(np.float32), scores[keep], descriptors[0, keep])
        score_map = scores.reshape(scores.shape[-2:])[top : top + height, left : left + width]
        keypoints, scores = select(score_map, (width, height), SuperPoint.detection, threshold, limit, mask)
        if not len(keypoints):
            return Found.nothing(fit, self.descriptor_size)
        features = descriptors.transpose(0, 2, 3, 1)
        features = features / np.linalg.norm(features, axis=3, keepdims=True).clip(1e-12)
        sampled = self._sample({"features": features, "keypoints": np.add(keypoints, (left, top))})
        return Found(fit, keypoints, scores, sampled["descriptors"])


class OnnxMatcher:
    def __init__(self, model: Model, settings: Settings, open_session: OpenSession) -> None:
        self._file = foreign.read_matcher(model.matcher_path)
        self._path = model.matcher_path
        self.descriptor_size = self._file.descriptor_size
        self._session = open_session(foreign_matcher_part(model, self._file, settings))

    def __call__(self, first: Found, second: Found) -> Assignment:
        file, inputs = self._file, {}
        for side, found in enumerate((first, second)):
            half = np.array([found.fit.width, found.fit.height], np.float32) / 2
            inputs[file.keypoints[side]] = (found.keypoints[None] - half) / half.max()
            inputs[file.descriptors[side]] = found.descriptors[None]
        outputs = self._session(inputs)
        matches, scores = outputs[file.matches], outputs[file.scores]
        result = Assignment.none(len(first.keypoints))
        try:
            if scores.ndim == 1:  # a list of pairs, as long as the data makes it
                result.matches[matches[:, 0]], result.scores[matches[:, 0]] = matches[:, 1], scores
            else:
                result.matches[:], result.scores[:] = matches[0], scores[0]
            if result.matches.max() >= len(second.keypoints):
                raise IndexError("an index is past the second image's keypoints")
        except (IndexError, ValueError) as error:
            raise InputError(f"the outputs of {self._path} do not fit its inputs: {error}") from error
        return result
