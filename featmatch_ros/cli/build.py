"""Download the weights, write the ONNX graphs, build the engines and check them, and compile the odometry."""

import logging
from argparse import ArgumentParser, Namespace
from contextlib import closing

from featmatch_ros.cli.options import add_settings, settings_of
from featmatch_ros.models.zoo import download_model
from featmatch_ros.odometry.build import build_estimator
from featmatch_ros.runtime.gpu.pipeline import GpuPipeline
from featmatch_ros.runtime.loader import open_pipeline
from featmatch_ros.runtime.trt.cache_folder import engine_folder
from featmatch_ros.settings import Settings
from featmatch_ros.tracking.build import build_tracker
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cpu.build import build_steps
from featmatch_ros.tracking.cuda.backend import CudaBackend

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch build`."""
    add_settings(parser)


def compile_all() -> None:
    """Leave the machine code of the tracker and the odometry in its cache."""
    build_tracker()
    build_steps()
    build_estimator()


def run(args: Namespace) -> None:
    """Leave the cache ready for these settings."""
    settings = Settings().updated(settings_of(args))
    download_model(settings)
    pipeline, model, _ = open_pipeline(settings, build=True)
    with closing(pipeline):
        if isinstance(pipeline, GpuPipeline):
            pipeline.attached(CudaBackend, TrackerConfig())
    compile_all()
    print(f"{model} is ready for backend {pipeline.backend}, in {engine_folder()}")
    if pipeline.backend == "cpu" and settings.backend == "auto":
        log.warning(
            "no TensorRT engines were built. Once TensorRT has a GPU, run: featmatch build --model %s", model
        )
