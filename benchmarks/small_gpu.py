"""A share of the GPU's SMs, on which arithmetic counts and not launches, as on a Jetson.

`python -m benchmarks.small_gpu SMS --ros-args ...` is the `front_end` program on such a share.
"""

import sys

from featmatch_ros.runtime.driver import cuda, device


def green_context(sms: int) -> object:
    """A context with this many of the first GPU's SMs. It changes nothing outside this process."""
    api = cuda.driver()
    gpu = cuda.call("cuDeviceGet", 0)
    cuda.call("cuDevicePrimaryCtxRetain", gpu)
    every_sm = cuda.call("cuDeviceGetDevResource", gpu, api.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)
    groups = cuda.call("cuDevSmResourceSplitByCount", 1, every_sm, 0, sms)
    description = cuda.call("cuDevResourceGenerateDesc", groups[:1], 1)
    flags = int(api.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM)
    return cuda.call("cuCtxFromGreenCtx", cuda.call("cuGreenCtxCreate", description, gpu, flags))


def confine_to(sms: int) -> None:
    """Give every `Device` of this process that share. PyTorch takes it too, as this thread's context."""
    context = green_context(sms)
    cuda.call("cuCtxSetCurrent", context)
    device._primary_context = lambda arena, gpu: context
    device._private_context = lambda arena, gpu: context


if __name__ == "__main__":
    from featmatch_ros.ros.both_nodes import main

    confine_to(int(sys.argv.pop(1)))
    sys.exit(main())
