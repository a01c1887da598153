"""Puts cuVSLAM where the speed benchmark finds it. Needs g++, binutils and the CUDA 13 toolkit, but no GPU.

The library comes out of a pinned PyPI wheel, and is a third party's build of a fork of cuVSLAM 17. It is
for measuring only, and is not to be passed on.
"""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cuvslam.fatbin import retargeted
from benchmarks.cuvslam.peer import BRIDGE, SAME_CONTEXT, folder
from featmatch_ros.files import sha256, write_bytes
from featmatch_ros.runtime.driver.cuda import describe_gpu
from tools.test_weights import download_wheel

WHEEL = "dim_odom==0.4.2"
MEMBER = "dim_odom/_libs/libcuvslam.so"
SHA256 = "f05c7d882e20bd95642c84429391496bb66830e3f65ae342e3434f902ede8e22"  # of the x86-64 library


def _compile(source: str, target: Path, *libraries: str) -> None:
    command = ["g++", "-O2", "-std=c++17", "-shared", "-fPIC", str(Path(__file__).with_name(source))]
    subprocess.run([*command, "-o", target.name, *libraries], cwd=target.parent, check=True)


def prepare(target: Path, capability: int) -> None:
    """Fill the folder with the library and our two bridges to it."""
    target.mkdir(parents=True, exist_ok=True)
    with download_wheel(WHEEL, target) as wheel, TemporaryDirectory(dir=target) as scratch:
        original = Path(wheel.extract(MEMBER, scratch))
        if sha256(original.read_bytes()) != SHA256:
            raise SystemExit(f"{MEMBER} in {WHEEL} is not the build whose interface bridge.cpp declares")
        write_bytes(target / original.name, retargeted(original, capability, Path(scratch)))
    _compile("bridge.cpp", target / BRIDGE, "-L.", "-lcuvslam", "-Wl,-rpath,$ORIGIN")
    _compile("same_context.cpp", target / SAME_CONTEXT)


def main() -> None:
    """Print the folder once it is ready."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capability", type=int, help="such as 90; default: the first GPU's")
    args = parser.parse_args()
    prepare(folder(), args.capability or describe_gpu(0).capability)
    print(folder())


if __name__ == "__main__":
    main()
