"""Which drivers, GPUs and packages go together. No old driver or GPU is at hand, so these are the rules."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from featmatch_ros.errors import MissingDependencyError, NoGpuError
from featmatch_ros.runtime import compatibility
from featmatch_ros.runtime.driver.compiler import nvrtc
from featmatch_ros.runtime.driver.cuda import Gpu
from featmatch_ros.runtime.trt.flavour import tensorrt
from support.gpu import SMALL, skip_without


def test_a_package_for_a_newer_cuda_than_the_drivers_is_refused():
    with pytest.raises(MissingDependencyError, match=r"TensorRT is for CUDA 13.*driver is for CUDA 12.*mend"):
        compatibility.require_driver(12, "TensorRT", 13, "mend")
    with pytest.raises(NoGpuError, match="CUDA 11"):
        compatibility.require_driver(11, "TensorRT", 0, "mend")
    for driver, package in ((12, 12), (13, 12), (13, 13), (12, 0), (0, 13)):
        compatibility.require_driver(driver, "TensorRT", package, "mend")


def test_the_installed_packages_tell_their_cuda():
    skip_without(nvrtc)
    skip_without(tensorrt)
    assert compatibility.bindings_cuda() == nvrtc().nvrtcVersion()[1]
    assert compatibility.tensorrt_cuda() in compatibility.CUDA_MAJORS or compatibility.is_jetson()


@pytest.mark.parametrize("capability", [61, 70])
def test_a_gpu_before_turing_is_refused(capability):
    with pytest.raises(NoGpuError, match=rf"sm_{capability}\) is too old"):
        compatibility.require_architecture(Gpu("A GPU", capability))
    compatibility.require_architecture(Gpu("A GPU", 75))


def test_a_gpu_that_nvrtc_does_not_know_is_refused():
    skip_without(nvrtc)
    compatibility.require_compiler(Gpu("Orin", 87))
    with pytest.raises(MissingDependencyError, match="cannot compile for Future"):
        compatibility.require_compiler(Gpu("Future", 990))


@pytest.mark.parametrize("on_jetson", [False, True])
def test_the_advice_follows_the_drivers_cuda(on_jetson):
    old, new = (compatibility.remedies(major, on_jetson) for major in (12, 13))
    assert "<13" in old.bindings
    assert "==13" in new.bindings
    assert ("jetpack" if on_jetson else "cu12") in old.tensorrt


@pytest.mark.parametrize(
    ("kernel", "python", "package"),
    [
        ("5.15.148-tegra", "3.10", "cuda-python"),
        ("5.15.148-rt-tegra", "3.12", "cuda-python"),
        ("6.8.12-tegra", "3.10", "cuda-bindings"),
        ("6.8.12-tegra", "3.12", "cuda-bindings"),
        ("6.8.0-45-generic", "3.10", "cuda-python"),
    ],
)
def test_a_jetsons_bindings_follow_its_jetpack_and_not_its_python(kernel, python, package):
    lines = (Path(__file__).parents[2] / "requirements.txt").read_text().splitlines()
    bindings = [Requirement(line) for line in lines if line.startswith("cuda-")]
    machine = {"platform_machine": "aarch64", "platform_release": kernel, "python_version": python}
    assert [each.name for each in bindings if each.marker.evaluate(machine)] == [package]


def test_an_arm_machine_that_is_no_jetson_is_told_to_install_tensorrt(monkeypatch):
    monkeypatch.setattr(compatibility.platform, "machine", lambda: "aarch64")
    assert "tensorrt-cu13" in compatibility.remedies(13, on_jetson=False).tensorrt


def test_classic_tensorrt_is_advised_for_turing_alone():
    assert "tensorrt-cu13" in compatibility.speed_advice(Gpu("T4", 75), True, 13)
    assert not compatibility.speed_advice(Gpu("T4", 75), False, 13)
    assert not compatibility.speed_advice(Gpu("A10", 86), True, 13)


@pytest.mark.gpu
def test_the_gpu_route_survives_an_onnx_runtime_that_aborts_at_import(home, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    script = f"import featmatch_ros as f, support.gpu as g; print(g.works(f.Matcher(**{SMALL})))"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.stdout, "SIGABRT" in done.stderr) == ("True\n", True), done.stderr
    assert list(home.glob("engines/*.json"))
