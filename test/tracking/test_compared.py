from dataclasses import replace
from pathlib import Path

import pytest

from featmatch_ros import Tracker, tracking
from featmatch_ros.tracking.compared import ComparedBackend
from featmatch_ros.tracking.cpu.backend import CpuBackend
from support.rigs import RIGS, image, shot


class Mistuned(CpuBackend):
    def start(self, stream, *launch):
        sound = stream.config
        stream.config = replace(sound, seeding=replace(sound.seeding, neighbour_cost=0.0, spacing=5.0))
        super().start(stream, *launch)
        assert self.finish().completed.tracks.size
        stream.config = sound


def test_only_the_step_that_differs_from_the_oracle_is_blamed(base):
    with Tracker(*RIGS["rectified"], share=base) as tracker:
        tracker._backend = compared = ComparedBackend(Mistuned(), CpuBackend())
        for n in range(2):
            tracker.update(image(n), right=shot(n, side=1)[0])
    assert min(compared.shares.pop("seed")) < 0.7
    assert compared.shares == {"locate": [1], "reject": [1], "stereo": [1, 1, 1]}


@pytest.mark.parametrize(("own", "other"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_neither_backend_imports_the_other(own, other):
    texts = [path.read_text() for path in Path(tracking.__file__).parent.glob(f"{own}/*.py")]
    assert len(texts) > 5
    assert not any(f"tracking.{other}" in text for text in texts)
