"""Chooses the backend, and opens a pipeline on it."""

import logging
import time
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from featmatch_ros.errors import (
    BackendError,
    ContextLostError,
    EngineBuildError,
    InputError,
    MissingDependencyError,
    NoGpuError,
)
from featmatch_ros.files import locked, write_bytes
from featmatch_ros.models.extractors.base import Trunk
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.compatibility import require_compiler, require_tensorrt, usable_gpu
from featmatch_ros.runtime.driver.cuda import context_restored
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.gpu.pipeline import GpuPipeline
from featmatch_ros.runtime.host.imported import OnnxExtractor, OnnxMatcher
from featmatch_ros.runtime.host.library import probe_onnx_runtime
from featmatch_ros.runtime.host.networks import (
    HostExtractor,
    HostMatcher,
    OpenSession,
    OwnExtractor,
    OwnMatcher,
)
from featmatch_ros.runtime.host.pipeline import HostPipeline
from featmatch_ros.runtime.host.session import CpuSession, Session
from featmatch_ros.runtime.host.trunk import TrunkSession
from featmatch_ros.runtime.lifting import lift
from featmatch_ros.runtime.parts import Part
from featmatch_ros.runtime.pipeline import Pipeline
from featmatch_ros.runtime.self_check import self_check
from featmatch_ros.runtime.trt.cache_folder import engine_folder, path_of, prune
from featmatch_ros.runtime.trt.flavour import is_rtx, tensorrt_version
from featmatch_ros.runtime.trt.session import TrtSession
from featmatch_ros.runtime.trt.store import EngineStore
from featmatch_ros.settings import Settings

log = logging.getLogger(__name__)


class Opened(NamedTuple):
    """A pipeline, and what was chosen for it."""

    pipeline: Pipeline
    model: str
    settings: Settings  # with the preset filled in


def choose_backend(settings: Settings) -> tuple[str, str]:
    """The backend's name, and why."""
    if settings.backend == "cpu":
        return "cpu", "as asked"
    try:
        gpu = usable_gpu(settings.device)
        require_tensorrt()
        require_compiler(gpu)
    except (NoGpuError, MissingDependencyError, InputError) as error:  # the last is a `device` too high
        if settings.backend == "tensorrt":
            raise type(error)(f"backend tensorrt cannot run: {error}. See `featmatch doctor`") from error
        return "cpu", f"{error}. See `featmatch doctor`"
    return "tensorrt", f"{tensorrt_version()} on {gpu.name}"


def _require_same_size(model: Model, given: int, taken: int) -> None:
    if given != taken:
        raise InputError(
            f"{model.extractor_path} gives descriptors of {given} numbers, "
            f"but {model.matcher_path} takes {taken}"
        )


def _host_pipeline(
    backend: str, model: Model, settings: Settings, open_session: OpenSession, owned: ExitStack
) -> HostPipeline:
    """A pipeline whose graphs run in sessions from `open_session`. It closes `owned` when it closes."""
    extractor_type = OnnxExtractor if settings.extractor_onnx else OwnExtractor
    matcher_type = OnnxMatcher if settings.matcher_onnx else OwnMatcher
    extractor: HostExtractor = extractor_type(model, settings, open_session)
    matcher: HostMatcher = matcher_type(model, settings, open_session)
    _require_same_size(model, extractor.descriptor_size, matcher.descriptor_size)
    return HostPipeline(backend, extractor, matcher, settings.max_keypoints, owned)


def _open_cpu(model: Model, settings: Settings, exported: set[Path] | None = None) -> HostPipeline:
    """Given `exported`, it writes the graphs to the cache and adds their files to that set."""
    sessions = ExitStack()

    def open_session(part: Part) -> Session:
        graph = cache(partial(part.graph, False))
        if exported is not None:
            path = path_of(part, ".onnx", {})
            write_bytes(path, graph().SerializeToString())
            exported.add(path)
        form = part.on_cpu() or graph()
        session = TrunkSession(form) if isinstance(form, Trunk) else CpuSession(form)
        sessions.callback(session.close)
        return session

    pipeline = _host_pipeline("cpu", model, settings, open_session, sessions)
    same_model = settings.updated({"model": model.name})
    pipeline.reopen = lambda: _open_cpu(Model(same_model), same_model)  # so that no weights are kept
    return pipeline


