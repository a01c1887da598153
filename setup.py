"""For `pip install`, which gives the library and the commands. ROS workspaces build with CMakeLists.txt."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="featmatch_ros",
    version=re.findall(r'__version__ = "(.*)"', (HERE / "featmatch_ros/__init__.py").read_text())[0],
    description="SuperPoint and LightGlue on TensorRT: matches, tracks and odometry from camera images",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=[*find_packages(include=["featmatch_ros*"]), "featmatch_ros.builtin"],
    package_dir={"featmatch_ros.builtin": "engines/builtin"},
    package_data={"": ["*.cu", "*.cuh", "*.safetensors", "*.md", "NOTICE", "py.typed"]},
    install_requires=[
        "numpy>=1.21",
        "opencv-python-headless>=4.5.4",
        "onnx>=1.14",
        "onnxruntime>=1.17",
        "rosbags>=0.10",
        "mcap>=1.2",
        "zstandard>=0.18",
        "lz4>=4",
        "safetensors>=0.4",
        "tqdm>=4.60",
        "typing-extensions>=4.7",
        "pillow>=9",
        "pyyaml>=5.4",
        "beautifulsoup4>=4.10",
        "filelock>=3.10",
        "platformdirs>=2.5",
        "pooch>=1.6",
        "matplotlib>=3.6",
    ],
    extras_require={
        "rtx": [
            "tensorrt-rtx-cu13-libs==1.4.0.76; python_version < '3.14'",
            "tensorrt-rtx-cu13-bindings==1.4.0.76; python_version < '3.14'",
            "tensorrt-rtx-cu13-libs==1.6.1.120; python_version >= '3.14'",
            "tensorrt-rtx-cu13-bindings==1.6.1.120; python_version >= '3.14'",
            "cuda-bindings==13.*",
            "nvidia-cuda-nvrtc==13.0.*",
        ],
        "tensorrt-cu12": ["tensorrt-cu12>=10.3", "cuda-python>=12.6.2,<13", "nvidia-cuda-nvrtc-cu12"],
        "tensorrt-cu13": ["tensorrt-cu13>=10.13", "cuda-bindings==13.*", "nvidia-cuda-nvrtc==13.0.*"],
        "jetpack6": ["cuda-python>=12.6.2,<13"],
        "jetpack7": ["cuda-bindings==13.*"],
        "rerun": ["rerun-sdk>=0.23"],
    },
    entry_points={"console_scripts": ["featmatch = featmatch_ros.cli.main:main"]},
)
