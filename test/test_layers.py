"""Imports run one way: cli -> ros -> io -> frontend -> runtime -> models."""

import ast
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "featmatch_ros"
LAYERS = ["models", "runtime", "frontend", "io", "ros", "cli"]
OWNERS = {"rclpy": "ros", "launch": "ros", "launch_ros": "ros", "torch": None}
OWNERS |= dict.fromkeys(["tensorrt", "tensorrt_rtx", "cuda", "onnxruntime"], "runtime")


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module or 'featmatch_ros'}.{alias.name}" for alias in node.names)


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
        if owner != layer or (top == "featmatch_ros" and inner in LAYERS[rank + 1 :]):
            yield name


def test_the_check_sees_a_wrong_import():
    source = "import rclpy\nfrom featmatch_ros.io import scene\nfrom featmatch_ros.runtime import cuda"
    assert list(violations("frontend", source)) == ["rclpy", "featmatch_ros.io.scene"]


def test_imports_run_one_way():
    files = [path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"]
    assert len(files) > 50
    assert [
        (path.name, name) for path in files for name in violations(path.parent.name, path.read_text())
    ] == []


def test_the_library_and_the_commands_load_neither_ros_nor_pytorch():
    script = "import sys, featmatch_ros.cli.main; print(sorted({'rclpy', 'torch'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