def _build_cpu(model: Model, settings: Settings) -> Pipeline:
    with locked(engine_folder()):
        exported: set[Path] = set()
        pipeline = _open_cpu(model, settings, exported)
        prune(exported)
    log.info("self-check: %s", self_check(pipeline, None, settings.max_side))
    return pipeline


def _on_tensorrt(model: Model, settings: Settings, store: EngineStore) -> Pipeline:
    """A pipeline that takes over the store's device."""
    if settings.extractor_onnx or settings.matcher_onnx:
        owned = ExitStack()
        owned.callback(store.device.close)
        return _host_pipeline("tensorrt", model, settings, partial(TrtSession, store), owned)
    _require_same_size(model, model.extractor.descriptor_size, model.matcher.descriptor_size)
    return GpuPipeline(model, settings, store)


def open_unchecked(model: Model, settings: Settings) -> Pipeline:
    """The TensorRT pipeline without its self-check, to find out why that fails."""
    with ExitStack() as on_failure, locked(engine_folder()):
        device = on_failure.enter_context(closing(Device(settings.device)))
        pipeline = _on_tensorrt(model, settings, EngineStore(device))
        on_failure.pop_all()
    return pipeline


def _check_against_cpu(pipeline: Pipeline, model: Model, settings: Settings) -> str:
    try:
        probe_onnx_runtime()
    except MissingDependencyError as error:
        log.warning("the engines are checked against a known shift only, not against FP32: %s", error)
        return self_check(pipeline, None, settings.max_side)
    with closing(_open_cpu(model, settings)) as reference:
        return self_check(pipeline, reference, settings.max_side)


def _open_checked(model: Model, settings: Settings, store: EngineStore, thorough: bool) -> Pipeline:
    """No pipeline is given out without a known answer. New engines must also agree with the CPU."""
    pipeline = _on_tensorrt(model, settings, store)
    started = time.perf_counter()
    if thorough or store.unchecked:
        report = _check_against_cpu(pipeline, model, settings)
    else:
        report = self_check(pipeline, None, settings.max_side)
    log.info("self-check: %s, in %.2f s", report, time.perf_counter() - started)
    store.approve(report)
    return pipeline


def _open_tensorrt(
    model: Model, settings: Settings, thorough: bool, private_context: bool, rebuild: bool = False
) -> Pipeline:
    """If what the cache holds fails, it is built anew, once."""
    with ExitStack() as on_failure, locked(engine_folder()):
        device = Device(settings.device, private=private_context and is_rtx())
        store = EngineStore(on_failure.enter_context(closing(device)), rebuild)
        try:
            pipeline = _open_checked(model, settings, store, thorough)
        except BackendError as error:
            if not store.has_reused or isinstance(error, EngineBuildError):
                raise
            if isinstance(error, ContextLostError):  # only the next process can rebuild
                store.discard()
                raise
            log.warning("the cached engines do not work here, and are built anew (%s)", error)
        else:
            on_failure.pop_all()
            return pipeline
    return _open_tensorrt(model, settings, thorough, private_context, rebuild=True)


def open_pipeline(settings: Settings, build: bool = False, private_context: bool = False) -> Opened:
    """Load the networks, building whatever is missing. `build` forces the comparison with FP32.

    `private_context` is for a program in which nothing else uses CUDA. On TensorRT-RTX, closing the
    pipeline then frees the CUDA context too, and keeps no spare engines.
    """
    model = Model(settings)
    backend, reason = choose_backend(settings)
    log.info("backend %s: %s", backend, reason)
    settings = reported = settings.with_preset(on_gpu=backend == "tensorrt")
    name = model.name
    if (settings.extractor_onnx or settings.matcher_onnx) and (lifted := lift(model, settings, _open_cpu)):
        settings, reported = lifted
        model = Model(settings)
    with context_restored(backend == "tensorrt"):
        if backend == "tensorrt":
            pipeline = _open_tensorrt(model, settings, build, private_context)
        else:
            pipeline = _build_cpu(model, settings) if build else _open_cpu(model, settings)
        try:
            if settings.image_width:
                pipeline.warm(settings.image_width, settings.image_height)
        except BaseException:
            pipeline.close()
            raise
    return Opened(pipeline, name, reported)
