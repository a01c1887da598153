"""CUDA without TensorRT: contexts, memory, and compiling and launching kernels."""
