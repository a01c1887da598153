"""The pipeline that keeps features on the GPU."""
