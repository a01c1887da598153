"""The tracker's arithmetic in CUDA kernels."""
