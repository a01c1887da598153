"""The speed benchmark's rows from an image to its matches with the image before, both in host memory."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from benchmarks.truth import GOOD_PX, Sequence
from benchmarks.turns import Inputs, Row
from featmatch_ros import Matcher, Settings
from featmatch_ros.cli.bench import back_and_forth
from featmatch_ros.keywords import Keywords
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.host.networks import OwnExtractor, OwnMatcher
from featmatch_ros.runtime.host.pipeline import HostPipeline, HostSlot
from featmatch_ros.runtime.trt.session import TrtSession
from featmatch_ros.runtime.trt.store import EngineStore
from tools.test_weights import STAND_IN

KEYPOINTS = 1024
SIZE = 752, 480
IMAGES = 50
JUDGED_PAIRS = 10
OTHER_SIZES = (640, 480), (1280, 720), (1920, 1080)
LIFTED = "from LightGlue-ONNX's files"
LIFTED_TWIN = "from checkpoints, with those files' limits"

Points = tuple[np.ndarray, np.ndarray]
Push = Callable[[np.ndarray], Points]
F = TypeVar("F")


def model_options(model: str, weights: Path) -> Keywords:
    """Unrefined, as the peers are. The stand-in does the official matcher's work, and one projection more."""
    options = Keywords(model=model, weights=weights, refine_matches=False)
    if model == "superpoint" and not (weights / "superpoint_lightglue.pth").is_file():
        options["matcher_weights"] = weights / STAND_IN
    return options


def superpoint_settings(weights: Path) -> Settings:
    """SuperPoint with all of LightGlue's layers."""
    settings = Settings().updated({**model_options("superpoint", weights), "early_exit": False})
    return settings.with_preset(on_gpu=True)


def euroc(inputs: Inputs) -> tuple[Sequence, list[np.ndarray]]:
    """The sequence that is matched, and its first images."""
    sequence = Sequence(inputs.data / "sequences/euroc_V1_01_mono")
    return sequence, [sequence.image(n) for n in range(IMAGES)]


def fed(call: Callable[[np.ndarray], object], images: list[np.ndarray]) -> Callable[[], object]:
    """A step that gives `call` the next image."""
    stream = back_and_forth(images)
    return lambda: call(next(stream))


def judged_row(inputs: Inputs, name: str, push: Push, is_slow: bool = False) -> Row:
    """A row of the matches' table, with the number of matches that lie on their epipolar line."""
    sequence, images = euroc(inputs)
    push(images[0])
    correct = [
        (sequence.epipolar_px(n - 1, n, *push(images[n])) < GOOD_PX).sum() for n in range(1, JUDGED_PAIRS + 1)
    ]
    return Row("matches", name, fed(push, images), float(np.mean(correct)), is_slow)


def chained(extract: Callable[[np.ndarray], F], match: Callable[[F, F], Points]) -> Push:
    """Extracts each image once. The first is matched with itself."""
    last: list[F] = []

    def push(image: np.ndarray) -> Points:
        last[:] = *last[-1:], extract(image)
        return match(last[0], last[-1])

    return push


def _pushed(matcher: Matcher, image: np.ndarray) -> Points:
    matches = matcher.push(image)
    return matches.points0, matches.points1


def ours(name: str, model: str, options: Keywords, inputs: Inputs) -> Iterator[Row]:
    """`Matcher.push`."""
    matcher = Matcher(**model_options(model, inputs.weights) | options)
    yield judged_row(inputs, name, partial(_pushed, matcher))


def with_keypoints(count: int, inputs: Inputs) -> Iterator[Row]:
    """SuperPoint at full depth, with another number of keypoints."""
    options = model_options("superpoint", inputs.weights) | Keywords(early_exit=False, max_keypoints=count)
    yield Row("scaling", f"{count} keypoints", fed(Matcher(**options).push, euroc(inputs)[1]))


def with_other_images(inputs: Inputs) -> Iterator[Row]:
    """SuperPoint at full depth: extraction alone, other sizes, and a changing number of keypoints."""
    options = model_options("superpoint", inputs.weights) | Keywords(early_exit=False, max_side=1920)
    base = Matcher(**options)
    _, images = euroc(inputs)
    yield Row("scaling", "extraction alone", fed(partial(base.extract, descriptors=False), images))

    blacked_out = [image.copy() for image in images]
    for image, share in zip(blacked_out, np.random.default_rng(0).uniform(-0.2, 1.5, IMAGES), strict=True):
        image[max(0, round(len(image) * share**3)) :] = 0
    counts = [len(base.extract(image)) for image in blacked_out]
    yield Row("scaling", f"{min(counts)} to {max(counts)} keypoints at random", fed(base.push, blacked_out))

    for size in OTHER_SIZES:
        resized = [cv2.resize(image, size) for image in images]
        yield Row("scaling", "{}x{}".format(*size), fed(Matcher(share=base).push, resized))


def sift(inputs: Inputs) -> Iterator[Row]:
    """OpenCV's SIFT, with mutual nearest neighbours."""
    detector = cv2.SIFT.create(KEYPOINTS)
    brute_force = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True)

    def extract(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keypoints, descriptors = detector.detectAndCompute(image, None)
        return cv2.KeyPoint.convert(keypoints), descriptors

    def match(first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]) -> Points:
        pairs = np.array([(m.queryIdx, m.trainIdx) for m in brute_force.match(first[1], second[1])])
        return first[0][pairs[:, 0]], second[0][pairs[:, 1]]

    yield judged_row(inputs, "OpenCV SIFT", chained(extract, match), is_slow=inputs.on_gpu)


def lifted_files(inputs: Inputs) -> Iterator[Row]:
    """LightGlue-ONNX's two files, which must lie beside the checkpoints; and those, to the same effect."""
    extractor, matcher = (inputs.weights / f"superpoint{end}.onnx" for end in ("", "_lightglue"))
    lifted = Matcher(extractor_onnx=extractor, matcher_onnx=matcher, refine_matches=False)
    limits = lifted.settings
    twin = Matcher(
        **model_options("superpoint", inputs.weights)
        | Keywords(
            early_exit=False,
            max_keypoints=limits.max_keypoints,
            keypoint_threshold=limits.keypoint_threshold,
            match_threshold=limits.match_threshold,
        )
    )
    for name, each in ((LIFTED, lifted), (LIFTED_TWIN, twin)):
        yield judged_row(inputs, name, partial(_pushed, each))._replace(table="scaling")


def imported_route(inputs: Inputs) -> Iterator[Row]:
    """SuperPoint as unknown ONNX files run: FP32, free shapes, and every tensor through the host."""
    settings = superpoint_settings(inputs.weights)
    model, open_session = Model(settings), partial(TrtSession, EngineStore(Device(0)))
    beside_a_file = replace(settings, matcher_onnx="unknown.onnx")  # so its engine is for no long strips
    extractor, matcher = (
        OwnExtractor(model, beside_a_file, open_session),
        OwnMatcher(model, settings, open_session),
    )
    pipeline = HostPipeline("tensorrt", extractor, matcher, settings.max_keypoints, ExitStack())

    def extract(image: np.ndarray) -> HostSlot:
        slot = pipeline.new_slot()
        pipeline.extract(slot, image, -1)
        return slot

    def match(first: HostSlot, second: HostSlot) -> Points:
        matches, scores, _ = pipeline.match(first, second)
        kept = scores > settings.match_threshold
        return first.features.keypoints[kept], second.features.keypoints[matches[kept]]

    row = judged_row(inputs, "on the route of unknown ONNX files", chained(extract, match), is_slow=True)
    yield row._replace(table="scaling")
