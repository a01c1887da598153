"""Imports run one way, from the last of `LAYERS` to the first, and never in a circle."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from featmatch_ros.odometry.build import build_estimator

PACKAGE = Path(__file__).resolve().parents[1] / "featmatch_ros"
LAYERS = (
    "geometry sensors models runtime matching tracking matcher odometry places front_end "
    "io evaluation demo ros testing cli"
).split()
OWNERS = dict.fromkeys(["rclpy", "launch", "launch_ros", "tf2_ros", "cv_bridge", "ament_index_python"], "ros")
OWNERS |= dict.fromkeys(["tensorrt", "tensorrt_rtx", "cuda", "onnxruntime"], "runtime")
OWNERS |= {"matplotlib": "evaluation", "torch": None}
# These import modules by a computed name: the TensorRT flavour, and whatever the doctor reports on.
COMPUTED_IMPORTS = {"runtime/trt/flavour.py", "cli/doctor.py"}


def imports(source):
    """Every module that the source names, in an import statement or a call of `import_module`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from (name.value for name in node.args[:1] if isinstance(name, ast.Constant))


def sources():
    """Each file's path inside the package, and its text."""
    files = list(PACKAGE.rglob("*.py"))
    assert len(files) > 50
    return {path.relative_to(PACKAGE): path.read_text() for path in files}


def violations(layer, source):
    """Files at the package's top lie under every layer."""
    rank = LAYERS.index(layer) if layer in LAYERS else -1
    for name in imports(source):
        top, inner, *_ = *name.split("."), ""
        owner = (
            "ros"
            if top.endswith(("_msgs", "_srvs")) or name.startswith("featmatch_ros.msg")
            else OWNERS.get(top, layer)
        )
        is_foreign = owner != layer and (owner, layer) != ("ros", "testing")
        if is_foreign or (top == "featmatch_ros" and inner in LAYERS[rank + 1 :]):
            yield name


def cycle(texts):
    """A circle of imports among modules, whose texts are by path; empty if there is none.

    An import inside a function or for annotations alone counts too.
    """
    names = (".".join(("featmatch_ros", *Path(path).with_suffix("").parts)) for path in texts)
    modules = {name.removesuffix(".__init__"): text for name, text in zip(names, texts.values(), strict=True)}
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imports(text)}
        for module, text in modules.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        ("import rclpy", ["rclpy"]),
        ("from tf2_ros import Buffer", ["tf2_ros.Buffer"]),
        ("import cv_bridge", ["cv_bridge"]),
        ("importlib.import_module('onnxruntime')", ["onnxruntime"]),
        ("from featmatch_ros.demo import scene", ["featmatch_ros.demo.scene"]),
        ("from featmatch_ros.front_end import Result", ["featmatch_ros.front_end.Result"]),
        ("from featmatch_ros.runtime.driver import cuda", []),
    ],
)
def test_the_check_sees_a_wrong_import(line, wrong):
    assert list(violations("tracking", line)) == wrong


def test_imports_run_one_way():
    layers = {path: (path.with_suffix("").parts[0], text) for path, text in sources().items()}
    del layers[Path("__init__.py")]  # it gathers the public names
    assert [(path, name) for path, layer in layers.items() for name in violations(*layer)] == []


@pytest.mark.parametrize(
    "way_back",
    [
        "import featmatch_ros.io.a",
        "from featmatch_ros.io import a",
        "def late():\n    from featmatch_ros.io.a import A",
        "from featmatch_ros import A",
    ],
)
def test_the_check_sees_a_cycle(way_back):
    texts = {
        "__init__.py": "from featmatch_ros.io.a import A",
        "io/a.py": "from featmatch_ros.io.b import B",
        "io/b/__init__.py": "from featmatch_ros.io.b.c import B",
        "io/b/c.py": "import numpy",
    }
    assert cycle(texts) == []
    assert "featmatch_ros.io.b" in cycle(texts | {"io/b/c.py": way_back})


def test_no_modules_import_each_other_in_a_circle():
    assert cycle(sources()) == []


def test_no_other_file_computes_the_name_of_an_import():
    computing = {str(path) for path, text in sources().items() if "import_module" in text}
    assert computing <= COMPUTED_IMPORTS


def test_the_library_and_the_commands_load_neither_ros_nor_pytorch_nor_matplotlib():
    heavy = {"rclpy", "torch", "matplotlib"}
    script = f"import sys, featmatch_ros.cli.main; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_a_warm_start_loads_only_what_a_pose_needs():
    build_estimator()
    script = """
import sys
from featmatch_ros.odometry.build import build_estimator
build_estimator()
needless = {"onnx", "onnxruntime", "scipy.linalg", "scipy.sparse", "numba.np.linalg", "av", "rosbags"}
print(sorted(needless & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
