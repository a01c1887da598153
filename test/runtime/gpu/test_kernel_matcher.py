"""LightGlue's layers as our kernels, against the FP32 graphs on ONNX Runtime. No engine is built."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Settings
from featmatch_ros.models.lightglue import network
from featmatch_ros.models.lightglue.weights import Linear
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import load_kernels
from featmatch_ros.runtime.gpu.kernel_matcher import MIN_CAPABILITY, KernelMatcher
from featmatch_ros.runtime.gpu.kernels.program import kernel_program
from featmatch_ros.runtime.gpu.kernels.structs import features_struct
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.gpu.step_checks import relative_error
from featmatch_ros.runtime.host.session import CpuSession
from featmatch_ros.runtime.pipeline import Fit

pytestmark = pytest.mark.gpu

SIZES = (640, 480), (300, 700)


@pytest.fixture(scope="module")
def model():
    return Model(Settings(model="builtin"))


@pytest.fixture
def device():
    with closing(Device(0)) as device:
        if device.capability < MIN_CAPABILITY:
            pytest.skip("this GPU is too old for the matcher's kernels")
        yield device


class Rig:
    """A matcher, and slots of random features for it."""

    def __init__(self, device, model, weights, **options):
        self.device, self.weights = device, weights
        settings = Settings(**options)
        program = kernel_program(model.extractor, settings.max_keypoints)
        self.matcher = KernelMatcher(device, load_kernels(device, program), weights, settings)
        (self.capacity,) = self.matcher.bucket_sizes
        self.layout = features_struct(self.capacity, weights.descriptor_size)

    def pair(self, counts, seed=0):
        """Two slots that share their first points, and the same as the first stage's inputs."""
        random = np.random.default_rng(seed)
        descriptors = random.normal(size=(self.capacity, self.weights.descriptor_size))
        descriptors = descriptors + random.normal(0, 0.3, (2, *descriptors.shape))
        inputs = {
            "descriptors": np.float16(descriptors / np.linalg.norm(descriptors, axis=2, keepdims=True)),
            "keypoints": random.uniform(0, 300, (self.capacity, 2))
            + random.normal(0, 2, (2, self.capacity, 2)),
            "valid": np.array([np.arange(self.capacity) < count for count in counts]),
            "sizes": np.array(SIZES),
        }
        slots = []
        for side, count in enumerate(counts):
            slot = GpuSlot(self.device, self.layout, keeps_image=False)
            self.device.arena.enter_context(slot.arena)
            rows = inputs["keypoints"][side, :count], np.ones(count), inputs["descriptors"][side, :count]
            slot.fill(Fit.within(*SIZES[side], 1000, 1), *rows)
            slots.append(slot)
        return tuple(slots), inputs

    def match(self, pair):
        self.matcher.start(pair, in_flight=[])
        return self.matcher.result(pair)

    def error(self, counts, depth):
        """The larger of the two heads' relative errors."""
        pair, inputs = self.pair(counts)
        self.matcher.start_at(pair, self.capacity, depth)
        found = self.matcher.read_tensors(self.capacity)
        expected = CpuSession(network.stage(self.weights, range(depth), last=True, half=False))(inputs)
        valid = inputs["valid"]
        errors = [relative_error(found[name][valid], expected[name][valid]) for name in expected]
        print(counts, depth, errors)
        return np.max(errors)


def same(first, second):
    return all(map(np.array_equal, first, second))


@pytest.mark.parametrize("multiprocessors", [1, 16, 1000])
def test_every_tiling_gives_the_graphs_heads(device, model, multiprocessors):
    device.multiprocessors = multiprocessors
    rig = Rig(device, model, model.matcher, max_keypoints=192, layers=2)
    for counts, depth in (((192, 131), 2), ((1, 33), 2), ((64, 65), 1)):
        assert rig.error(counts, depth) < 0.005


def test_4096_keypoints_through_every_layer(device, model):
    rig = Rig(device, model, model.matcher, max_keypoints=4096)
    assert rig.error((4096, 3001), len(model.matcher.layers)) < 0.02


