"""What every graph must satisfy, checked without a GPU."""

from contextlib import closing

import numpy as np
import onnx
import pytest

from featmatch_ros import BackendError, InputError, Settings
from featmatch_ros.models.imported.split import DATA_DEPENDENT
from featmatch_ros.models.lightglue import network as lightglue
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.gpu.kernels import library as kernels
from featmatch_ros.runtime.host.session import CpuSession
from featmatch_ros.runtime.host.trunk import TrunkSession
from featmatch_ros.runtime.parts import extractor_parts, input_shapes, matcher_parts
from featmatch_ros.runtime.trt import api as trt
from featmatch_ros.runtime.trt.engine import check_shapes
from support.images import room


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


def test_winograds_method_equals_the_graph_that_tensorrt_runs(models):
    extractor = Model(Settings().updated(models["superpoint"])).extractor
    direct = CpuSession(extractor.dense(False))
    with closing(TrunkSession(extractor.trunk())) as tiled:
        for width, height, seconds in ((413, 97, 0), (413, 97, 1), (16, 16, 0), (23, 135, 0), (96, 48, 0)):
            inputs = {"image": room(413, 200, seconds)[None, None, :height, :width] / np.float32(255)}
            found = tiled(inputs)
            for name, expected in direct(inputs).items():
                assert found[name].shape == expected.shape
                assert np.abs(found[name] - expected).max() < 1e-4
