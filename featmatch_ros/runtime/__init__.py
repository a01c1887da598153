"""ONNX graphs to engines to results. The only package that imports TensorRT, CUDA or ONNX Runtime."""
