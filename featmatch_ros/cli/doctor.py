"""Say what is installed, what will be used, and how to get what is missing."""

import importlib
import os
import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial

from featmatch_ros.cli.options import add_settings, settings_of
from featmatch_ros.errors import FeatmatchError, InputError
from featmatch_ros.files import cache_home
from featmatch_ros.models import zoo
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.compiler import nvrtc
from featmatch_ros.runtime.loader import choose_backend
from featmatch_ros.runtime.trt.flavour import tensorrt_version
from featmatch_ros.runtime.trt.store import engine_folder
from featmatch_ros.settings import Settings

JETSON = platform.machine() == "aarch64"
GET_CUDA = "pip install 'cuda-python>=12.6.2,<13'" if JETSON else "pip install 'cuda-bindings==13.*'"
GET_NVRTC = "sudo apt install nvidia-jetpack" if JETSON else "pip install 'nvidia-cuda-nvrtc==13.0.*'"
GET_TENSORRT = GET_NVRTC if JETSON else "pip install tensorrt-rtx-cu13-{libs,bindings}==1.4.0.76"
GET_DRIVER = GET_NVRTC if JETSON else "sudo ubuntu-drivers install (in a container: docker run --gpus all)"


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch doctor`."""
    add_settings(parser)


def _version(module: str) -> str:
    try:
        return str(getattr(importlib.import_module(module), "__version__", "installed"))
    except Exception as error:  # a binary built for another NumPy raises nearly anything
        raise InputError(str(error)) from error


def _ros(module: str) -> str:
    _version(module)
    return os.environ.get("ROS_DISTRO", "installed")


def _checkpoints(settings: Settings, name: str) -> str:
    return str(zoo.model_files(name, Settings(weights=settings.weights))[1].parent)


def _cache() -> str:
    nearest = next(folder for folder in (cache_home(), *cache_home().absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a writable folder")
    return f"{cache_home()}, with {len(list(engine_folder().glob('*.engine')))} engine(s)"


def _chosen_model(settings: Settings) -> str:
    name, reason = zoo.choose_model(settings)
    zoo.model_files(name, settings)
    return f"{name}: {reason}"


def _show(name: str, probe: Callable[[], str], remedy: str = "") -> bool:
    """Print what `probe` finds, or its error and the remedy. Returns whether it succeeded."""
    try:
        print(f"ok       {name}: {probe()}")
    except FeatmatchError as error:
        print(f"missing  {name}: {error}")
        if remedy:
            print(f"           mend: {remedy}")
        return False
    return True


def run(args: Namespace) -> int:
    """The status is 1 only if these options cannot run at all."""
    settings = Settings().updated(settings_of(args))
    _show("Python", platform.python_version)
    for name, module in (("NumPy", "numpy"), ("OpenCV", "cv2"), ("onnx", "onnx")):
        _show(name, partial(_version, module))
    usable = _show("ONNX Runtime", partial(_version, "onnxruntime"), "pip install onnxruntime")
    _show(
        "ROS 2, for the nodes and play",
        partial(_ros, "rclpy"),
        "source /opt/ros/jazzy/setup.bash, or use ./run",
    )
    _show("our messages", partial(_version, "featmatch_ros.msg"), "colcon build && source install/setup.bash")
    if _show("cuda-python", partial(_version, "cuda.bindings"), GET_CUDA):
        _show("GPU", lambda: "{} (sm_{})".format(*cuda.describe_gpu(settings.device)), GET_DRIVER)
    _show("NVRTC", lambda: "{1}.{2}".format(*nvrtc().nvrtcVersion()), GET_NVRTC)
    _show("TensorRT", tensorrt_version, GET_TENSORRT)
    for name in zoo.MODELS:
        _show(f"weights of {name}", partial(_checkpoints, settings, name))
    _show("cache", _cache, "export FEATMATCH_HOME=/a/writable/folder")
    print("\nWith these options:")
    usable &= _show("model", partial(_chosen_model, settings))
    usable &= _show("backend", lambda: ": ".join(choose_backend(settings)).partition(". See")[0])
    return int(not usable)
