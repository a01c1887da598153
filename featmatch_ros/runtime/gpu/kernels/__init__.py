"""Our CUDA kernels, and their declarations in Python."""
