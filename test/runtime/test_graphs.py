"""What every graph must satisfy, checked without a GPU."""

import numpy as np
import onnx
import pytest

from featmatch_ros import BackendError, InputError, Settings
from featmatch_ros.models import lightglue
from featmatch_ros.models.split import DATA_DEPENDENT
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime import kernels, trt
from featmatch_ros.runtime.cpu import CpuSession
from featmatch_ros.runtime.engine import check_shapes
from featmatch_ros.runtime.parts import extractor_parts, input_shapes, matcher_parts


@pytest.fixture(scope="module", params=["builtin", "superpoint", "aliked"])
def loaded(request):
    own = {} if request.param == "builtin" else request.getfixturevalue("models")[request.param]
    settings = Settings().updated({"model": request.param, **own}).with_preset(on_gpu=True)
    return Model(settings), settings


@pytest.fixture(scope="module")
def graphs(loaded):
    model, settings = loaded
    staged, whole = (
        matcher_parts(model, settings),
        matcher_parts(model, settings.updated({"early_exit": False})),
    )
    parts = [
        *extractor_parts(model, settings),
        staged.stages[1],
        staged.any_layer,
        *whole.stages.values(),
        whole.assignment,
    ]
    return [(part, part.graph(True)) for part in parts]


def installed(load):
    try:
        return load()
    except InputError as error:
        pytest.skip(str(error))


def test_no_output_size_depends_on_the_data(graphs):
    for _, graph in graphs:
        onnx.checker.check_model(graph)
        assert not DATA_DEPENDENT & {node.op_type for node in graph.graph.node}
        given = {dim.dim_param[:1] for value in graph.graph.input for dim in value.type.tensor_type.shape.dim}
        assert {
            dim.dim_param[:1] for value in graph.graph.output for dim in value.type.tensor_type.shape.dim
        } <= given


def test_tensorrt_builds_every_graph(graphs):
    if not trt.is_rtx(installed(trt.tensorrt)):
        pytest.skip("only TensorRT-RTX builds for a GPU that is not there")
    for part, graph in graphs:
        assert len(trt.build_engine(graph, part.profile, capability=86)) > 1000


@pytest.mark.parametrize("capability", [75, 87, 89])  # RTX 20, Jetson Orin, RTX 40
def test_keypoint_selection_compiles_past_tensorrts_top_k_limit(loaded, graphs, capability):
    installed(kernels.nvrtc)
    assert (
        kernels.compile_kernels(kernels.definitions(loaded[0].extractor, 4096), capability)[:4] == b"\x7fELF"
    )
    assert not any(node.op_type == "TopK" for _, graph in graphs for node in graph.graph.node)


def test_one_profile_holds_every_image_size_and_refuses_the_rest(graphs):
    part, _ = graphs[0]
    limits = input_shapes(part.graph(False), part.profile)
    for height, width in ((32, 32), (480, 768), (1280, 736), (1280, 1280)):
        check_shapes("dense", limits, {"image": (1, 1, height, width)})
    with pytest.raises(BackendError, match="shape of input image is not set"):
        check_shapes("dense", limits, {})
    for shape in ((1, 1, 480, 1312), (1, 1, 0, 640), (480, 640)):
        with pytest.raises(BackendError, match="outside its profile"):
            check_shapes("dense", limits, {"image": shape})


def test_one_graph_given_each_layers_weights_equals_that_layers_own(loaded):
    weights, random = loaded[0].matcher, np.random.default_rng(0)
    shared = CpuSession(lightglue.any_layer(weights, 1, False)[0])
    shapes = {"state": (2, 20, 256), "cos": (2, 1, 20, 64), "sin": (2, 1, 20, 64)}
    inputs = {name: random.normal(size=shape) for name, shape in shapes.items()} | {"valid": np.ones((2, 20))}
    for index in (2, len(weights.layers) - 1):
        expected = CpuSession(lightglue.stage(weights, range(index, index + 1), False, False))(inputs)
        found = shared(inputs | lightglue.any_layer(weights, index, False)[1])
        assert all(np.allclose(found[name], expected[name], atol=1e-3) for name in expected)
