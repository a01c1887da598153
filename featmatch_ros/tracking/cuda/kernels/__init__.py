"""The kernels' source."""
