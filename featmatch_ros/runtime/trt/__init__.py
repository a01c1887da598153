"""TensorRT: its API, engines and their caches."""
