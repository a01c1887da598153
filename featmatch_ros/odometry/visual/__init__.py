"""What the odometry measures from the tracks."""
