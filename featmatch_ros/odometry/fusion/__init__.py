"""The odometry's filter: its motion models, and the errors that it cannot see."""