def with_attention(weights, **changes):
    """The first layer alone, with each of its two units changed by a function."""
    layer = weights.layers[0]
    changed = {name: change(getattr(layer, name)) for name, change in changes.items()}
    return replace(weights, layers=[replace(layer, **changed)])


def test_logits_far_beyond_the_range_of_fp16(device, model):
    def sharpen(block):
        return replace(block, query=network.scaled(block.query, 6), key=network.scaled(block.key, 6))

    weights = with_attention(model.matcher, self_attention=sharpen, cross_attention=sharpen)
    assert Rig(device, model, weights, max_keypoints=320).error((320, 290), 1) < 0.05


def test_a_cross_attention_whose_keys_are_not_its_queries(device, model):
    def reverse_keys(block):
        return replace(block, key=network.scaled(block.key, 1, slice(None, None, -1)))

    weights = with_attention(model.matcher, cross_attention=reverse_keys)
    assert Rig(device, model, weights, max_keypoints=64).error((64, 50), 1) < 0.005


@pytest.mark.parametrize("has_input_layer", [True, False])
def test_descriptors_of_256_numbers(device, model, has_input_layer):
    layer = Linear(*np.split(np.random.default_rng(0).normal(0, 0.3, (257, 256)), [256]))
    weights = replace(model.matcher, input=Linear(layer.weight, layer.bias[0]) if has_input_layer else None)
    assert Rig(device, model, weights, max_keypoints=64, layers=1).error((64, 50), 1) < 0.005


def exit_on_host(weights, inputs, depth):
    tensors = dict(inputs)
    for layer in range(depth - 1):
        tensors |= CpuSession(network.stage(weights, range(layer, layer + 1), last=False, half=False))(
            tensors
        )
        tensors["state"] = tensors["next_state"]
        if network.may_stop(tensors["unconfident"][0], inputs["valid"].sum()):
            return layer + 1
    return depth


def test_it_exits_where_the_host_does(device, model):
    rig = Rig(device, model, model.matcher, max_keypoints=128)
    pairs, inputs = zip(rig.pair((128, 128)), rig.pair((20, 100), seed=1), strict=True)
    exits = [exit_on_host(model.matcher, each, rig.matcher.depth) for each in inputs]
    assert len(set(exits)) == 2
    found = [rig.match(pair) for pair in pairs]
    assert [each.layers for each in found] == exits
    assert all((each.matches >= 0).any() for each in found)


def test_a_result_does_not_depend_on_earlier_ones(device, model):
    rig = Rig(device, model, model.matcher, max_keypoints=128, layers=2)
    pair, _ = rig.pair((70, 45))
    before = rig.match(pair)
    poisoned, _ = rig.pair((128, 128))
    for slot in poisoned:
        slot.fill(
            slot.fit, np.zeros((128, 2)), np.ones(128), np.full((128, model.matcher.descriptor_size), np.nan)
        )
    rig.match(poisoned)
    assert same(before, rig.match(pair))  # from the first self attention that was kept
    for slot in pair:
        rig.matcher.forget(slot)
    assert same(before, rig.match(pair))


def test_more_slots_than_are_kept_and_one_that_first_met_an_empty_one(device, model):
    rig = Rig(device, model, model.matcher, max_keypoints=64, layers=1)
    (empty, late), _ = rig.pair((0, 30))
    pairs = [rig.pair((20 + seed, 30), seed)[0] for seed in range(3)]
    expected = [rig.match(pair) for pair in pairs]
    assert all(same(rig.match(pairs[n]), expected[n]) for n in (0, 1, 2, 1, 0))

    assert [rig.match(pair).layers for pair in ((empty, late), (late, empty))] == [0, 0]
    assert (device.read(rig.matcher.assignment.matches) == -1).all()
    assert not device.read(rig.matcher.assignment.scores).any()
    assert same(expected[0], rig.match((pairs[0][0], late)))
