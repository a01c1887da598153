import importlib.util

import pytest

HAS_ROS = importlib.util.find_spec("rclpy") and importlib.util.find_spec("featmatch_ros.msg")
collect_ignore_glob = [] if HAS_ROS else ["*"]


@pytest.fixture
def probe():
    from tools.probe import Probe

    with Probe() as made:
        yield made
        print(made.log)
