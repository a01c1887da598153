"""Our kernels compile, and agree with their Python mirrors. None of this needs a GPU."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import BackendError, Settings
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.compiler import compile_program, nvrtc
from featmatch_ros.runtime.driver.kernel import signatures
from featmatch_ros.runtime.gpu.convolutions import convolution_program, layers_of
from featmatch_ros.runtime.gpu.kernels.program import kernel_program
from featmatch_ros.runtime.gpu.lightglue.program import choose_tiling, layer_program
from support.gpu import skip_without


@pytest.fixture(scope="module")
def program():
    skip_without(nvrtc)
    return kernel_program(Model(Settings(model="builtin")).extractor, 1024)


@pytest.mark.parametrize("capability", [75, 87, 89])  # RTX 20, Jetson Orin, RTX 40
@pytest.mark.parametrize("model", ["builtin", "superpoint", "aliked"])
def test_every_kernel_compiles_for_4096_keypoints(model, capability, request):
    skip_without(nvrtc)
    options = {"model": model} if model == "builtin" else request.getfixturevalue("models")[model]
    program = kernel_program(Model(Settings().updated(options)).extractor, 4096)
    code = compile_program(program, capability)
    assert code[:4] == b"\x7fELF"
    names = signatures(program).keys()
    assert len(names) == sum(text.count("__global__") for text in program.files.values())
    assert all(f".text.{name}\0".encode() in code for name in names)


def test_the_convolutions_compile_for_the_oldest_gpu(program):
    layers = layers_of(Model(Settings(model="builtin")).extractor)
    one_of_each = {repr((layer.fill, layer.finish)): name for name, layer in layers.items()}.values()
    code = compile_program(convolution_program({name: layers[name] for name in one_of_each}), 75)
    assert all(f".text.{name}\0".encode() in code for name in one_of_each)


@pytest.mark.parametrize(("capability", "capacity", "multiprocessors"), [(87, 4096, 16), (89, 256, 128)])
def test_the_matchers_layers_compile(capability, capacity, multiprocessors):
    skip_without(nvrtc)
    tiling = choose_tiling(capacity, multiprocessors)
    program = layer_program(Model(Settings(model="builtin")).matcher, capacity, tiling)
    assert compile_program(program, capability)[:4] == b"\x7fELF"


def test_every_tiling_fits_the_shared_memory_of_a_geforce():
    tilings = {choose_tiling(64 * n, sms) for n in range(1, 65) for sms in (8, 128)}
    assert len(tilings) > 1
    assert max(max(tiling.linear_bytes, tiling.attention_bytes) for tiling in tilings) <= 99 << 10


def test_each_file_includes_what_it_uses(program):
    headers = {name: text for name, text in program.files.items() if name.endswith(".cuh")}
    sources = program.files.keys() - headers.keys()
    assert "cell_descriptors.cu" in sources
    for name in sources:
        alone = replace(program, files={**headers, name: program.files[name]}, structs={})
        assert compile_program(alone, 87)[:4] == b"\x7fELF"


@pytest.mark.parametrize(
    ("members", "blamed"),
    [
        ([("column", np.int32), ("peak", np.float32)], "ArgMax::column"),
        ([("peak", np.float32)], "ArgMax"),
    ],
)
def test_a_mirror_with_another_layout_does_not_compile(program, members, blamed):
    with pytest.raises(BackendError, match=f'static assertion failed with "{blamed} differs in Python'):
        compile_program(replace(program, structs={"ArgMax": np.dtype(members)}), 87)
