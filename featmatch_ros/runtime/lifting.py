"""Lifts a SuperPoint or a LightGlue out of another project's ONNX file, so that it runs as a checkpoint does.

The weights are saved in the cache. They are used only if our networks then give what ONNX Runtime gives on
the files themselves. That verdict is saved too, since it takes seconds.
"""

import json
import logging
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import safetensors.numpy

from featmatch_ros.errors import FeatmatchError, InputError, MissingDependencyError
from featmatch_ros.files import (
    cache_home,
    locked,
    read_checked,
    read_or_empty,
    sha256,
    write_bytes,
    write_checked,
)
from featmatch_ros.models.extractors.superpoint import SuperPoint
from featmatch_ros.models.graph.builder import Weights
from featmatch_ros.models.imported.families import read_extractor, read_matcher
from featmatch_ros.models.imported.layers import lightglue_checkpoint, score_threshold, superpoint_checkpoint
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.pipeline import Pipeline
from featmatch_ros.runtime.self_check import SIZE, shifted_pair
from featmatch_ros.runtime.trt.cache_folder import graph_code
from featmatch_ros.settings import MAX_KEYPOINTS, Settings

log = logging.getLogger(__name__)

MAX_FILES = 12  # in the cache; the oldest give way
MIN_AGREEMENT = 0.97  # a share of the keypoints, and of the matches
TOLERANCE = 0.02  # of a score, and of the distance between unit descriptors. An export in FP16 is within it
MATCHED = 256, 224  # keypoints of the two images; unequal, as real frames' are
MIN_MATCHES = 10  # fewer would show nothing

OpenOnCpu = Callable[[Model, Settings], Pipeline]
Features = tuple[np.ndarray, np.ndarray, np.ndarray]  # keypoints [N, 2], scores [N], descriptors [N, D]


class Verdict(NamedTuple):
    """What has been found out about a pair of files."""

    objection: str  # why they cannot be lifted; "" if they can
    digests: dict[str, str]  # of the lifted checkpoints, by role
    limits: dict[str, Any]  # the settings that are built into the files


class Lifted(NamedTuple):
    """What to open in the files' place."""

    loaded: Settings  # these name the checkpoints
    reported: Settings  # the same, but these still name the files, whose digests stored features carry


def _checkpoint_path(digest: str) -> Path:
    return cache_home() / "lifted" / f"{digest[:16]}.safetensors"


def _saved(weights: Weights) -> str:
    data = safetensors.numpy.save(weights)
    write_bytes(_checkpoint_path(sha256(data)), data)
    return sha256(data)


def _from_checkpoints(model: Model, settings: Settings, digests: dict[str, str]) -> Settings:
    paths = {"extractor": model.extractor_path, "matcher": model.matcher_path}
    paths |= {role: _checkpoint_path(digest) for role, digest in digests.items()}
    return settings.updated(
        {
            "model": "superpoint" if "extractor" in digests else model.name,
            **{f"{role}_weights": str(path) for role, path in paths.items()},
            **{f"{role}_onnx": "" for role in paths},
        }
    )


def _features(pipeline: Pipeline, image: np.ndarray, threshold: float) -> Features:
    slot = pipeline.new_slot()
    pipeline.extract(slot, image, threshold)
    return *pipeline.keypoints(slot), pipeline.descriptors(slot)


def _require(share: float, what: str) -> None:
    if not share >= MIN_AGREEMENT:
        raise InputError(f"only {share:.0%} of its {what} are those of our network with its weights")


def _compare_features(theirs: Features, ours: Features) -> None:
    """Both list their keypoints best first."""
    index_of = {tuple(point): index for index, point in enumerate(ours[0].tolist())}
    twins = np.array([index_of.get(tuple(point), -1) for point in theirs[0].tolist()], int)
    if not (twins >= 0).any():
        return _require(0, "features")
    score_errors = np.abs(theirs[1] - ours[1][twins])
    descriptor_errors = np.linalg.norm(theirs[2] - ours[2][twins], axis=1)
    alike = (twins >= 0) & (np.maximum(score_errors, descriptor_errors) < TOLERANCE)
    _require(alike.sum() / max(len(theirs[0]), len(ours[0])), "features")


def _compare_extractors(theirs: Pipeline, ours: Pipeline, threshold: float) -> int:
    """Gives the most keypoints that the file keeps, as far as an image with over a thousand shows that.

    A smaller image follows, in which a file that drops keypoints for another reason has too few.
    """
    first, second = shifted_pair()
    limit = 0
    for image in first, second[:96, :160]:
        given = _features(theirs, image, threshold)
        keypoints, scores, descriptors = _features(ours, image, threshold)
        if not limit:
            limit = len(given[0]) if len(given[0]) < MIN_AGREEMENT * len(keypoints) else MAX_KEYPOINTS
        _compare_features(given, (keypoints[:limit], scores[:limit], descriptors[:limit]))
    return limit


