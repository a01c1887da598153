"""What the speed benchmark times: each takes a frame, and gives its matches to the frame before."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from featmatch_ros import Matcher, Settings
from featmatch_ros.models.weights.checkpoint import read_checkpoint
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.host.pipeline import HostSlot
from featmatch_ros.runtime.loader import host_pipeline
from featmatch_ros.runtime.trt.session import TrtSession
from featmatch_ros.runtime.trt.store import EngineStore
from tools.test_weights import STAND_IN

KEYPOINTS = 1024
Points = tuple[np.ndarray, np.ndarray]
Step = Callable[[np.ndarray], Points]


def model_options(model: str, weights: Path) -> dict[str, Any]:
    """The stand-in matcher does the official one's arithmetic, and one projection more."""
    stand_in = model == "superpoint" and not (weights / "superpoint_lightglue.pth").is_file()
    return {"model": model, "weights": weights, "matcher_weights": weights / STAND_IN if stand_in else ""}


def ours(matcher: Matcher) -> Step:
    """`Matcher.push`."""

    def step(image: np.ndarray) -> Points:
        result = matcher.push(image)
        return result.points0, result.points1

    return step


def _chained(extract: Callable[[np.ndarray], Any], match: Callable[[Any, Any], Points]) -> Step:
    last: list[Any] = []

    def step(image: np.ndarray) -> Points:
        last[:] = *last[-1:], extract(image)
        return match(last[0], last[-1])

    return step


def sift() -> Step:
    """OpenCV's SIFT, with mutual nearest neighbours."""
    detector, brute_force = cv2.SIFT.create(KEYPOINTS), cv2.BFMatcher(cv2.NORM_L2, crossCheck=True)

    def match(first: Any, second: Any) -> Points:
        pairs = np.array([(m.queryIdx, m.trainIdx) for m in brute_force.match(first[1], second[1])])
        return cv2.KeyPoint.convert(first[0])[pairs[:, 0]], cv2.KeyPoint.convert(second[0])[pairs[:, 1]]

    return _chained(lambda image: detector.detectAndCompute(image, None), match)


def plain_tensorrt(stack: ExitStack, weights: Path) -> Step:
    """Our graphs in FP32 with free shapes, no CUDA graph, and every tensor through the host."""
    options = model_options("superpoint", weights) | {"early_exit": False}
    settings = Settings().updated(options).with_preset(on_gpu=True)
    store = EngineStore(stack.enter_context(closing(Device(0))), "plain")
    pipeline = host_pipeline("tensorrt", Model(settings), settings, partial(TrtSession, store), ExitStack())

    def extract(image: np.ndarray) -> HostSlot:
        pipeline.extract(slot := pipeline.new_slot(), image, -1)
        return slot

    def match(first: HostSlot, second: HostSlot) -> Points:
        matches, scores, _ = pipeline.match(first, second)
        return first.features.keypoints[scores > 0.1], second.features.keypoints[matches[scores > 0.1]]

    return _chained(extract, match)


def pytorch(model: str, weights: Path, device: str, mode: str) -> Step:
    """The authors' LightGlue in mixed precision on a GPU. `mode` is eager, compiled or adaptive."""
    import torch

    from tools import peers

    files = Model(Settings().updated(model_options(model, weights)))
    network = peers.SuperPoint if model == "superpoint" else peers.Aliked
    extractor = network(files.extractor_path, KEYPOINTS).eval().to(device)
    adaptivity = {"depth_confidence": 0.95, "width_confidence": 0.99} if mode == "adaptive" else {}
    matcher = peers.lightglue(read_checkpoint(files.matcher_path), mp=device == "cuda", **adaptivity)
    matcher.to(device)
    if mode == "compiled":
        matcher.compile()

    def match(first: Any, second: Any) -> Points:
        pairs = matcher({"image0": first, "image1": second})["matches"][0]
        points0, points1 = first["keypoints"][0, pairs[:, 0]], second["keypoints"][0, pairs[:, 1]]
        return points0.cpu().numpy(), points1.cpu().numpy()

    return torch.inference_mode()(_chained(partial(peers.extract, extractor, device=device), match))
