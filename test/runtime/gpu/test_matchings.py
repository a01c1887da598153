"""`GpuPipeline.start_match`, on our kernels and on TensorRT."""

from contextlib import closing

import numpy as np
import pytest

from featmatch_ros import Settings
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.loader import open_pipeline
from support.images import room

pytestmark = pytest.mark.gpu


@pytest.fixture
def pipeline(matcher_kernels):
    settings = Settings(
        model="builtin", backend="tensorrt", max_keypoints=512, layers=3, matcher_kernels=matcher_kernels
    )
    with closing(open_pipeline(settings).pipeline) as pipeline:
        yield pipeline


def extracted(pipeline, *images):
    slots = [pipeline.new_slot() for _ in images]
    for slot, image in zip(slots, images, strict=True):
        pipeline.extract(slot, image, -1)
    return slots


def same(first, second):
    return all(map(np.array_equal, first, second))


def test_the_host_and_the_device_get_the_same_result(pipeline):
    pending = pipeline.start_match(*extracted(pipeline, room(), room(200, 120, seconds=1)))
    found = pending.result()
    assert (found.matches >= 0).sum() > 10
    for on_device, on_host in ((pending.matches, found.matches), (pending.scores, found.scores)):
        assert np.array_equal(pipeline._device.read(on_device)[: len(on_host)], on_host)


@pytest.mark.parametrize(("image", "threshold"), [(room(), 2.0), (room(8, 8), -1)])
def test_a_slot_that_turns_out_empty_matches_nothing(pipeline, image, threshold):
    first, second = extracted(pipeline, room(), room())
    assert pipeline.match(first, second).layers
    pipeline.extract(second, image, threshold)
    forward = pipeline.start_match(first, second)
    count = len(forward.result().matches)
    assert count > 100
    assert (pipeline._device.read(forward.matches)[:count] == -1).all()
    assert not pipeline._device.read(forward.scores)[:count].any()
    backward = pipeline.match(second, first)
    assert len(backward.matches) == backward.layers == 0


def test_nothing_is_kept_of_a_slots_earlier_features(pipeline):
    first, second, fresh = extracted(pipeline, room(), room(seconds=0.1), room(seconds=0.5))
    before = pipeline.match(first, second)
    expected = pipeline.match(first, fresh)
    stored = *pipeline.keypoints(second), pipeline.descriptors(second)
    pipeline.extract(second, room(seconds=0.5), -1)
    assert same(pipeline.match(first, second), expected)
    pipeline.fill(second, room().shape[::-1], *stored)
    assert same(pipeline.match(first, second), before)


@pytest.mark.parametrize("matcher_kernels", [True])
def test_a_matching_is_one_launch_and_never_waits_for_the_stream(pipeline, monkeypatch):
    first, second = extracted(pipeline, room(), room(seconds=0.1))
    calls, call = [], cuda.call
    monkeypatch.setattr(cuda, "call", lambda name, *arguments: calls.append(name) or call(name, *arguments))
    monkeypatch.setattr(pipeline._device, "wait", None)
    pending = pipeline.start_match(second, first)
    assert len(pending.result().matches) == len(pipeline.keypoints(second)[0]) > 100
    assert calls.count("cuGraphLaunch") == 1
    assert "cuLaunchKernel" not in calls
    monkeypatch.undo()