def _compare_matchers(theirs: Pipeline, ours: Pipeline, threshold: float) -> None:
    """On the same features. One image is turned and shrunk, since an easy pair's scores are all 1."""
    first, second = shifted_pair()
    warp = cv2.getRotationMatrix2D((SIZE[0] / 2, SIZE[1] / 2), 15, 0.85)
    second = cv2.warpAffine(second, warp, SIZE, borderMode=cv2.BORDER_REFLECT)
    features = [_features(ours, image, -1) for image in (first, second)]
    results = []
    for pipeline in (theirs, ours):
        slots = pipeline.new_slot(), pipeline.new_slot()
        for slot, (keypoints, scores, descriptors), count in zip(slots, features, MATCHED, strict=True):
            pipeline.fill(slot, SIZE, keypoints[:count], scores[:count], descriptors[:count])
        results.append(pipeline.match(*slots))
    given, found = results
    is_kept = np.maximum(*(each.scores * (each.matches >= 0) for each in results)) > threshold + TOLERANCE
    if is_kept.sum() < MIN_MATCHES:
        raise InputError("it finds too few matches on the test pair to be compared")
    alike = (given.matches == found.matches) & (np.abs(given.scores - found.scores) < TOLERANCE)
    _require(alike[is_kept].mean(), "matches")


def _judge(model: Model, settings: Settings, open_on_cpu: OpenOnCpu) -> Verdict:
    weights: dict[str, Weights] = {}
    limits: dict[str, Any] = {}
    extractor = read_extractor(model.extractor_path) if settings.extractor_onnx else None
    matcher = read_matcher(model.matcher_path) if settings.matcher_onnx else None
    try:
        if extractor:
            if extractor.fixed_size:
                raise InputError("the extractor takes images of one size only")
            weights["extractor"] = superpoint_checkpoint(extractor.graph.graph)
            if floor := score_threshold(extractor.graph.graph):
                limits["keypoint_threshold"] = floor
        if matcher:
            weights["matcher"] = lightglue_checkpoint(matcher.graph.graph)
            limits["match_threshold"] = score_threshold(matcher.graph.graph)
    except (InputError, ValueError) as error:
        return Verdict(str(error), {}, {})

    digests = {role: _saved(each) for role, each in weights.items()}
    whole = {"max_keypoints": MAX_KEYPOINTS, "max_side": max(SIZE), "layers": 0, "early_exit": False}
    trial = settings.updated(whole)
    candidate = _from_checkpoints(model, trial, digests)
    with closing(open_on_cpu(model, trial)) as theirs:
        try:
            lifted = Model(candidate)
            with closing(open_on_cpu(lifted, candidate)) as ours:
                if extractor:
                    limits["max_keypoints"] = _compare_extractors(
                        theirs, ours, limits.get("keypoint_threshold", -1)
                    )
                if matcher:
                    _compare_matchers(theirs, ours, limits["match_threshold"])
                    limits["layers"] = len(lifted.matcher.layers)
        except FeatmatchError as error:
            for digest in digests.values():
                _checkpoint_path(digest).unlink(missing_ok=True)
            return Verdict(str(error), {}, {})
    return Verdict("", digests, limits)


def _verdict(key: object, model: Model, settings: Settings, open_on_cpu: OpenOnCpu) -> Verdict:
    """From the cache, if that is intact."""
    folder = cache_home() / "lifted"
    path = folder / f"{sha256(repr(key).encode())[:16]}.json"
    with locked(folder):
        if stored := read_checked(path):
            verdict = Verdict(*json.loads(stored))
            if all(
                sha256(read_or_empty(_checkpoint_path(each))) == each for each in verdict.digests.values()
            ):
                return verdict
        verdict = _judge(model, settings, open_on_cpu)
        write_checked(path, json.dumps(verdict).encode())
        for old in sorted(folder.glob("[!.]*"), key=lambda each: each.stat().st_mtime)[:-MAX_FILES]:
            old.unlink(missing_ok=True)
    return verdict


def _within(settings: Settings, limits: dict[str, Any]) -> Settings:
    """A file keeps no more keypoints or matches than it was exported to, and runs all of its layers."""
    thresholds = limits.keys() & {"keypoint_threshold", "match_threshold"}
    changes = {name: max(getattr(settings, name), limits[name]) for name in thresholds}
    if settings.keypoint_threshold < 0 and "keypoint_threshold" in limits:
        changes["keypoint_threshold"] = max(SuperPoint.detection.threshold, limits["keypoint_threshold"])
    if "max_keypoints" in limits:
        changes["max_keypoints"] = min(settings.max_keypoints, limits["max_keypoints"])
    if "layers" in limits:
        changes |= {"layers": limits["layers"], "early_exit": False}
    return settings.updated(changes)


def lift(model: Model, settings: Settings, open_on_cpu: OpenOnCpu) -> Lifted | None:
    """None unless all the ONNX files that `settings` name can be lifted. Its preset must be filled in."""
    code = graph_code(), sha256(Path(__file__).read_bytes())
    key = code, model.name, model.extractor_hash, model.matcher_hash
    try:
        verdict = _verdict(key, model, settings, open_on_cpu)
    except MissingDependencyError as error:
        verdict = Verdict(str(error), {}, {})
    except InputError as error:
        if not isinstance(error.__cause__, OSError):  # else the cache is at fault, and the files need none
            raise
        verdict = Verdict(str(error), {}, {})
    if verdict.objection:
        log.warning("the ONNX files run as they are, which is many times slower: %s", verdict.objection)
        return None
    log.info("the ONNX files hold networks that we know, and run as their checkpoints would")
    reported = _within(settings, verdict.limits)
    return Lifted(_from_checkpoints(model, reported, verdict.digests), reported)
