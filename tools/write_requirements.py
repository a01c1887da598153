"""Writes requirements.txt, for a ROS workspace, from the dependencies in pyproject.toml."""

import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest brings it

CHECKOUT = Path(__file__).resolve().parents[1]
FROM_THE_SYSTEM = "numpy", "opencv-"
DESKTOP = 'platform_machine == "x86_64"'
JETSON = (
    'platform_machine == "aarch64" and (("tegra" in platform_release and "5.15." {} platform_release) '
    'or ("tegra" not in platform_release and python_version {} "3.12"))'
)
TEMPLATE = """\
# Generated from pyproject.toml by `python -m tools.write_requirements`.
# For a ROS 2 workspace. NumPy and OpenCV come from the system, through rosdep: see docs/install.md.
{common}

# On a desktop, TensorRT-RTX. A `tensorrt` that is already installed is used in its place.
{desktop}

# JetPack brings TensorRT and NVRTC. JetPack 6 has CUDA 12 and Linux 5.15, whatever the Python; JetPack 7
# has CUDA 13. Away from a Jetson, as when an image is built for one, only the Python can tell.
{jetpack6}
{jetpack7}
"""


def _only_on(marker: str, requirements: list[str]) -> str:
    """The requirements' lines, each with `marker` before any that it has."""
    parts = (requirement.split("; ") for requirement in requirements)
    return "\n".join(f"{package}; {' and '.join([marker, *own])}" for package, *own in parts)


def generated() -> str:
    """The text of requirements.txt."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    return TEMPLATE.format(
        common="\n".join(each for each in project["dependencies"] if not each.startswith(FROM_THE_SYSTEM)),
        desktop=_only_on(DESKTOP, extras["rtx"]),
        jetpack6=_only_on(JETSON.format("in", "<"), extras["jetpack6"]),
        jetpack7=_only_on(JETSON.format("not in", ">="), extras["jetpack7"]),
    )


if __name__ == "__main__":
    (CHECKOUT / "requirements.txt").write_text(generated(), encoding="utf-8")
