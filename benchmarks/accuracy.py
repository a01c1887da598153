"""Correct matches, precision and pose error of every model, beside ORB and SIFT."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from benchmarks.truth import GOOD_PX, SEQUENCES, Sequence, data_parser, read_grey
from featmatch_ros import Matcher
from tools.test_weights import STAND_IN

KEYPOINTS = 1024
PAIRS_PER_SEQUENCE = 8
Points = tuple[np.ndarray, np.ndarray]
Method = Callable[[np.ndarray, np.ndarray], Points]


class Pair(NamedTuple):
    """Two images, and how to judge matches between them."""

    group: str
    images: tuple[np.ndarray, np.ndarray]
    errors: Callable[[np.ndarray, np.ndarray], np.ndarray]  # pixels, per match
    pose_error: Callable[[np.ndarray, np.ndarray], float] | None  # degrees


def transfer_px(homography: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How far each point `b` lies from where the homography puts its `a`."""
    return np.hypot(*(cv2.perspectiveTransform(a[None].astype(float), homography)[0] - b).T)


def rotation_error(sequence: Sequence, first: int, second: int, a: np.ndarray, b: np.ndarray) -> float:
    """Of the essential matrix's rotation. The translation's direction is ill-defined in some sets."""
    a, b = sequence.camera.undistort(a), sequence.camera.undistort(b)
    if len(a) < 8:
        return 180.0
    essential, _ = cv2.findEssentialMat(a, b, np.eye(3), cv2.USAC_ACCURATE, 0.9999, 1 / sequence.camera.fx)
    if essential is None:
        return 180.0
    true = sequence.motion(first, second)[:3, :3]
    turns = (cv2.Rodrigues(r.T @ true)[0] for r in cv2.decomposeEssentialMat(essential[:3])[:2])
    return float(np.degrees(min(np.linalg.norm(turn) for turn in turns)))


def pairs(data: Path) -> Iterator[Pair]:
    """The homography pairs, and then pairs from the sequences."""
    for path in sorted(data.glob("homography/*/truth.json")):
        for pair in json.loads(path.read_text())["pairs"]:
            images = read_grey(path.parent / pair["file0"]), read_grey(path.parent / pair["file1"])
            yield Pair(path.parent.name, images, partial(transfer_px, np.array(pair["H_1_from_0"])), None)
    for name, gap in SEQUENCES.items():
        sequence = Sequence(data / "sequences" / name)
        for i in np.linspace(0, len(sequence) - 1 - gap, PAIRS_PER_SEQUENCE).round().astype(int):
            images = sequence.image(i), sequence.image(i + gap)
            errors = partial(sequence.epipolar_px, i, i + gap)
            yield Pair(name, images, errors, partial(rotation_error, sequence, i, i + gap))


def _mutual_nearest(describe: Callable[[np.ndarray], Points], norm: int, *images: np.ndarray) -> Points:
    (a, first), (b, second) = map(describe, images)
    matches = cv2.BFMatcher(norm, crossCheck=True).match(first, second)
    return a[[m.queryIdx for m in matches]], b[[m.trainIdx for m in matches]]


def _classical(detector: Any, image: np.ndarray) -> Points:
    keypoints, descriptors = detector.detectAndCompute(image, None)
    return np.array([k.pt for k in keypoints]), descriptors


def sift_matches(keypoints: int) -> Method:
    """Mutual nearest neighbours among so many of SIFT's keypoints."""
    return partial(_mutual_nearest, partial(_classical, cv2.SIFT.create(keypoints)), cv2.NORM_L2)


def _learned(matcher: Matcher, image: np.ndarray) -> Points:
    features = matcher.extract(image)
    assert features.descriptors is not None
    return features.keypoints, features.descriptors


def lightglue_matches(matcher: Matcher, a: np.ndarray, b: np.ndarray) -> Points:
    """The matched points of two images."""
    result = matcher.match(a, b)
    return result.points0, result.points1


def methods(stack: ExitStack, weights: Path, **shared: Any) -> dict[str, Method]:
    """The contenders, by name. `stack` owns their matchers."""

    def load(model: str, **options: Any) -> Matcher:
        return stack.enter_context(Matcher(model=model, weights=weights, **shared, **options))

    official = (weights / "superpoint_lightglue.pth").is_file()
    superpoint = load("superpoint", matcher_weights="" if official else weights / STAND_IN)
    return {
        "builtin": partial(lightglue_matches, load("builtin")),
        "aliked": partial(lightglue_matches, load("aliked")),
        "superpoint" + ", stand-in matcher" * (not official): partial(lightglue_matches, superpoint),
        "SuperPoint, nearest neighbour": partial(_mutual_nearest, partial(_learned, superpoint), cv2.NORM_L2),
        "SIFT": sift_matches(KEYPOINTS),
        "ORB": partial(_mutual_nearest, partial(_classical, cv2.ORB.create(KEYPOINTS)), cv2.NORM_HAMMING),
    }


def report(name: str, method: Method, all_pairs: list[Pair]) -> str:
    """One method's row of the table."""
    correct, precisions, poses = defaultdict[str, int](int), [], []
    for pair in all_pairs:
        a, b = method(*pair.images)
        good = int((pair.errors(a, b) < GOOD_PX).sum()) if len(a) else 0
        correct[pair.group] += good
        precisions.append(good / max(1, len(a)))
        if pair.pose_error:
            poses.append(pair.pose_error(a, b))
    totals = f"{sum(correct.values())} | {np.mean(precisions):.1%} | {np.median(poses):.2f}°"
    return f"| {name} | {totals} | {' | '.join(map(str, correct.values()))} |"


def main() -> None:
    """Print the table."""
    parser = data_parser(__doc__)
    parser.add_argument("--weights", type=Path, default=Path(".run/test-weights"))
    parser.add_argument("--backend", default="auto")
    args = parser.parse_args()
    all_pairs = list(pairs(args.data))
    columns = ["Method", "Correct", "Precision", "Rotation error", *dict.fromkeys(p.group for p in all_pairs)]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    with ExitStack() as stack:
        for name, method in methods(
            stack, args.weights, backend=args.backend, max_keypoints=KEYPOINTS
        ).items():
            print(report(name, method, all_pairs), flush=True)


if __name__ == "__main__":
    main()
