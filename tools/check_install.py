"""Resolves the README's install lines for the systems that users run, from wheels alone.

It asks the package index and installs nothing. uv resolves, since pip cannot do so for another processor.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[1]


class System(NamedTuple):
    """An operating system, and what an install on it has to give."""

    name: str
    python: str
    numpy: str  # the system's, which its OpenCV and cv_bridge were compiled for
    platform: str  # uv's name for the processor and the C library
    extra: str  # of `pip install ".[extra]"`
    gpu_package: str  # must be among what is installed


SYSTEMS = (
    System("Ubuntu 22.04", "3.10", "1.21.5", "x86_64-manylinux_2_35", "rtx", "tensorrt-rtx-cu13-bindings"),
    System("JetPack 6", "3.10", "1.21.5", "aarch64-manylinux_2_35", "jetpack6", "cuda-python"),
    System("Ubuntu 24.04", "3.12", "1.26.4", "x86_64-manylinux_2_39", "rtx", "tensorrt-rtx-cu13-bindings"),
    System("JetPack 7", "3.12", "1.26.4", "aarch64-manylinux_2_39", "jetpack7", "cuda-bindings"),
    System("Python 3.14", "3.14", "2.3.5", "x86_64-manylinux_2_39", "rtx", "tensorrt-rtx-cu13-bindings"),
)


class InstallError(Exception):
    """An install line fails on a system, or would harm it."""


def workspace_requirements(system: System) -> list[str]:
    """What the README's pip line for a ROS workspace asks for, once a shell on `system` has expanded it."""
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    (arguments,) = re.findall(
        r"^pip install -r src/featmatch_ros/requirements\.txt(.*)$", readme, re.MULTILINE
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "numpy.py").write_text(f"__version__ = {system.numpy!r}\n")
        words = subprocess.check_output(
            ["bash", "-c", f"printf '%s\\n' {arguments}"], env=os.environ | {"PYTHONPATH": folder}, text=True
        )
    return ["-r requirements.txt", *words.splitlines()]


def resolve(system: System, requirements: list[str]) -> dict[str, str]:
    """The version that each package would get."""
    command = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "compile",
        "-",
        "--quiet",
        "--cache-dir",
        f"{sys.prefix}/uv-cache",
    ]
    command += ["--only-binary=:all:", "--no-binary=featmatch-ros"]
    command += ["--python", sys.executable, "--python-version", system.python]
    command += ["--python-platform", system.platform]
    result = subprocess.run(
        command, input="\n".join(requirements), cwd=CHECKOUT, capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise InstallError(result.stderr)
    versions = dict(re.findall(r"^([\w.-]+)==(\S+)", result.stdout, re.MULTILINE))
    if system.gpu_package not in versions:
        raise InstallError(f"{requirements[0]} leaves out {system.gpu_package}")
    return versions


def check(system: System) -> str:
    """Resolve both install lines, and name the versions that a workspace gets."""
    versions = resolve(system, workspace_requirements(system))
    if versions["numpy"].split(".")[0] != system.numpy.split(".")[0]:
        raise InstallError(f"NumPy {versions['numpy']} would break the system's OpenCV")
    if any(name.startswith("opencv") for name in versions):
        raise InstallError("pip would replace the system's OpenCV")
    resolve(system, [f"-e .[{system.extra}]"])
    return ", ".join(f"{name} {versions[name]}" for name in ("numpy", "onnxruntime", system.gpu_package))


def main() -> None:
    """Print a line for each system, and fail at the first that cannot install."""
    for system in SYSTEMS:
        try:
            print(f"{system.name}: {check(system)}", flush=True)
        except InstallError as error:
            sys.exit(f"{system.name}: {error}")


if __name__ == "__main__":
    main()
