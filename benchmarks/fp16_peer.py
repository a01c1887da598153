"""What an expert assembles on TensorRT: FP16, static shapes, one CUDA graph, features kept on the device."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from benchmarks.matching_rows import SIZE, Points, judged_row, superpoint_settings
from benchmarks.turns import Inputs, Row
from featmatch_ros.files import locked, sha256
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.parts import Part
from featmatch_ros.runtime.trt.engine import Bindings, Context, Engine
from featmatch_ros.runtime.trt.store import EngineStore

NAMES = {"ordinary": "FP16 peer", "tuned": "FP16 peer, tuned"}  # by the kind of its SuperPoint


def exported(kind: str, inputs: Inputs) -> Path:
    """The ONNX file of `peer_networks.py`, from the cache if it is there."""
    model = Model(superpoint_settings(inputs.weights))
    code = Path(__file__).with_name("peer_networks.py").read_bytes()
    key = sha256(code + f"{model.extractor_hash} {model.matcher_hash}".encode())
    path = inputs.cache / "exported" / kind / f"{key[:12]}.onnx"
    with locked(path.parent):
        if not path.is_file():
            files = model.extractor_path, model.matcher_path, path
            subprocess.run([sys.executable, "-m", "benchmarks.peer_networks", kind, *files], check=True)
    return path


class Fp16Peer:
    """A frame is one copy to pinned memory, one launch and one wait."""

    def __init__(self, engine: Engine) -> None:
        self._device = engine.device
        arena = self._device.arena
        self._context = Context(engine, arena, {name: shapes[0] for name, shapes in engine.limits.items()})
        self._tensors = Bindings([self._context], arena, {}).tensors
        self._image = arena.pinned(SIZE[::-1], np.uint8)
        self._keypoints = arena.pinned(self._tensors["keypoints"].shape, np.float32)
        self._matches = arena.pinned(self._tensors["matches"].shape, np.int32)
        self._launch = self._device.capture(arena, self._enqueue)

    def _enqueue(self) -> None:
        device = self._device
        device.upload(self._tensors["image"], self._image)
        self._context.enqueue()
        device.download(self._keypoints, self._tensors["keypoints"])
        device.download(self._matches, self._tensors["matches"])
        for name in ("keypoints", "descriptors"):
            new = self._tensors[name]
            last = self._tensors[f"last_{name}"]
            cuda.call("cuMemcpyDtoDAsync", last.address, new.address, new.nbytes, device.stream)

    def push(self, image: np.ndarray) -> Points:
        """The matches with the image before."""
        last_keypoints = self._keypoints[0].copy()
        self._image[:] = image
        self._launch()
        self._device.wait()
        matched = np.flatnonzero(self._matches >= 0)
        return last_keypoints.take(matched, 0), self._keypoints[0].take(self._matches[matched], 0)


def rows(kind: str, inputs: Inputs) -> Iterator[Row]:
    """Its engine is built as ours are."""
    path = exported(kind, inputs)
    store = EngineStore(Device(0))
    peer = Fp16Peer(store.engine(Part("peer", path.stem, lambda _: onnx.load(path), {})))
    row = judged_row(inputs, NAMES[kind], peer.push)
    store.approve(f"{row.correct:.0f} correct matches")
    yield row
