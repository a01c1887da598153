"""Checkpoints to ONNX graphs, a file per network."""
