"""TensorRT: its flavours, engines and their caches."""
