import importlib.util
from pathlib import Path

import pytest

from support import sample

HAS_ROS = importlib.util.find_spec("rclpy") and importlib.util.find_spec("featmatch_ros.msg")
collect_ignore = [] if HAS_ROS else ["test_released_nodes.py"]


@pytest.fixture(
    scope="session", params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name
)
def release(request):
    """The folder with what one release wrote of the sample recording, and with its manual's examples."""
    return request.param


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    return sample.write_recording(tmp_path_factory.mktemp("release"))
