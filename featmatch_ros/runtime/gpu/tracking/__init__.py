"""The tracker's steps as CUDA kernels. frontend/tracking holds their NumPy versions, and explains them."""
