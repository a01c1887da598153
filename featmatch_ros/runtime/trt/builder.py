"""An ONNX graph to a serialised engine. One path serves TensorRT 10.3, 11 and RTX."""

from __future__ import annotations

from featmatch_ros.errors import EngineBuildError
from featmatch_ros.models.graph.late_onnx import onnx
from featmatch_ros.runtime.parts import Profile, input_shapes
from featmatch_ros.runtime.trt.flavour import is_rtx, tensorrt, tensorrt_version
from featmatch_ros.runtime.trt.logger import recent_errors, tensorrt_logger
from featmatch_ros.runtime.trt.timing_cache import TimingCache


def build_engine(
    model: onnx.ModelProto, profile: Profile, capability: int = 0, timings: TimingCache | None = None
) -> bytes:
    """Build for the current GPU or, with TensorRT-RTX and no GPU, for a `capability` such as 86."""
    api = tensorrt()
    version = tensorrt_version()
    name = model.graph.name
    builder = api.Builder(tensorrt_logger())
    network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = api.OnnxParser(network, tensorrt_logger())
    if not parser.parse(model.SerializeToString()):
        reasons = "; ".join(parser.get_error(i).desc() for i in range(min(3, parser.num_errors)))
        raise EngineBuildError(f"{version} cannot parse graph {name}: {reasons}")

    config = builder.create_builder_config()
    shapes = builder.create_optimization_profile()
    for tensor, (smallest, usual, largest) in input_shapes(model, profile).items():
        shapes.set_shape(tensor, smallest, usual, largest)
    if config.add_optimization_profile(shapes) < 0:
        raise EngineBuildError(f"{version} refuses the profile of graph {name}: {recent_errors()}")
    if is_rtx():
        # No REQUIRE_USER_ALLOCATION: with it, 1.4 crashes on any engine whose shapes are dynamic.
        config.num_compute_capabilities = 1
        target = getattr(api.ComputeCapability, f"SM{capability}" if capability else "CURRENT")
        if not config.set_compute_capability(target, 0):
            raise EngineBuildError(f"{version} does not support this GPU: {recent_errors()}")
    attached = timings.attach(config) if timings else None
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise EngineBuildError(f"{version} cannot build graph {name}: {recent_errors()}")
    if timings and attached is not None:
        timings.save(config)
    return bytes(engine)
