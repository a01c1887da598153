"""What the tests of the GPU runtime share."""

import pytest

from featmatch_ros import Matcher
from featmatch_ros.errors import MissingDependencyError
from featmatch_ros.runtime.driver import cuda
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
            while_open.append(int(matcher._networks._pipeline._device._context))
        after_close.append(int(cuda.call("cuCtxGetCurrent")))
    return while_open, after_close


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
