"""Nodes, parameters and message conversion. The only package that imports rclpy."""
