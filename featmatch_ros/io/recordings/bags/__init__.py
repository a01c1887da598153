"""rosbag2 and ROS 1 bags, without ROS: a file per container, and the sensors in their topics."""
