"""The tracker's arithmetic in NumPy and OpenCV. It is the oracle of the CUDA one."""
