"""The names of cached files, the bound on their size, and the builder's timings."""

import os

import pytest

from featmatch_ros import Settings
from featmatch_ros.files import read_checked, write_checked
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.parts import Part, extractor_parts
from featmatch_ros.runtime.trt.builder import build_engine
from featmatch_ros.runtime.trt.cache_folder import path_of, prune
from featmatch_ros.runtime.trt.flavour import is_rtx, tensorrt
from featmatch_ros.runtime.trt.timing_cache import TimingCache
from support.gpu import skip_without


def test_two_machines_never_share_a_file():
    part = Part("dense", "hash", None, {"N": (1, 2, 3)})
    machines = [
        {"tensorrt": version, "gpu": gpu} for version in ("10.3", "11") for gpu in ("16 SMs", "8 SMs")
    ]
    assert len({path_of(part, ".engine", machine) for machine in machines}) == 4


def test_what_was_used_longest_ago_goes_first_and_as_a_whole(home):
    folder = home / "engines"
    folder.mkdir(parents=True)
    for age, stem in enumerate(("recent", "old", "used")):
        for suffix in (".engine", ".json"):
            (folder / (stem + suffix)).write_bytes(b"x" * 50)
            os.utime(folder / (stem + suffix), (1000 - age,) * 2)
    (folder / "notes.txt").write_bytes(b"x" * 1000)

    prune(set(), max_bytes=300)
    assert len(list(folder.iterdir())) == 7
    prune({folder / "used.json"}, max_bytes=250)
    assert {path.stem for path in folder.iterdir()} == {"recent", "used", "notes"}
    prune(set(), max_bytes=150)
    assert {path.name for path in folder.iterdir()} == {"used.engine", "used.json", "notes.txt"}


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data + b"x"])
def test_damaged_kernels_and_timings_never_reach_tensorrt(tmp_path, damage):
    path = tmp_path / "builder.timing"
    write_checked(path, b"timings")
    assert read_checked(path) == b"timings"
    path.write_bytes(damage(path.read_bytes()))
    assert read_checked(path) == b""


@pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")
def test_the_builder_keeps_its_timings_and_replaces_those_that_it_refuses(tmp_path):
    """TensorRT-RTX has classic TensorRT's interface for this, though it times nothing."""
    skip_without(tensorrt)
    if not is_rtx():
        pytest.skip("only TensorRT-RTX builds for a GPU that is not there")
    settings = Settings(model="builtin").with_preset(on_gpu=True)
    _, part = extractor_parts(Model(settings), settings)
    timings = TimingCache(tmp_path / "builder.timing")
    write_checked(timings.path, b"another TensorRT's")
    assert build_engine(part.graph(True), part.profile, 86, timings)
    assert read_checked(timings.path) not in (b"", b"another TensorRT's")
