"""Chooses the back end, and opens a pipeline on it."""

import logging
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import NamedTuple

from featmatch_ros.errors import InputError
from featmatch_ros.files import locked, write_bytes
from featmatch_ros.models.extractors.base import Trunk
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.gpu.kernels import library as kernels
from featmatch_ros.runtime.gpu.pipeline import GpuPipeline
from featmatch_ros.runtime.host.imported import OnnxExtractor, OnnxMatcher
from featmatch_ros.runtime.host.pipeline import HostPipeline, OpenSession, OwnExtractor, OwnMatcher, Session
from featmatch_ros.runtime.host.session import CpuSession
from featmatch_ros.runtime.host.trunk import TrunkSession
from featmatch_ros.runtime.parts import Part
from featmatch_ros.runtime.pipeline import Pipeline
from featmatch_ros.runtime.self_check import self_check
from featmatch_ros.runtime.trt import api as trt
from featmatch_ros.runtime.trt.session import TrtSession
from featmatch_ros.runtime.trt.store import EngineStore, engine_folder, path_of
from featmatch_ros.settings import Settings

log = logging.getLogger(__name__)

# Set by a program in which nothing else uses CUDA. TensorRT-RTX never lets go of the primary context, and
# leaves 0.6 MiB of modules in it per execution context. A private one takes them with it when it closes.
sole_user = False


class Opened(NamedTuple):
    pipeline: Pipeline
    model: str
    settings: Settings  # with the preset filled in


def choose_backend(settings: Settings) -> tuple[str, str]:
    """The back end's name, and why."""
    if settings.backend == "cpu":
        return "cpu", "as asked"
    try:
        gpu, _ = cuda.describe_gpu(settings.device)
        found = f"{trt.version()} on {gpu}"
        kernels.nvrtc()
    except InputError as error:
        if settings.backend == "tensorrt":
            raise InputError(f"backend tensorrt cannot run: {error}. See `featmatch doctor`") from error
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
    extractor = (OnnxExtractor if settings.extractor_onnx else OwnExtractor)(model, settings, open_session)
    matcher = (OnnxMatcher if settings.matcher_onnx else OwnMatcher)(model, settings, open_session)
    _require_same_size(model, extractor.descriptor_size, matcher.descriptor_size)
    return HostPipeline(backend, extractor, matcher, owned)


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
        device = cuda.Device(
            settings.device, private=(private_context or sole_user) and trt.is_rtx(trt.tensorrt())
        )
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
        store.kernels.save()
        on_failure.pop_all()
    return pipeline


def open_pipeline(settings: Settings, build: bool = False, private_context: bool = False) -> Opened:
    """Load the networks, building whatever is missing. `build` also forces the self-check."""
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
