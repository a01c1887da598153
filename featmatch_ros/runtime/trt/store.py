"""The engine cache: `<name>-<key>.onnx`, `.engine`, `.kernels` and `.json` (the manifest).

An engine is used only if its manifest describes this machine and this very file. The manifest is
written last, after the self-check, so a builder that dies leaves nothing that will be used.
"""

import json
import logging
import platform
import time
from contextlib import suppress
from pathlib import Path

from featmatch_ros.files import read_or_empty, sha256, write_bytes
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.parts import Part, input_shapes
from featmatch_ros.runtime.trt.builder import build_engine
from featmatch_ros.runtime.trt.cache_folder import graph_code, keyed_path, path_of, prune
from featmatch_ros.runtime.trt.engine import Engine
from featmatch_ros.runtime.trt.flavour import is_rtx, tensorrt_version
from featmatch_ros.runtime.trt.loaded import LoadedEngine
from featmatch_ros.runtime.trt.runtime_cache import RuntimeCache
from featmatch_ros.runtime.trt.spares import spares_of
from featmatch_ros.runtime.trt.timing_cache import TimingCache

log = logging.getLogger(__name__)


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
    """Loads engines onto a device and builds the missing ones. Hold the folder's lock meanwhile.

    With `rebuild` it trusts nothing in the cache. Approved engines become spares when the device closes.
    """

    def __init__(self, device: Device, rebuild: bool = False) -> None:
        self.device = device
        self.unchecked: dict[Path, dict[str, object]] = {}  # the manifests that wait for `approve`
        self._reused: set[Path] = set()  # the manifests of engines from the cache
        self._rebuild = rebuild
        self._is_approved = False
        self._runtime_caches: list[RuntimeCache] = []
        # A private CUDA context takes what TensorRT-RTX has left in it along when it ends.
        self._spares = spares_of(device.context) if is_rtx() and not device.is_private else None
        # Kernels are chosen and sized for a number of SMs, and compute nonsense on fewer. MPS, MIG, a
        # green context and a Jetson's power mode all change that number under the same name.
        self._machine = {
            "tensorrt": f"{tensorrt_version()} on {platform.machine()}",
            "gpu": f"{device.name} (sm_{device.capability}) with {device.multiprocessors} SMs",
        }
        self._timings = TimingCache(keyed_path("builder", ".timing", self._machine), trusted=not rebuild)

    @property
    def has_reused(self) -> bool:
        """Whether anything that it loaded came from the cache."""
        return bool(self._reused) or any(cache.was_read for cache in self._runtime_caches)

    def _path(self, part: Part, suffix: str) -> Path:
        return path_of(part, suffix, self._machine)

    def engine(self, part: Part) -> Engine:
        """The part's engine, from the cache or newly built."""
        manifest = self._path(part, ".json")
        plan = read_or_empty(self._path(part, ".engine"))
        wanted = {**self._machine, "model_sha256": part.source, "engine_sha256": sha256(plan)}
        reason = "the cached ones failed" if self._rebuild else why_stale(read_or_empty(manifest), wanted)
        if reason:
            log.info("building engine %s: %s", part.name, reason)
            plan = self._build(part, wanted)
        else:
            self._reused.add(manifest)
        key = manifest, sha256(plan) if reason else wanted["engine_sha256"]
        loaded = self._spares.take(key) if self._spares and not reason else None
        if loaded is None:
            kernels = RuntimeCache(self._path(part, ".kernels"), trusted=not self._rebuild)
            loaded = LoadedEngine(part.name, plan, kernels, part.resident)
        self.device.arena.callback(self._put_away, key, loaded)
        self._runtime_caches.append(loaded.cache)
        return Engine(self.device, loaded)

    def _put_away(self, key: tuple[Path, str], loaded: LoadedEngine) -> None:
        if self._spares and self._is_approved:
            self._spares.keep(key, loaded)
        else:
            loaded.close()

    def save_kernels(self) -> None:
        """Write what TensorRT-RTX has compiled since the last call."""
        for cache in self._runtime_caches:
            cache.save()

    def track_checks(self, name: str, *keys: object) -> None:
        """Treat a network that runs in our kernels like an engine: new `keys` leave it `unchecked`."""
        manifest = keyed_path(name, ".json", self._machine, keys, graph_code())
        if self._rebuild or why_stale(read_or_empty(manifest), self._machine):
            self.unchecked[manifest] = {**self._machine}
        else:
            self._reused.add(manifest)

    def _build(self, part: Part, wanted: dict[str, str]) -> bytes:
        started = time.perf_counter()
        graph = part.graph(part.resident)
        write_bytes(self._path(part, ".onnx"), graph.SerializeToString())
        timings = None if is_rtx() else self._timings  # TensorRT-RTX times nothing
        plan = build_engine(graph, part.profile, timings=timings)
        self._path(part, ".json").unlink(missing_ok=True)
        write_bytes(self._path(part, ".engine"), plan)
        self.unchecked[self._path(part, ".json")] = {
            **wanted,
            "engine_sha256": sha256(plan),
            "shapes": input_shapes(graph, part.profile),
        }
        log.info("built engine %s in %.1f s", part.name, time.perf_counter() - started)
        return plan

    def approve(self, self_check: str) -> None:
        """Let later runs use the engines and kernels that were built in this one, and make room for them."""
        for path, manifest in self.unchecked.items():
            write_bytes(path, json.dumps({**manifest, "self_check": self_check}, indent=1).encode())
        self.save_kernels()
        prune({*self.unchecked, *self._reused, self._timings.path})
        self.unchecked.clear()
        self._is_approved = True

    def discard(self) -> None:
        """Keep later runs from using what this one took from the cache."""
        for path in (*self._reused, *(cache.path for cache in self._runtime_caches)):
            with suppress(OSError):  # a read-only cache fails its check again
                path.unlink()
