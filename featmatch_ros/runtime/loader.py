"""Chooses the backend, and opens a pipeline on it."""

import logging
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import NamedTuple

from featmatch_ros.errors import InputError
from featmatch_ros.files import locked, write_bytes
from featmatch_ros.models.extractors.base import Trunk
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.compiler import nvrtc
from featmatch_ros.runtime.driver.cuda import describe_gpu
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.gpu.pipeline import GpuPipeline
from featmatch_ros.runtime.host.imported import OnnxExtractor, OnnxMatcher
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
from featmatch_ros.runtime.parts import Part
from featmatch_ros.runtime.pipeline import Pipeline
from featmatch_ros.runtime.self_check import self_check
from featmatch_ros.runtime.trt.flavour import is_rtx, tensorrt_version
from featmatch_ros.runtime.trt.session import TrtSession
from featmatch_ros.runtime.trt.store import EngineStore, engine_folder, path_of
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
        gpu = describe_gpu(settings.device)
        found = f"{tensorrt_version()} on {gpu.name}"
        nvrtc()
    except InputError as error:
        if settings.backend == "tensorrt":
            raise type(error)(f"backend tensorrt cannot run: {error}. See `featmatch doctor`") from error
        return "cpu", f"{error}. See `featmatch doctor`"
    return "tensorrt", found


def _require_same_size(model: Model, given: int, taken: int) -> None:
    if given != taken:
        raise InputError(
            f"{model.extractor_path} gives descriptors of {given} numbers, "
            f"but {model.matcher_path} takes {taken}"
        )


def host_pipeline(
    backend: str, model: Model, settings: Settings, open_session: OpenSession, owned: ExitStack
) -> HostPipeline:
    """A pipeline whose graphs run in sessions from `open_session`. It closes `owned` when it closes."""
    extractor_type = OnnxExtractor if settings.extractor_onnx else OwnExtractor
    matcher_type = OnnxMatcher if settings.matcher_onnx else OwnMatcher
    extractor: HostExtractor = extractor_type(model, settings, open_session)
    matcher: HostMatcher = matcher_type(model, settings, open_session)
    _require_same_size(model, extractor.descriptor_size, matcher.descriptor_size)
    return HostPipeline(backend, extractor, matcher, settings.max_keypoints, owned)


def _open_cpu(model: Model, settings: Settings, export: bool = False) -> Pipeline:
    sessions = ExitStack()

    def open_session(part: Part) -> Session:
        graph = cache(partial(part.graph, False))
        if export:
            write_bytes(path_of(part, ".onnx"), graph().SerializeToString())
        form = part.on_cpu() or graph()
        session = TrunkSession(form) if isinstance(form, Trunk) else CpuSession(form)
        sessions.callback(session.close)
        return session

    return host_pipeline("cpu", model, settings, open_session, sessions)


def _build_cpu(model: Model, settings: Settings) -> Pipeline:
    with locked(engine_folder()):
        pipeline = _open_cpu(model, settings, export=True)
    log.info("self-check: %s", self_check(pipeline, None, settings.max_side))
    return pipeline


def _open_tensorrt(model: Model, settings: Settings, check: bool, private_context: bool) -> Pipeline:
    pipeline: Pipeline
    with ExitStack() as on_failure, locked(engine_folder()):
        device = Device(settings.device, private=private_context and is_rtx())
        store = EngineStore(on_failure.enter_context(closing(device)), model.name)
        if settings.extractor_onnx or settings.matcher_onnx:
            owned = ExitStack()
            owned.callback(device.close)
            pipeline = host_pipeline("tensorrt", model, settings, partial(TrtSession, store), owned)
        else:
            _require_same_size(model, model.extractor.descriptor_size, model.matcher.descriptor_size)
            pipeline = GpuPipeline(model, settings, store)
        if check or store.unchecked:
            with closing(_open_cpu(model, settings)) as reference:
                report = self_check(pipeline, reference, settings.max_side)
            log.info("self-check: %s", report)
            store.approve(report)
        store.runtime_cache.save()
        on_failure.pop_all()
    return pipeline


def open_pipeline(settings: Settings, build: bool = False, private_context: bool = False) -> Opened:
    """Load the networks, building whatever is missing. `build` also forces the self-check.

    `private_context` is for a program in which nothing else uses CUDA. TensorRT-RTX never lets go of the
    primary context, and leaves 0.6 MiB of modules in it per execution context. A private one takes them
    with it when it closes.
    """
    model = Model(settings)
    backend, reason = choose_backend(settings)
    log.info("backend %s: %s", backend, reason)
    settings = settings.with_preset(on_gpu=backend == "tensorrt")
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
    return Opened(pipeline, model.name, settings)
