"""The odometry node."""
