"""ONNX files that other projects export."""
