"""Checks a pipeline against FP32 and against a known shift.

The pair is shifted and not square, because an identical pair still matches when keypoints are
normalised wrongly, and a square one hides a swap of width and height.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.errors import SelfCheckError
from featmatch_ros.runtime.gpu.pipeline import GpuPipeline
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.pipeline import Assignment, Pipeline, Slot

SIZE = (448, 320)
SHIFT = (21, 10)
MIN_AGREEMENT = 0.85
MIN_CORRECT = 0.7
MIN_KEYPOINTS = 64  # with a lower `max_keypoints`, even sound networks may match none of the pair
HANDFUL = 3  # of so few keypoints or matches, one is a large share


class Outcome(NamedTuple):
    """What a pipeline makes of the shifted pair."""

    keypoints0: np.ndarray
    keypoints1: np.ndarray
    pairs: np.ndarray  # [M, 4]: x0, y0, x1, y1


def shifted_pair() -> tuple[np.ndarray, np.ndarray]:
    """Two views of random shapes; whatever is at p in the first is at p - SHIFT in the second."""
    random = np.random.default_rng(7)
    width, height = SIZE
    dx, dy = SHIFT
    clouds = random.integers(60, 200, (12, 16), np.uint8)
    canvas = cv2.resize(clouds, (width + dx, height + dy), interpolation=cv2.INTER_CUBIC)
    for _ in range(260):
        outline = random.uniform(0, canvas.shape[::-1]) + random.normal(0, 13, (4, 2))
        cv2.fillPoly(canvas, [outline.astype(np.int32)], (int(random.integers(256)),), cv2.LINE_AA)
    return canvas[:height, :width].copy(), canvas[dy:, dx:].copy()


def agreement(a: np.ndarray, b: np.ndarray, tolerance: float = 0.5) -> float:
    """The share of rows that have a twin in the other array, whichever way round is worse."""
    if not len(a) or not len(b):
        return float(len(a) == len(b))
    close = np.ones((len(a), len(b)), bool)
    for column_a, column_b in zip(a.T, b.T, strict=True):
        close &= np.abs(column_a[:, None] - column_b) <= tolerance
    return float(min(close.any(0).mean(), close.any(1).mean()))


def fill_with_best(pipeline: GpuPipeline, target: GpuSlot, source: GpuSlot, count: int) -> None:
    """Give `target` the best `count` features of `source`."""
    arrays = *pipeline.keypoints(source), pipeline.descriptors(source)
    keypoints, scores, descriptors = (array[:count] for array in arrays)
    pipeline.fill(target, SIZE, keypoints, scores, descriptors)


def _matched(pipeline: Pipeline, slots: Sequence[Slot], assignment: Assignment) -> Outcome:
    first, second = (pipeline.keypoints(slot)[0] for slot in slots)
    matches, scores, _ = assignment
    kept = (matches >= 0) & (matches < len(second)) & (scores > 0.1)
    return Outcome(first, second, np.hstack([first[kept], second[matches[kept]]]))


def _outcome(pipeline: Pipeline) -> Outcome:
    slots = pipeline.new_slot(), pipeline.new_slot()
    for slot, image in zip(slots, shifted_pair(), strict=True):
        pipeline.extract(slot, image, -1)
    outcome = _matched(pipeline, slots, pipeline.match(*slots))
    for slot in slots:
        pipeline.free_slot(slot)
    return outcome


def _bucket_outcomes(pipeline: GpuPipeline) -> dict[str, Outcome]:
    """Each bucket has kernels of its own, and an early exit would leave later layers out."""
    slots = pipeline.new_slot(), pipeline.new_slot()
    for slot, image in zip(slots, shifted_pair(), strict=True):
        pipeline.extract(slot, image, -1)
    first, second = slots
    outcomes = {}
    for size in reversed(pipeline.bucket_sizes):
        for slot in slots:
            fill_with_best(pipeline, slot, slot, size)
        assignment = pipeline.match_at(first, second, size, pipeline.depth)
        outcomes[f"at {size} points and full depth"] = _matched(pipeline, slots, assignment)
    for slot in slots:
        pipeline.free_slot(slot)
    return outcomes


def _judge(outcome: Outcome, pixel: float) -> tuple[bool, str]:
    """Whether enough matches follow the shift, and their numbers in words."""
    errors = np.linalg.norm(outcome.pairs[:, :2] - outcome.pairs[:, 2:] - SHIFT, axis=1)
    correct = int((errors < 3 * pixel).sum())
    keypoints = len(outcome.keypoints0)
    passed = correct >= MIN_CORRECT * len(errors) - HANDFUL and correct >= keypoints // 10 and keypoints > 0
    return passed, f"{correct} of {len(errors)} matches follow the shift"


def self_check(pipeline: Pipeline, reference: Pipeline | None, max_side: int) -> str:
    """One line on how well the pipeline did. Raises if that is not well enough.

    Without a `reference` it is quick enough for every load.
    """
    ours = _outcome(pipeline)
    pixel = max(1, max(SIZE) / max_side)  # one of the network's, in the source's
    passed, report = _judge(ours, pixel)
    if pipeline.max_keypoints < MIN_KEYPOINTS:
        passed = len(ours.keypoints0) > 0
    elif passed and isinstance(pipeline, GpuPipeline):
        for way, outcome in _bucket_outcomes(pipeline).items():
            bucket_passed, bucket_report = _judge(outcome, pixel)
            if not bucket_passed:
                passed = False
                report += f", but {way} {bucket_report}"
    if isinstance(pipeline, GpuPipeline):
        pipeline.forget_sizes()  # this one is not the camera's
    if reference:
        exact = _outcome(reference)
        shares = [agreement(a, b, 0.5 * pixel) for a, b in zip(ours, exact, strict=True)]
        report += f"; {min(shares[:2]):.1%} of keypoints and {shares[2]:.1%} of matches agree with FP32"
        passed &= all(
            share >= MIN_AGREEMENT - HANDFUL / max(1, len(rows))
            for share, rows in zip(shares, exact, strict=True)
        )
    if not passed:
        advice = "Do the extractor and the matcher belong together?"
        if isinstance(pipeline, GpuPipeline) and pipeline.matches_by_kernels:
            advice += " If so, set matcher_kernels to false."
        raise SelfCheckError(f"the self-check failed: {report}. {advice}")
    return report
