from contextlib import closing

import pytest

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.tracking.cpu.steps import NumpySteps
from featmatch_ros.tracking.cuda.graphs import TrackingGraphs
from featmatch_ros.tracking.cuda.requests import kernel_tuning
from featmatch_ros.tracking.cuda.steps import CudaSteps


@pytest.fixture(scope="session", params=["numpy", pytest.param("cuda", marks=pytest.mark.gpu)])
def steps(request):
    """Both versions of the tracker's steps are held to the same truth."""
    if request.param == "numpy":
        yield NumpySteps()
        return
    with closing(Device(0)) as device:
        yield CudaSteps(TrackingGraphs(device, kernel_tuning()))
