"""Matching, tracking and odometry: NumPy in, NumPy out."""
