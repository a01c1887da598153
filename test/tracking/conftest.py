from contextlib import closing

import pytest

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.tracking.cpu.backend import CpuBackend
from featmatch_ros.tracking.cuda.backend import CudaBackend
from support.steps import CONFIG, CpuSteps, KernelSteps


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def tracking_device(request):
    """Both versions of the tracker's arithmetic are held to the same truth, without the networks."""
    if request.param == "cpu":
        yield None
        return
    with closing(Device(0)) as device:
        yield device


@pytest.fixture(scope="session")
def steps(tracking_device):
    return KernelSteps(tracking_device) if tracking_device else CpuSteps()


@pytest.fixture(scope="session")
def arithmetic(tracking_device):
    """A `Backend`."""
    if tracking_device is None:
        return CpuBackend()
    tracking_device.enter()
    return CudaBackend(tracking_device, CONFIG)
