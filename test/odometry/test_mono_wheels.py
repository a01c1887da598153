"""One camera whose scale comes from the wheels."""

import numpy as np
import pytest

from featmatch_ros.geometry.se3 import exp
from support.synthetic import one_camera, run, stream


@pytest.mark.parametrize(("speed", "depths"), [(0.6, (4, 9)), (0.2, (2, 8))])
def test_later_steps_mend_the_scale_of_the_first(speed, depths):
    def path(seconds):
        return exp(np.array([0, 0, speed, 0, 0.15, 0]) * seconds)

    result = run(map(one_camera, stream(path, 40, depths=depths, count=200)), path, wheels=path)
    assert result.errors[-1] < 0.02
    assert result.honest
