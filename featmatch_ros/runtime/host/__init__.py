"""The pipeline that keeps features in host memory, and ONNX Runtime."""
