"""The engine cache: `<name>-<key>.onnx`, `.engine` and `.json` (the manifest).

An engine is used only if its manifest describes this machine and this very file. The manifest is
written last, after the self-check, so a builder that dies leaves nothing that will be used.
"""

import functools
import json
import logging
import time
from pathlib import Path

from featmatch_ros import models
from featmatch_ros.files import cache_home, read_or_empty, sha256, write_bytes
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.parts import Part, input_shapes
from featmatch_ros.runtime.trt.builder import build_engine
from featmatch_ros.runtime.trt.engine import Engine
from featmatch_ros.runtime.trt.flavour import tensorrt_version
from featmatch_ros.runtime.trt.runtime_cache import RuntimeCache

log = logging.getLogger(__name__)


def engine_folder() -> Path:
    """Where the cache is."""
    return cache_home() / "engines"


@functools.cache
def _graph_code() -> str:
    """Changes whenever the code that writes graphs does, so that no engine outlives it."""
    sources = sorted(Path(models.__file__).parent.rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in sources))


def path_of(part: Part, suffix: str) -> Path:
    """One of a part's files. Its name changes with the weights, the profile and the code in `models/`."""
    key = sha256(json.dumps([part.source, part.profile, part.resident, _graph_code()]).encode())
    return engine_folder() / f"{part.name}-{key[:12]}{suffix}"


def why_stale(manifest: bytes, wanted: dict[str, str]) -> str | None:
    """Why the engine that a manifest describes cannot be used; None if it can."""
    if not manifest:
        return "it has not been built yet"
    try:
        found = dict(json.loads(manifest))
    except (ValueError, TypeError):
        return "its manifest is damaged"
    for key, value in wanted.items():
        if found.get(key) != value:
            if key == "engine_sha256":
                return "its file is damaged or missing"
            return f"it was built for {found.get(key)}, and this is {value}"
    return None


class EngineStore:
    """Loads engines onto a device and builds the missing ones. Hold the folder's lock meanwhile."""

    def __init__(self, device: Device, model: str) -> None:
        self.device = device
        self.unchecked: dict[Path, dict[str, object]] = {}  # the manifests that wait for `approve`
        self._machine = {"tensorrt": tensorrt_version(), "gpu": f"{device.name} (sm_{device.capability})"}
        key = sha256(json.dumps([self._machine, _graph_code()]).encode())
        self.runtime_cache = RuntimeCache(engine_folder() / f"{model}-{key[:12]}.kernels")
        device.arena.callback(self.runtime_cache.close)

    def engine(self, part: Part) -> Engine:
        """The part's engine, from the cache or newly built."""
        plan = read_or_empty(path_of(part, ".engine"))
        wanted = {**self._machine, "model_sha256": part.source, "engine_sha256": sha256(plan)}
        if reason := why_stale(read_or_empty(path_of(part, ".json")), wanted):
            log.info("building engine %s: %s", part.name, reason)
            plan = self._build(part, wanted)
        return Engine(self.device, part.name, plan, self.runtime_cache, part.resident)

    def _build(self, part: Part, wanted: dict[str, str]) -> bytes:
        started = time.perf_counter()
        graph = part.graph(part.resident)
        write_bytes(path_of(part, ".onnx"), graph.SerializeToString())
        plan = build_engine(graph, part.profile)
        path_of(part, ".json").unlink(missing_ok=True)
        write_bytes(path_of(part, ".engine"), plan)
        self.unchecked[path_of(part, ".json")] = {
            **wanted,
            "engine_sha256": sha256(plan),
            "shapes": input_shapes(graph, part.profile),
        }
        log.info("built engine %s in %.1f s", part.name, time.perf_counter() - started)
        return plan

    def approve(self, self_check: str) -> None:
        """Let later runs use the engines that were built in this one."""
        for path, manifest in self.unchecked.items():
            write_bytes(path, json.dumps({**manifest, "self_check": self_check}, indent=1).encode())
        self.unchecked.clear()
