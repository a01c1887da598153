"""Calling a kernel by named arguments."""

from contextlib import closing

import numpy as np
import pytest

from featmatch_ros.runtime.driver.compiler import Program
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import load_kernels, signatures
from featmatch_ros.runtime.driver.memory import DeviceArray

REVERSE = """
extern "C" __global__ void __launch_bounds__(256)
    reverse(const float* __restrict__ source, int n,
            float factor, float* target) {
  extern __shared__ float staged[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = source[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) target[i] = factor * staged[n - 1 - i];
}
"""
PROGRAM = Program({"reverse.cu": REVERSE}, {}, {})
ARGUMENTS = {
    "target": DeviceArray(512, (4,), np.dtype(np.float32)),
    "factor": 2,
    "n": np.int64(4),
    "source": DeviceArray(256, (4,), np.dtype(np.float32)),
}


def test_arguments_are_put_in_the_declarations_order_and_types():
    values = signatures(PROGRAM)["reverse"].values(ARGUMENTS)
    assert values == (256, 4, 2.0, 512)
    assert [type(value) for value in values] == [int, int, float, int]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"count": 4}, "unknown arguments: count"),
        ({"source": DeviceArray(256, (4,), np.dtype(np.float16))}, "source points to float32"),
        ({"source": 256}, "source points to float32"),
        ({"n": 4.5}, "n is a c_int"),
        ({"factor": ARGUMENTS["source"]}, "factor is a c_float"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(change, message):
    with pytest.raises(TypeError, match=message):
        signatures(PROGRAM)["reverse"].values(ARGUMENTS | change)


def test_a_parameter_that_python_cannot_pass_is_refused():
    with pytest.raises(TypeError, match="`double factor`"):
        signatures(Program({"reverse.cu": REVERSE.replace("float factor", "double factor")}, {}, {}))


@pytest.mark.gpu
def test_a_kernel_gets_more_dynamic_shared_memory_than_the_default_48_kib():
    source = np.random.default_rng(0).normal(size=15_000).astype(np.float32)
    with closing(Device(0)) as device:
        reverse = load_kernels(device, PROGRAM)["reverse"]
        target = device.arena.empty(source.shape, np.float32)
        reverse(
            (1, 1),
            256,
            source.nbytes,
            source=device.constant(source),
            n=len(source),
            factor=0.5,
            target=target,
        )
        assert np.array_equal(device.read(target), source[::-1] / 2)
