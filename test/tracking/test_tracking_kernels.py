"""The tracker's kernels compile. The other tests here hold them to the truth on a GPU."""

import pytest

from featmatch_ros.runtime.driver.compiler import compile_program, nvrtc
from featmatch_ros.runtime.driver.kernel import signatures
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cuda.program import tracking_program
from support.gpu import skip_without


@pytest.mark.parametrize("capability", [75, 87])  # RTX 20, Jetson Orin
def test_every_tracking_kernel_compiles(capability):
    skip_without(nvrtc)
    program = tracking_program(TrackerConfig())
    code = compile_program(program, capability)
    names = signatures(program).keys()
    assert len(names) == sum(text.count("__global__") for text in program.files.values())
    assert all(f".text.{name}\0".encode() in code for name in names)
