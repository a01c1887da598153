"""One set of networks on several threads, and across a fork."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from featmatch_ros import Matcher, Tracker
from support.images import pairs_of, room, shifted

SMALL = {"model": "builtin", "preset": "fast"}
FORKING = """
import os, signal, sys, threading
from featmatch_ros import InputError, Matcher
from featmatch_ros.runtime.self_check import shifted_pair
images = [image[:96, :128] for image in shifted_pair()]
matcher = Matcher(**{options})
count = len(matcher.match(*images))
def in_child(action):
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            print(action(), flush=True)
        except InputError as error:
            print("refused" if "spawn" in str(error) else error, flush=True)
        sys.exit()
    print(os.waitpid(child, 0)[1], flush=True)
def matches():
    return len(matcher.match(*images)) == count > 0
in_child(matches)
in_child(matcher.close)
holder = threading.Thread(target=matcher._networks._turns.lock.acquire)
print(matches(), flush=True)
holder.start()
holder.join()
in_child(matches)
"""


def test_threads_take_turns_on_a_matcher_and_on_what_shares_with_it(backend):
    pairs = [shifted(160, 120, 3 * n, 2) for n in (1, 2, 3)]
    with Matcher(**SMALL, backend=backend) as matcher:

        def work(n):
            if n < 3:
                return [pairs_of(matcher.match(*pairs[n])) for _ in range(4)]
            with Tracker(share=matcher) as tracker:
                return [tracker.update(room(160, 120, i / 20), i / 20).points for i in range(4)]

        alone = [np.vstack(work(n)) for n in range(4)]
        with ThreadPoolExecutor(4) as pool:
            together = [np.vstack(results) for results in pool.map(work, range(4))]
    assert min(map(len, alone)) > 50
    assert all(map(np.array_equal, alone, together))


@pytest.mark.parametrize("model", ["builtin", "superpoint"])
def test_a_forked_child_exits_and_matches_or_is_told_why_not(backend, model, request):
    if (backend, model) == ("tensorrt", "superpoint"):
        pytest.skip("only on the CPU does a wide network have threads of its own")
    own = {} if model == "builtin" else request.getfixturevalue("models")[model]
    options = SMALL | {name: str(value) for name, value in own.items()} | {"backend": backend}
    done = subprocess.run(
        [sys.executable, "-c", FORKING.format(options=options)], capture_output=True, text=True, timeout=240
    )
    matches = "True" if backend == "cpu" else "refused"
    assert done.stdout.split() == [matches, "0", "None", "0", "True", "refused", "0"], done.stderr
