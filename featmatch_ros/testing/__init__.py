"""For a program's own tests: replay a recording through a launch file, and get every message back.

from featmatch_ros.testing import replay

messages = replay("my_bag", "odometry.launch.py", ["tracks", "odom"])
"""

from featmatch_ros.testing.replaying import replay

__all__ = ["replay"]
