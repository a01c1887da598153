"""The engine cache and the CUDA runtime, on a real GPU."""

import json
import logging
import subprocess
import sys
import threading

import numpy as np
import pytest

from featmatch_ros import BackendError, Matcher
from featmatch_ros.runtime import loader as backend
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.self_check import agreement
from featmatch_ros.runtime.trt import api as trt
from featmatch_ros.runtime.trt import engine
from support.images import pairs_of, room, shift_errors, shifted

pytestmark = pytest.mark.gpu
SMALL = {"model": "builtin", "backend": "tensorrt", "preset": "fast", "layers": 1}


def works(matcher):
    return (shift_errors(matcher.match(*shifted(320, 200, 9, 5)), 9, 5) < 2).sum() > 100


def test_nothing_is_built_allocated_or_captured_after_a_sizes_first_frame(monkeypatch):
    image, calls, call = room(752, 480), set(), cuda.call
    with Matcher(model="builtin", backend="tensorrt") as matcher:
        monkeypatch.setattr(trt, "build_engine", None)
        scores = matcher.extract(image).scores
        assert works(matcher)  # another size, from the same engines
        monkeypatch.setattr(cuda, "call", lambda name, *arguments: calls.add(name) or call(name, *arguments))
        monkeypatch.setattr(engine.Context, "enqueue", None)
        for count in (1024, 37, 0, 600, 300, 1024):
            matcher.configure(keypoint_threshold=float(scores[count]) if count < 1024 else -1)
            matcher.push(image)
            assert count - 3 <= len(matcher.push(image).features1) <= count
    assert "cuStreamSynchronize" in calls
    assert calls <= {"cuCtxSetCurrent", "cuLaunchKernel", "cuGraphLaunch", "cuStreamSynchronize"}


def test_4096_keypoints_and_more_than_the_image_holds():
    with Matcher(**SMALL, max_keypoints=4096, max_side=1280, keypoint_threshold=0) as matcher:
        full = matcher.match(*shifted(1200, 700, 9, 5))
        assert len(full.features1) == 4096
        assert (np.diff(full.features1.scores) <= 0).all()
        assert (shift_errors(full, 9, 5) < 2).sum() > 1500
        few = matcher.extract(room(64, 48))
    assert 0 < len(few) == len(np.unique(few.keypoints, axis=0)) < 400


def test_many_sizes_and_uneven_shrinking_agree_with_the_cpu():
    with Matcher(**SMALL) as gpu, Matcher(**{**SMALL, "backend": "cpu"}) as cpu:
        for n in [*range(10), 0]:
            image = room(900, 500)[:, : 900 - 31 * n]
            assert agreement(gpu.extract(image).keypoints, cpu.extract(image).keypoints) > 0.95


def test_the_same_input_gives_the_same_output_from_any_thread():
    results = []
    with Matcher(**SMALL) as matcher:
        for _ in range(3):
            thread = threading.Thread(target=lambda: results.append(matcher.match(room(), room(seconds=0.2))))
            thread.start()
            thread.join()
    assert len(results) == 3
    assert all(np.array_equal(pairs_of(result), pairs_of(results[0])) for result in results)


def test_private_contexts_end_with_their_matchers_and_never_share_an_address(monkeypatch):
    if not trt.is_rtx(trt.tensorrt()):
        pytest.skip("classic TensorRT runs in the primary context")
    monkeypatch.setattr(backend, "sole_user", True)
    addresses = set()
    for _ in range(12):
        with Matcher(**SMALL) as matcher:
            assert works(matcher)
            addresses.add(int(cuda.call("cuCtxGetCurrent")))
        assert not int(cuda.call("cuCtxGetCurrent"))
    assert len(addresses) == 12


def test_stale_and_damaged_engines_are_rebuilt(home, caplog):
    staged = SMALL | {"layers": 2}
    Matcher(**staged).close()
    dense, describe, first, later = (
        next((home / "engines").glob(f"*{name}*.engine"))
        for name in ("dense", "describe", "layers", "any-layer")
    )
    dense.write_bytes(dense.read_bytes()[:1000])
    describe.write_bytes(b"")
    for path, change in ((first, {"tensorrt": "TensorRT 8.6"}), (later, {"gpu": "Another GPU"})):
        manifest = json.loads(path.with_suffix(".json").read_text())
        assert {"model_sha256", "tensorrt", "gpu", "shapes", "self_check"} <= manifest.keys()
        path.with_suffix(".json").write_text(json.dumps(manifest | change))
    next(home.glob("engines/*.kernels")).write_bytes(b"junk" * 100)
    with caplog.at_level(logging.INFO), Matcher(**staged) as matcher:
        assert works(matcher)
    assert caplog.text.count("building engine") == 4
    assert f"built for TensorRT 8.6, and this is {trt.version()}" in caplog.text
    caplog.clear()
    with caplog.at_level(logging.INFO):
        Matcher(**staged).close()
    assert "building" not in caplog.text


def test_a_killed_builder_and_two_at_once_leave_nothing_bad(home):
    script = (
        f"import logging, featmatch_ros as f; logging.basicConfig(level='INFO'); f.Matcher(**{SMALL}).close()"
    )

    def start():
        return subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True)

    with start() as killed:
        next(line for line in killed.stderr if "built engine" in line)
        killed.kill()
    assert not list(home.glob("engines/*.json"))
    both = [start(), start()]
    logs = "".join(process.communicate(timeout=200)[1] for process in both)
    assert [process.returncode for process in both] == [0, 0]
    assert logs.count("built engine builtin-dense") == 1
    with Matcher(**SMALL) as matcher:
        assert works(matcher)


def test_a_refused_allocation_is_an_error_and_the_gpu_stays_usable():
    with Matcher(**SMALL) as matcher:
        with (
            pytest.raises(BackendError, match="cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY") as caught,
            cuda.Arena() as arena,
        ):
            arena.device_memory(1 << 42)
        assert type(caught.value) is BackendError
        assert works(matcher)
