import pytest

from featmatch_ros.frontend.tracking.steps import NumpySteps


@pytest.fixture(params=[NumpySteps])
def steps(request):
    """Every implementation of the tracker's steps is held to the same truth."""
    return request.param()
