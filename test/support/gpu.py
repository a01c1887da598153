"""What the tests of the GPU runtime share."""

from contextlib import closing

import numpy as np
import pytest

from featmatch_ros import Matcher
from featmatch_ros.errors import MissingDependencyError
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.compiler import Program
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import load_kernels
from featmatch_ros.runtime.driver.memory import DeviceArray
from support.images import shift_errors, shifted

SMALL = {"model": "builtin", "backend": "tensorrt", "preset": "fast", "layers": 1}


def works(matcher):
    """Whether it finds a known shift."""
    return (shift_errors(matcher.match(*shifted(320, 200, 9, 5)), 9, 5) < 2).sum() > 100


def contexts_of_matchers(count):
    """The private CUDA context of each of some matchers, and the current one after it is closed."""
    while_open, after_close = [], []
    for _ in range(count):
        with Matcher(**SMALL, private_context=True) as matcher:
            assert works(matcher)
            while_open.append(int(matcher._networks._pipeline._device.context.handle))
        after_close.append(int(cuda.call("cuCtxGetCurrent")))
    return while_open, after_close


def lose_context():
    """Have a kernel write to address 8, and wait for it."""
    source = 'extern "C" __global__ void fault(int* target) { *target = 1; }'
    with closing(Device(0)) as device:
        fault = load_kernels(device, Program({"fault.cu": source}, {}, {}))["fault"]
        fault((1, 1), 1, target=DeviceArray(8, (1,), np.dtype(np.int32)))
        device.wait()


def skip_without(load):
    """Skip the test unless this library loads."""
    try:
        load()
    except MissingDependencyError as error:
        pytest.skip(str(error))


def green_context(arena, gpu):
    """Stands in for the primary context, with 16 of its SMs. It changes nothing outside this process."""
    api = cuda.driver()
    cuda.call("cuDevicePrimaryCtxRetain", gpu)
    every_sm = cuda.call("cuDeviceGetDevResource", gpu, api.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)
    groups = cuda.call("cuDevSmResourceSplitByCount", 1, every_sm, 0, 16)
    description = cuda.call("cuDevResourceGenerateDesc", groups[:1], 1)
    flags = int(api.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM)
    return cuda.call("cuCtxFromGreenCtx", cuda.call("cuGreenCtxCreate", description, gpu, flags))
