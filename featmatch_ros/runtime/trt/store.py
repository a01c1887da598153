"""The engine cache: `<name>-<key>.onnx`, `.engine` and `.json` (the manifest).

An engine is used only if its manifest describes this machine and this very file. The manifest is
written last, after the self-check, so a builder that dies leaves nothing that will be used.
"""

import functools
import json
import logging
import time
from pathlib import Path
from typing import Any

from featmatch_ros import models
from featmatch_ros.files import cache_home, read_or_empty, sha256, write_bytes
from featmatch_ros.runtime.driver.cuda import Device
from featmatch_ros.runtime.parts import Part, input_shapes
from featmatch_ros.runtime.trt import api as trt
from featmatch_ros.runtime.trt.engine import Engine
from featmatch_ros.runtime.trt.kernel_cache import KernelCache

log = logging.getLogger(__name__)


def engine_folder() -> Path:
    return cache_home() / "engines"


@functools.cache
def _graph_code() -> str:
    """Changes whenever the code that writes graphs does, so that no engine outlives it."""
    return sha256(b"".join(path.read_bytes() for path in sorted(Path(models.__file__).parent.rglob("*.py"))))


def path_of(part: Part, suffix: str) -> Path:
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
        self.unchecked: dict[Path, dict[str, Any]] = {}
        self._machine = {"tensorrt": trt.version(), "gpu": f"{device.name} (sm_{device.capability})"}
        key = sha256(json.dumps([self._machine, _graph_code()]).encode())
        self.kernels = KernelCache(engine_folder() / f"{model}-{key[:12]}.kernels")
        device.arena.callback(self.kernels.close)

    def engine(self, part: Part) -> Engine:
        plan = read_or_empty(path_of(part, ".engine"))
        wanted = {**self._machine, "model_sha256": part.source, "engine_sha256": sha256(plan)}
        if reason := why_stale(read_or_empty(path_of(part, ".json")), wanted):
            log.info("building engine %s: %s", part.name, reason)
            plan = self._build(part, wanted)
        return Engine(self.device, part.name, plan, self.kernels, part.resident)

    def _build(self, part: Part, manifest: dict[str, Any]) -> bytes:
        started, graph = time.perf_counter(), part.graph(part.resident)
        write_bytes(path_of(part, ".onnx"), graph.SerializeToString())
        plan = trt.build_engine(graph, part.profile)
        path_of(part, ".json").unlink(missing_ok=True)
        write_bytes(path_of(part, ".engine"), plan)
        manifest["engine_sha256"] = sha256(plan)
        manifest["shapes"] = input_shapes(graph, part.profile)
        self.unchecked[path_of(part, ".json")] = manifest
        log.info("built engine %s in %.1f s", part.name, time.perf_counter() - started)
        return plan

    def approve(self, self_check: str) -> None:
        """Let later runs use the engines that were built in this one."""
        for path, manifest in self.unchecked.items():
            write_bytes(path, json.dumps({**manifest, "self_check": self_check}, indent=1).encode())
        self.unchecked.clear()
