"""TensorRT-RTX's execution contexts are made once, since each leaves memory behind."""

import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from featmatch_ros import Matcher, Tracker
from featmatch_ros.runtime.trt.flavour import is_rtx
from featmatch_ros.runtime.trt.loaded import MAX_SHAPES, WORN_SHAPES, LoadedEngine
from featmatch_ros.runtime.trt.spares import MAX_ENGINES
from support.gpu import SMALL, works
from support.images import room

pytestmark = pytest.mark.gpu

WITH_A_SPARE = """
import os, sys
sys.path = {path}
from featmatch_ros import ContextLostError, Matcher
from support.gpu import SMALL, lose_context, works
with Matcher(**SMALL) as matcher:
    assert works(matcher)
"""
FORK = """
if not (child := os.fork()):
    sys.exit()
with Matcher(**SMALL) as matcher:
    print(os.waitpid(child, 0)[1] == 0 and works(matcher))
"""
LOSS = """
try:
    lose_context()
except ContextLostError:
    print(True)
"""


@pytest.fixture
def made(monkeypatch):
    """The engine of every execution context that is made from now on."""
    if not is_rtx():
        pytest.skip("classic TensorRT frees its execution contexts")
    engines, context = [], LoadedEngine.context

    def recorded(engine):
        if engine.only_context is None:
            engines.append(engine)
        return context(engine)

    monkeypatch.setattr(LoadedEngine, "context", recorded)
    return engines


def test_the_next_tracker_makes_no_context_and_gives_the_same_tracks(home, made, matcher_kernels):
    def tracks():
        with Tracker(**SMALL | {"layers": 2}, matcher_kernels=matcher_kernels) as tracker:
            frames = [(room(seconds=n / 20), n / 20, room(seconds=n / 20 + 0.1)) for n in range(3)]
            return [tracker.update(*frame).points.tolist() for frame in frames]

    first = tracks()
    assert len(first[-1]) > 50
    assert len(made) == (1 if matcher_kernels else 3)
    made.clear()
    assert tracks() == tracks() == first
    assert made == []


def test_many_sizes_take_one_context_whose_engine_is_too_large_to_keep(home, made):
    with Matcher(**SMALL) as matcher:
        for n in [*range(MAX_SHAPES + 2)] * 2:
            matcher.extract(room(320, 240)[:, 16 * n :])
        assert works(matcher)
    (engine,) = made
    assert engine.handle is None


def test_an_engine_that_has_met_too_many_sizes_is_loaded_anew(home, made):
    with Matcher(**SMALL) as matcher:
        before = matcher.extract(room(320, 240))
        for n in range(1, WORN_SHAPES + 1):
            matcher.extract(room(320, 240)[:, 8 * n :])
        assert len(made) == 2
        assert np.array_equal(matcher.extract(room(320, 240)).descriptors, before.descriptors)


def test_open_matchers_share_no_context_and_only_a_few_are_kept(home, made):
    with ExitStack() as stack:
        matchers = [stack.enter_context(Matcher(**SMALL)) for _ in range(MAX_ENGINES + 2)]
        assert all(map(works, matchers))
    assert len(set(made)) == MAX_ENGINES + 2
    assert sum(engine.only_context is not None for engine in made) == MAX_ENGINES


@pytest.mark.parametrize("then", [FORK, LOSS], ids=["fork", "loss"])
def test_a_process_with_spares_ends_cleanly(then):
    script = WITH_A_SPARE.format(path=sys.path) + then
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr
