"""The CPU's quicker form of a dense graph."""

from contextlib import closing

import numpy as np

from featmatch_ros import Settings
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.host.session import CpuSession
from featmatch_ros.runtime.host.trunk import TrunkSession
from support.images import room


def test_winograds_method_equals_the_graph_that_tensorrt_runs(models):
    extractor = Model(Settings().updated(models["superpoint"])).extractor
    direct = CpuSession(extractor.dense(False))
    with closing(TrunkSession(extractor.trunk())) as tiled:
        for width, height, seconds in ((413, 97, 0), (413, 97, 1), (16, 16, 0), (23, 135, 0), (96, 48, 0)):
            inputs = {"image": room(413, 200, seconds)[None, None, :height, :width] / np.float32(255)}
            found = tiled(inputs)
            for name, expected in direct(inputs).items():
                assert found[name].shape == expected.shape
                assert np.abs(found[name] - expected).max() < 1e-4
