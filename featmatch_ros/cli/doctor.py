"""Say what is installed, what will be used, and how to get what is missing."""

import importlib
import os
import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from featmatch_ros.cli.options import add_settings, settings_of
from featmatch_ros.cli.report import Report, describe_system, run_steps
from featmatch_ros.errors import FeatmatchError, InputError, MissingDependencyError, NoGpuError
from featmatch_ros.files import cache_home
from featmatch_ros.models import zoo
from featmatch_ros.runtime import compatibility
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.compiler import nvrtc
from featmatch_ros.runtime.host.library import probe_onnx_runtime
from featmatch_ros.runtime.loader import choose_backend
from featmatch_ros.runtime.trt.cache_folder import engine_folder
from featmatch_ros.runtime.trt.flavour import is_rtx, tensorrt_version
from featmatch_ros.settings import Settings

Write = Callable[[str], None]


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch doctor`."""
    parser.add_argument(
        "--report",
        type=Path,
        nargs="?",
        const=Path("featmatch-report.txt"),
        metavar="F",
        help="also build, check and time everything, and write one file for a bug report "
        "(default: featmatch-report.txt)",
    )
    add_settings(parser)


def _version(module: str) -> str:
    try:
        return str(getattr(importlib.import_module(module), "__version__", "installed"))
    except Exception as error:  # a binary built for another NumPy raises nearly anything
        raise MissingDependencyError(str(error)) from error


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


def _driver() -> str:
    version = cuda.driver_version()
    if not version:
        raise NoGpuError("libcuda.so.1 was not found")
    return f"for CUDA {version // 1000}.{version % 1000 // 10}"


def _tensorrt() -> str:
    compatibility.require_tensorrt()
    return tensorrt_version()


def _show(write: Write, name: str, probe: Callable[[], str], remedy: str = "") -> bool:
    """Write what `probe` finds, or its error and the remedy. Returns whether it succeeded."""
    try:
        write(f"ok       {name}: {probe()}")
    except FeatmatchError as error:
        write(f"missing  {name}: {error}")
        if remedy and remedy not in str(error):
            write(f"           mend: {remedy}")
        return False
    return True


def _examine_gpu(write: Write, device: int) -> None:
    show = partial(_show, write)
    driver_cuda = cuda.driver_version() // 1000
    remedies = compatibility.remedies(driver_cuda, compatibility.is_jetson())
    has_driver = show("NVIDIA driver", _driver, remedies.driver)
    has_gpu = False
    if show("cuda-python", partial(_version, "cuda.bindings"), remedies.bindings) and has_driver:
        has_gpu = show("GPU", lambda: "{} (sm_{})".format(*compatibility.usable_gpu(device)))
    show("NVRTC", lambda: "{1}.{2}".format(*nvrtc().nvrtcVersion()), remedies.nvrtc)
    has_tensorrt = show("TensorRT", _tensorrt, remedies.tensorrt)
    if has_gpu and has_tensorrt:
        advice = compatibility.speed_advice(cuda.describe_gpu(device), is_rtx(), driver_cuda)
        if advice:
            write(f"advice   {advice}")


def _examine(write: Write, settings: Settings) -> bool:
    """List what is installed. Returns whether these options can run."""
    show = partial(_show, write)
    show("Python", platform.python_version)
    for name, module in (("NumPy", "numpy"), ("OpenCV", "cv2"), ("onnx", "onnx")):
        show(name, partial(_version, module))
    has_onnx_runtime = show("ONNX Runtime", probe_onnx_runtime, "pip install --upgrade onnxruntime")
    show(
        "ROS 2, for the nodes and play",
        partial(_ros, "rclpy"),
        "source /opt/ros/jazzy/setup.bash, or use ./run",
    )
    show("our messages", partial(_version, "featmatch_ros.msg"), "colcon build && source install/setup.bash")
    _examine_gpu(write, settings.device)
    for name in zoo.MODELS:
        show(f"weights of {name}", partial(_checkpoints, settings, name))
    show("cache", _cache, "export FEATMATCH_HOME=/a/writable/folder")
    write("\nWith these options:")
    has_model = show("model", partial(_chosen_model, settings))
    has_backend = show("backend", lambda: ": ".join(choose_backend(settings)).partition(". See")[0])
    return has_model and has_backend and (has_onnx_runtime or choose_backend(settings)[0] == "tensorrt")


def _write_report(path: Path, settings: Settings) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        report = Report(file)
        describe_system(report, settings)
        report.write("")
        failed = [] if _examine(report.write, settings) else ["installation"]
        failed += run_steps(report, settings)
        report.write(f"\nFAILED: {', '.join(failed)}" if failed else "\nEvery step passed.")
    print(f"The report is in {path}")
    return not failed


def run(args: Namespace) -> int:
    """The status is 1 if these options cannot run at all, or if a step of the report fails."""
    settings = Settings().updated(settings_of(args))
    passed = _write_report(args.report, settings) if args.report else _examine(print, settings)
    return int(not passed)
