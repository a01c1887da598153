"""Runs other projects' ONNX extractors and matchers inside a `HostPipeline`."""

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.models.extractors.superpoint import CELL, SuperPoint, sampling_graph
from featmatch_ros.models.imported.families import read_extractor, read_matcher
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.host.networks import HostFeatures, OpenSession, network_input
from featmatch_ros.runtime.host.selection import select, unmasked
from featmatch_ros.runtime.host.session import Arrays, CpuSession
from featmatch_ros.runtime.parts import imported_extractor_part, imported_matcher_part
from featmatch_ros.runtime.pipeline import Assignment, Fit
from featmatch_ros.settings import Settings


class OnnxExtractor:
    """A `HostExtractor` for a file that gives either keypoints or SuperPoint's dense maps."""

    def __init__(self, model: Model, settings: Settings, open_session: OpenSession) -> None:
        self._file = read_extractor(model.extractor_path)
        self._settings = settings
        part = imported_extractor_part(model, self._file, settings)
        self._min_side = part.profile["W"][0]
        self._session = open_session(part)
        # Files may leave the descriptor size open, so ask the graph itself.
        probe = np.random.default_rng(0).integers(0, 256, (self._min_side,) * 2, np.uint8)
        descriptors = self._run(probe, self.fit(self._min_side, self._min_side))[self._file.descriptors]
        self.descriptor_size = descriptors.shape[2 if self._file.keypoints else 1]
        self._sample = CpuSession(sampling_graph(self.descriptor_size, half=False, centred=False))

    def fit(self, width: int, height: int) -> Fit:
        """How an image of this size becomes the network's input."""
        if size := self._file.fixed_size:
            return Fit(width, height, *size, *size)
        return Fit.within(width, height, self._settings.max_side, CELL)

    def _run(self, grey: np.ndarray, fit: Fit) -> Arrays:
        return self._session({self._file.image: network_input(grey, fit).repeat(self._file.channels, 1)})

    def __call__(self, grey: np.ndarray, threshold: float, mask: np.ndarray | None) -> HostFeatures:
        height, width = grey.shape
        fit = self.fit(width, height)
        if min(fit.width, fit.height) < self._min_side:
            return HostFeatures.nothing(fit, self.descriptor_size)
        if threshold < 0:
            threshold = SuperPoint.detection.threshold
        outputs = self._run(grey, fit)
        if self._file.keypoints:
            return self._from_keypoints(outputs[self._file.keypoints][0], outputs, fit, threshold, mask)
        return self._from_maps(outputs, fit, threshold, mask)

    def _from_keypoints(
        self, chosen: np.ndarray, outputs: Arrays, fit: Fit, threshold: float, mask: np.ndarray | None
    ) -> HostFeatures:
        """The file has chosen keypoints. Keep the best of those that lie in the image and the mask."""
        left, top, width, height = fit.region
        keypoints = chosen.astype(np.float32) - (left, top)
        scores = outputs[self._file.scores].astype(np.float32).ravel()
        descriptors = outputs[self._file.descriptors][0].astype(np.float32)
        inside = ((keypoints >= 0) & (keypoints <= (width - 1, height - 1))).all(1)
        keep = np.flatnonzero((scores > threshold) & inside)
        if mask is not None:
            x, y = keypoints[keep].astype(int).T
            keep = keep[unmasked(mask, x, y, width, height)]
        keep = keep[np.argsort(-scores[keep], kind="stable")[: self._settings.max_keypoints]]
        return HostFeatures(fit, keypoints[keep].astype(np.float32), scores[keep], descriptors[keep])

    def _from_maps(
        self, outputs: Arrays, fit: Fit, threshold: float, mask: np.ndarray | None
    ) -> HostFeatures:
        """The file gives dense maps. Select keypoints and sample descriptors as SuperPoint does."""
        left, top, width, height = fit.region
        padded_map = outputs[self._file.scores].astype(np.float32)
        score_map = padded_map.reshape(padded_map.shape[-2:])[top : top + height, left : left + width]
        limit = self._settings.max_keypoints
        keypoints, scores = select(score_map, (width, height), SuperPoint.detection, threshold, limit, mask)
        if not len(keypoints):
            return HostFeatures.nothing(fit, self.descriptor_size)
        features = outputs[self._file.descriptors].astype(np.float32).transpose(0, 2, 3, 1)
        features = features / np.linalg.norm(features, axis=3, keepdims=True).clip(1e-12)
        sampled = self._sample({"features": features, "keypoints": np.add(keypoints, (left, top))})
        return HostFeatures(fit, keypoints, scores, sampled["descriptors"])


class OnnxMatcher:
    """A `HostMatcher` for a file that gives either a list of pairs or a match for each keypoint."""

    def __init__(self, model: Model, settings: Settings, open_session: OpenSession) -> None:
        self._file = read_matcher(model.matcher_path)
        self._path = model.matcher_path
        self.descriptor_size = self._file.descriptor_size
        self._session = open_session(imported_matcher_part(model, self._file, settings))

    def __call__(self, first: HostFeatures, second: HostFeatures) -> Assignment:
        file = self._file
        inputs = {}
        for side, found in enumerate((first, second)):
            half = np.array([found.fit.width, found.fit.height], np.float32) / 2
            inputs[file.keypoints[side]] = (found.keypoints[None] - half) / half.max()
            inputs[file.descriptors[side]] = found.descriptors[None]
        outputs = self._session(inputs)
        matches = outputs[file.matches]
        scores = outputs[file.scores]
        result = Assignment.none(len(first.keypoints))
        try:
            if scores.ndim == 1:  # a list of pairs, as long as the data makes it
                result.matches[matches[:, 0]] = matches[:, 1]
                result.scores[matches[:, 0]] = scores
            else:
                result.matches[:] = matches[0]
                result.scores[:] = scores[0]
            if result.matches.max() >= len(second.keypoints):
                raise IndexError("an index is past the second image's keypoints")
        except (IndexError, ValueError) as error:
            raise InputError(f"the outputs of {self._path} do not fit its inputs: {error}") from error
        return result
