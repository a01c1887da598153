"""Whether the driver, the GPU and the installed CUDA packages fit together, and what to install if not."""

import importlib.metadata
import platform
from pathlib import Path
from typing import NamedTuple

from featmatch_ros.errors import MissingDependencyError, NoGpuError
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.compiler import nvrtc
from featmatch_ros.runtime.trt.flavour import is_rtx

TURING = 75  # the oldest GPUs that our kernels run on
CUDA_MAJORS = 12, 13


class Remedies(NamedTuple):
    """How to get each piece."""

    driver: str
    bindings: str
    nvrtc: str
    tensorrt: str


def is_jetson() -> bool:
    """Whether this is one. Not every 64-bit Arm machine with a GPU is."""
    return "tegra" in platform.release() or Path("/etc/nv_tegra_release").exists()


def remedies(driver_cuda: int, on_jetson: bool) -> Remedies:
    """For a driver of this major version of CUDA; 0 if there is none yet."""
    bindings = "pip install 'cuda-bindings==13.*'"
    if driver_cuda == 12:
        bindings = "pip uninstall -y cuda-bindings && pip install 'cuda-python>=12.9.1,<13'"
    if on_jetson:
        jetpack = "sudo apt install nvidia-jetpack"
        return Remedies(f"{jetpack} (JetPack 6.1 or newer)", bindings, jetpack, jetpack)
    driver = "sudo ubuntu-drivers install (in a container: docker run --gpus all)"
    if driver_cuda == 12:
        return Remedies(driver, bindings, "pip install nvidia-cuda-nvrtc-cu12", "pip install tensorrt-cu12")
    nvrtc_13 = "pip install 'nvidia-cuda-nvrtc==13.0.*'"
    if platform.machine() == "aarch64":  # where requirements.txt counts on JetPack's TensorRT
        return Remedies(driver, bindings, nvrtc_13, "pip install tensorrt-cu13")
    rtx = "in the checkout, pip install -r requirements.txt, or without ROS pip install '.[rtx]'"
    return Remedies(driver, bindings, nvrtc_13, rtx)


def _installed(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return ""


def bindings_cuda() -> int:
    """The major version of CUDA that cuda-python is for; 0 if it is not installed."""
    version = _installed("cuda-bindings") or _installed("cuda-python") or "0"
    return int(version.partition(".")[0])


def tensorrt_cuda() -> int:
    """The same for the TensorRT in use; 0 if it is the system's, which came with a driver that fits."""
    family = "tensorrt-rtx" if is_rtx() else "tensorrt"
    return next((major for major in CUDA_MAJORS if _installed(f"{family}-cu{major}-libs")), 0)


def require_driver(driver_cuda: int, package: str, package_cuda: int, remedy: str) -> None:
    """Refuse a package for a newer CUDA than the driver's. It would load, and fail at its first real call."""
    if 0 < driver_cuda < CUDA_MAJORS[0]:
        raise NoGpuError(f"the NVIDIA driver is for CUDA {driver_cuda}, and 12 or newer is needed")
    if 0 < driver_cuda < package_cuda:
        raise MissingDependencyError(
            f"{package} is for CUDA {package_cuda}, but the NVIDIA driver is for CUDA {driver_cuda}. "
            f"Update the driver (on a Jetson, JetPack), or run: {remedy}"
        )


def require_architecture(gpu: cuda.Gpu) -> None:
    """Refuse a GPU that is too old."""
    if gpu.capability < TURING:
        raise NoGpuError(
            f"{gpu.name} (sm_{gpu.capability}) is too old: sm_{TURING} (RTX 20) or newer is needed"
        )


def require_compiler(gpu: cuda.Gpu) -> None:
    """Refuse a GPU that is newer than NVRTC."""
    _, architectures = nvrtc().nvrtcGetSupportedArchs()
    if gpu.capability not in architectures:
        _, major, minor = nvrtc().nvrtcVersion()
        raise MissingDependencyError(
            f"NVRTC {major}.{minor} cannot compile for {gpu.name} (sm_{gpu.capability}); install a newer one"
        )


def usable_gpu(index: int) -> cuda.Gpu:
    """The GPU with this index, or an error that says why cuda-python cannot use it."""
    driver_cuda = cuda.driver_version() // 1000
    remedy = remedies(driver_cuda, is_jetson()).bindings
    try:
        gpu = cuda.describe_gpu(index)
    except RuntimeError:  # newer bindings may find none of the driver's functions
        require_driver(driver_cuda, "cuda-python", bindings_cuda(), remedy)
        raise
    require_architecture(gpu)  # first, since no update mends this
    require_driver(driver_cuda, "cuda-python", bindings_cuda(), remedy)
    return gpu


def require_tensorrt() -> None:
    """Refuse a TensorRT that is missing, or that the driver cannot run."""
    driver_cuda = cuda.driver_version() // 1000
    require_driver(driver_cuda, "TensorRT", tensorrt_cuda(), remedies(driver_cuda, is_jetson()).tensorrt)


def speed_advice(gpu: cuda.Gpu, uses_rtx: bool, driver_cuda: int) -> str:
    """What would make this GPU much quicker; empty if nothing is known to."""
    if uses_rtx and gpu.capability == TURING:
        return (
            f"users report that TensorRT-RTX is about 15 times slower on Turing GPUs such as {gpu.name} than "
            "on the next generation. Classic TensorRT is used once it is there: "
            f"pip install tensorrt-cu{driver_cuda}"
        )
    return ""
