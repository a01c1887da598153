"""The pipeline that keeps features on the GPU."""

import threading

import numpy as np
import pytest

from featmatch_ros import Matcher, Settings
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.loader import open_pipeline
from featmatch_ros.runtime.self_check import agreement
from featmatch_ros.runtime.trt import engine, store
from support.gpu import SMALL, works
from support.images import pairs_of, room, shift_errors, shifted

pytestmark = pytest.mark.gpu


def test_nothing_is_built_allocated_or_captured_after_a_sizes_first_frames(monkeypatch, matcher_kernels):
    image, calls, call = room(752, 480), set(), cuda.call
    with Matcher(model="builtin", backend="tensorrt", matcher_kernels=matcher_kernels) as matcher:
        monkeypatch.setattr(store, "build_engine", None)
        scores = matcher.extract(image).scores
        assert works(matcher)  # another size, from the same engines
        for _ in range(2):  # each of the stream's two slots gets room for the image that it keeps
            matcher.push(image)
        monkeypatch.setattr(cuda, "call", lambda name, *arguments: calls.add(name) or call(name, *arguments))
        monkeypatch.setattr(engine.Context, "enqueue", None)
        for count in (1024, 37, 0, 600, 300, 1024):
            matcher.configure(keypoint_threshold=float(scores[count]) if count < 1024 else -1)
            matcher.push(image)
            assert count - 3 <= len(matcher.push(image).features1) <= count
    assert "cuGraphLaunch" in calls
    allowed = {
        "cuCtxSetCurrent",
        "cuGraphLaunch",
        "cuEventRecord",
        "cuStreamSynchronize",
        "cuStreamWaitEvent",
    }
    assert calls <= allowed | {"cuLaunchKernel"}


def test_4096_keypoints_and_more_than_the_image_holds(matcher_kernels):
    options = {"max_keypoints": 4096, "max_side": 1280, "matcher_kernels": matcher_kernels}
    with Matcher(**SMALL, **options, keypoint_threshold=0) as matcher:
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


@pytest.mark.parametrize("model", ["builtin", "aliked"])
def test_a_size_gives_the_same_features_after_others_have_used_its_engines(request, model):
    own = {} if model == "builtin" else request.getfixturevalue("models")[model]
    image = room(448, 320)
    with Matcher(**SMALL | own) as matcher:
        first = matcher.extract(image)
        assert len(first) > 50
        for n in range(1, 11):
            matcher.extract(room(448, 448) if n == 1 else image[8 * n :, 32 * n :])  # larger, and smaller
            again = matcher.extract(np.dstack([image] * 3) if n % 2 else image)  # colour is captured late
            assert np.array_equal(again.keypoints, first.keypoints)
            assert np.array_equal(again.descriptors, first.descriptors)


def test_the_same_input_gives_the_same_output_from_any_thread():
    results = []
    with Matcher(**SMALL) as matcher:
        for _ in range(3):
            thread = threading.Thread(target=lambda: results.append(matcher.match(room(), room(seconds=0.2))))
            thread.start()
            thread.join()
    assert len(results) == 3
    assert all(np.array_equal(pairs_of(result), pairs_of(results[0])) for result in results)


def test_a_freed_slot_gives_back_all_that_it_took(monkeypatch):
    """Counted at the driver, since free memory also moves with the GPU's other users."""
    pipeline = open_pipeline(Settings().updated(SMALL)).pipeline
    pipeline.warm(320, 240)
    taken, call = [], cuda.call

    def recorded(name, *arguments):
        result = call(name, *arguments)
        if name in ("cuMemAlloc", "cuMemHostAlloc"):
            taken.append(int(result))
        return result

    def still_allocated():
        attribute = cuda.driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
        return [not cuda.driver().cuPointerGetAttribute(attribute, address)[0] for address in taken]

    monkeypatch.setattr(cuda, "call", recorded)
    slot = pipeline.new_slot(np.ones((240, 320), np.uint8), keeps_image=True)
    pipeline.extract(slot, room(320, 240), -1)
    assert still_allocated() == [True] * 4  # features, keypoints on the host, mask and image
    pipeline.free_slot(slot)
    assert still_allocated() == [False] * 4
    pipeline.close()
