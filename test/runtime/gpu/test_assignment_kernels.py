"""The assignment's kernels against its graph."""

from contextlib import closing

import numpy as np
import pytest

from featmatch_ros import Settings
from featmatch_ros.models.lightglue import network
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import load_kernels
from featmatch_ros.runtime.gpu.assignment import GpuAssignment
from featmatch_ros.runtime.gpu.kernels.program import kernel_program
from featmatch_ros.runtime.gpu.kernels.structs import PAIR
from featmatch_ros.runtime.host.session import CpuSession


@pytest.mark.gpu
@pytest.mark.parametrize(("size", "counts"), [(64, (1, 7)), (320, (300, 37)), (1024, (1024, 1000))])
def test_the_kernels_give_the_graphs_matches(size, counts):
    random = np.random.default_rng(size)
    points = random.normal(0, 0.2, (size, 256))
    shuffled = points[random.permutation(size)] + random.normal(0, 0.1, points.shape)
    inputs = {
        "projected": np.float16([points, shuffled]),
        "matchability": np.float32(random.normal(0, 5, (2, size))),
        "valid": np.float32([np.arange(size) < count for count in counts]),
    }
    expected = CpuSession(network.assignment())(inputs)
    with closing(Device(0)) as device:
        program = kernel_program(Model(Settings(model="builtin")).extractor, size)
        pair = np.zeros((), PAIR)
        pair["counts"] = counts
        heads = [device.constant(inputs[name]) for name in ("projected", "matchability")]
        assignment = GpuAssignment(device.arena, load_kernels(device, program), size)
        assignment.enqueue(device.constant(pair), *heads, size)
        matches, scores = (device.read(each)[: counts[0]] for each in (assignment.matches, assignment.scores))
        assert np.array_equal(assignment.matches_on_host[: counts[0]], matches)
        assert np.array_equal(assignment.scores_on_host[: counts[0]], scores)
    assert (matches >= 0).any()
    assert matches.tolist() == expected["matches"][: counts[0]].tolist()
    assert scores == pytest.approx(expected["match_scores"][: counts[0]], abs=1e-4)
