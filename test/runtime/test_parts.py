"""What every graph must satisfy, checked without a GPU."""

import numpy as np
import onnx
import pytest

from featmatch_ros import BackendError, Settings
from featmatch_ros.models.imported.split import DATA_DEPENDENT
from featmatch_ros.models.lightglue import network
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.host.session import CpuSession
from featmatch_ros.runtime.parts import extractor_parts, input_shapes, matcher_parts
from featmatch_ros.runtime.trt.builder import build_engine
from featmatch_ros.runtime.trt.engine import check_shapes
from featmatch_ros.runtime.trt.flavour import is_rtx, tensorrt
from support.gpu import skip_without


@pytest.fixture(scope="module", params=["builtin", "superpoint", "aliked"])
def loaded(request):
    own = {} if request.param == "builtin" else request.getfixturevalue("models")[request.param]
    settings = Settings().updated({"model": request.param, **own}).with_preset(on_gpu=True)
    return Model(settings), settings


@pytest.fixture(scope="module")
def graphs(loaded):
    model, settings = loaded
    staged = matcher_parts(model, settings)
    whole = matcher_parts(model, settings.updated({"early_exit": False}))
    parts = [
        *extractor_parts(model, settings),
        staged.stages[1],
        staged.any_layer,
        *whole.stages.values(),
        *(part.at_largest() for part in whole.stages.values()),
        whole.assignment,
    ]
    return [(part, part.graph(True)) for part in parts]


def test_no_output_size_depends_on_the_data(graphs):
    for _, graph in graphs:
        onnx.checker.check_model(graph)
        assert not DATA_DEPENDENT & {node.op_type for node in graph.graph.node}
        given = {dim.dim_param[:1] for value in graph.graph.input for dim in value.type.tensor_type.shape.dim}
        assert {
            dim.dim_param[:1] for value in graph.graph.output for dim in value.type.tensor_type.shape.dim
        } <= given


def test_layer_norm_sums_in_fp32(graphs):
    """Its sums of squares can be past FP16's 65504."""
    gains = []
    for _, model in graphs:
        types = {tensor.name: tensor.data_type for tensor in model.graph.initializer}
        types |= {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
        gains += [types[node.input[1]] for node in model.graph.node if node.op_type == "LayerNormalization"]
    assert set(gains) == {onnx.TensorProto.FLOAT}  # ONNX gives the input and the gain one type


def test_no_graph_is_bound_by_tensorrts_top_k_limit(graphs):
    assert not any(node.op_type == "TopK" for _, graph in graphs for node in graph.graph.node)


def test_tensorrt_builds_every_graph(graphs):
    skip_without(tensorrt)
    if not is_rtx():
        pytest.skip("only TensorRT-RTX builds for a GPU that is not there")
    for part, graph in graphs:
        assert len(build_engine(graph, part.profile, capability=86)) > 1000


def test_one_profile_holds_every_image_size_and_refuses_the_rest(loaded, graphs):
    longest = 1280 if loaded[0].name == "aliked" else 2560
    part, _ = graphs[0]
    limits = input_shapes(part.graph(False), part.profile)
    for height, width in ((32, 32), (480, 768), (1280, 736), (1280, 1280), (320, longest), (longest, 320)):
        check_shapes("dense", limits, {"image": (1, 1, height, width)})
    with pytest.raises(BackendError, match="shape of input image is not set"):
        check_shapes("dense", limits, {})
    for shape in ((1, 1, 480, longest + 32), (1, 1, 0, 640), (480, 640)):
        with pytest.raises(BackendError, match="outside its profile"):
            check_shapes("dense", limits, {"image": shape})


def test_one_graph_given_each_layers_weights_equals_that_layers_own(loaded):
    weights, random = loaded[0].matcher, np.random.default_rng(0)
    shared = CpuSession(network.any_layer(weights, 1, False)[0])
    shapes = {"state": (2, 20, 256), "cos": (2, 1, 20, 64), "sin": (2, 1, 20, 64)}
    inputs = {name: random.normal(size=shape) for name, shape in shapes.items()} | {"valid": np.ones((2, 20))}
    for index in (2, len(weights.layers) - 1):
        expected = CpuSession(network.stage(weights, range(index, index + 1), False, False))(inputs)
        found = shared(inputs | network.any_layer(weights, index, False)[1])
        assert all(np.allclose(found[name], expected[name], atol=1e-3) for name in expected)


def test_the_cpus_attention_equals_the_graph_that_tensorrt_runs(loaded):
    model, settings = loaded
    part, random = matcher_parts(model, settings).stages[1], np.random.default_rng(0)
    valid = np.arange(40) < [[40], [23]]
    inputs = {
        "descriptors": random.normal(0, 0.1, (2, 40, model.matcher.descriptor_size)),
        "keypoints": random.uniform(0, 300, (2, 40, 2)),
        "sizes": np.array([[400, 300], [320, 500]]),
        "valid": valid,
    }
    expected, found = (CpuSession(graph)(inputs) for graph in (part.graph(False), part.on_cpu()))
    for name in ("next_state", "projected", "matchability"):
        assert found[name][valid] == pytest.approx(expected[name][valid], abs=1e-3)


def test_more_layers_than_the_matcher_has_means_all_of_them():
    settings = Settings(model="builtin", layers=32).with_preset(on_gpu=False)
    model = Model(settings)
    assert max(matcher_parts(model, settings).stages) == len(model.matcher.layers) < 32
