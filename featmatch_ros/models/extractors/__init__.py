"""Keypoint extractors, a file per network."""
