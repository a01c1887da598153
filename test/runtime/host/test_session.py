import platform

import numpy as np
import pytest

from featmatch_ros.models.graph.builder import Graph
from featmatch_ros.runtime.host.session import CpuSession


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 flushes")
def test_denormals_are_flushed_in_a_graph_and_kept_for_the_caller():
    graph, tiny = Graph("shrink", False), np.full(1 << 20, 1e-30, np.float32)
    graph.output("y", graph.input("x", np.float32, ["N"]) * 1e-10, ["N"])
    result = CpuSession(graph.model(), threads=2)({"x": tiny})["y"]
    assert not result.view(np.uint32).any()
    assert (tiny * np.float32(1e-10)).view(np.uint32).all()
