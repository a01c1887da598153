"""Compiles the `.cu` files with NVRTC, for one model on one GPU."""

from pathlib import Path
from typing import Any

import numpy as np

from featmatch_ros.errors import BackendError, InputError
from featmatch_ros.models.extractors.base import Extractor, Stem
from featmatch_ros.runtime.driver.cuda import Device, call
from featmatch_ros.runtime.parts import buckets

TILE = 32
STEM_PATCH = 16
SOURCES = ("kernels.cu", "product.cu", "stem.cu", "assignment.cu")
NAMES = ("prepare", "suppress", "rank", "keep", "stack", "weigh", "choose", "pair_up")


def nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc as api

        api.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise InputError("NVRTC (libnvrtc) is not installed") from error
    return api


def definitions(extractor: Extractor, max_keypoints: int) -> dict[str, int]:
    if extractor.descriptor_size % 8:
        raise InputError(f"TensorRT needs descriptors of a multiple of 8, not {extractor.descriptor_size}")
    stem = extractor.stem
    return {
        **({"STEM_A": len(stem.first.bias), "STEM_B": len(stem.second.bias)} if stem else {}),
        "RADIUS": extractor.detection.radius,
        "BORDER": extractor.detection.border,
        "REFINEMENT": int(extractor.detection.refinement),
        "LIMIT": max_keypoints,
        "ROOM": buckets(max_keypoints)[-1],
        "DESCRIPTOR": extractor.descriptor_size,
    }


def packed(stem: Stem) -> np.ndarray:
    """The bytes of `StemWeights` in stem.cu."""
    first, second = stem
    taps = second.weight.reshape(len(second.bias), -1, 16, 9).transpose(3, 1, 0, 2).astype(np.float16)
    arrays = first.weight.reshape(-1, 9).T, first.bias, second.bias, taps
    return np.frombuffer(b"".join(array.tobytes() for array in arrays), np.uint8)


def compile_kernels(defined: dict[str, int], capability: int) -> bytes:
    """Machine code for one compute capability. Needs no GPU."""
    api = nvrtc()

    def checked(status: Any, *results: Any) -> Any:
        if status:
            raise BackendError(f"NVRTC failed with {status.name}")
        return results[0] if results else None

    source = b"".join(Path(__file__).with_name(name).read_bytes() for name in SOURCES)
    options = [f"-D{name}={value}".encode() for name, value in defined.items()]
    options += [f"--gpu-architecture=sm_{capability}".encode(), b"--std=c++17"]
    program = checked(*api.nvrtcCreateProgram(source, b"kernels.cu", 0, [], []))
    try:
        if api.nvrtcCompileProgram(program, len(options), options)[0]:
            text = bytearray(checked(*api.nvrtcGetProgramLogSize(program)))
            checked(*api.nvrtcGetProgramLog(program, text))
            raise BackendError(f"NVRTC cannot compile for sm_{capability}: {text[:-1].decode()}")
        code = bytearray(checked(*api.nvrtcGetCUBINSize(program)))
        checked(*api.nvrtcGetCUBIN(program, code))
        return bytes(code)
    finally:
        checked(*api.nvrtcDestroyProgram(program))


def load_kernels(device: Device, defined: dict[str, int]) -> dict[str, Any]:
    code = compile_kernels(defined, device.capability)
    module = device.arena.own(call("cuModuleLoadData", code), "cuModuleUnload")
    names = (*NAMES, "stem") if "STEM_A" in defined else NAMES
    return {name: call("cuModuleGetFunction", module, name.encode()) for name in names}


def blocks(work: int, per_block: int) -> int:
    return -(-work // per_block)
