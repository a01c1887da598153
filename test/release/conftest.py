import importlib.util
import json
from pathlib import Path

import pytest

from tools.release import sample

HAS_ROS = importlib.util.find_spec("rclpy") and importlib.util.find_spec("featmatch_ros.msg")
collect_ignore = [] if HAS_ROS else ["test_released_nodes.py"]
RECORDS = sorted(path.parent for path in Path(__file__).parent.glob("*/library.json"))


@pytest.fixture(scope="session", params=RECORDS, ids=lambda path: path.name)
def record(request):
    """The folder that `python -m tools.release` wrote for one release."""
    return request.param


@pytest.fixture(scope="session")
def promised(record):
    return {path.stem: json.loads(path.read_text()) for path in record.glob("*.json")}


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    return sample.write_recording(tmp_path_factory.mktemp("release"))
