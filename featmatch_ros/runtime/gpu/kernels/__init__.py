"""Our own CUDA kernels, which do what surrounds the engines."""
