"""The steps of `featmatch doctor --report`. Each runs in a process of its own, and prints what it finds.

python -m featmatch_ros.cli.report_steps STEP OPTIONS_AS_JSON
"""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict

import numpy as np

from featmatch_ros.cli.bench import time_frames
from featmatch_ros.demo import scene
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.gpu.pipeline import GpuPipeline
from featmatch_ros.runtime.gpu.step_checks import check_steps
from featmatch_ros.runtime.loader import choose_backend, open_pipeline, open_unchecked
from featmatch_ros.settings import Settings
from featmatch_ros.tracking.backend import Backend
from featmatch_ros.tracking.compared import ComparedBackend
from featmatch_ros.tracking.cpu.backend import CpuBackend
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Tracks

SIZE = 752, 480
FRAMES = 4
RATE = 20
MIN_GOOD_SHARE = 0.7
MIN_AGREEMENT = 0.8


class _ExaminedTracker(Tracker):
    @contextmanager
    def kernels_compared(self) -> Iterator[dict[str, list[float]]]:
        """Meanwhile, note how far each step of a launch on the GPU agrees with NumPy's."""
        backend = self._backend
        compared = ComparedBackend(backend, CpuBackend())
        if not isinstance(backend, CpuBackend):
            self._backend: Backend = compared
        yield compared.shares
        self._backend = backend


def _verdict(passed: bool, text: str) -> bool:
    print(f"{'ok' if passed else 'FAILED':8} {text}")
    return passed


def build(settings: Settings) -> bool:
    """Build what is missing, and match a pair of images with a known shift."""
    pipeline, model, _ = open_pipeline(settings, build=True)
    pipeline.close()
    return _verdict(True, f"{model} is built for backend {pipeline.backend}")


def engines(settings: Settings) -> bool:
    """Compare each engine and kernel with the host. It runs even if the self-check has failed."""
    if choose_backend(settings)[0] == "cpu" or settings.extractor_onnx or settings.matcher_onnx:
        print("skipped  on the CPU and for ONNX files, the self-check covers the networks")
        return True
    model = Model(settings)
    settings = settings.with_preset(on_gpu=True)
    with closing(open_unchecked(model, settings)) as pipeline:
        assert isinstance(pipeline, GpuPipeline)
        verdicts = [
            _verdict(check.passed, f"{check.step}: error {check.error:.2g}, limit {check.limit}")
            for check in check_steps(pipeline, model, settings)
        ]
    return all(verdicts)


def tracking(settings: Settings) -> bool:
    """Track a rendered room, compare with its true motion and depth, and time a frame."""
    left, right = scene.stereo_rig(*SIZE)
    poses = [scene.walk(n / RATE) for n in range(FRAMES)]
    images, depths = zip(*(scene.render(left, pose) for pose in poses), strict=True)
    last_right = scene.render(right, poses[-1])[0]

    def track(tracker: Tracker) -> tuple[Tracks, Tracks]:
        tracker.reset()
        results = [tracker.update(image) for image in images[:-1]]
        return results[0], tracker.update(images[-1], right=last_right)

    with _ExaminedTracker(left, right, **asdict(settings.updated({"mask": ""}))) as tracker:
        with tracker.kernels_compared() as shares:
            track(tracker)
        first, last = track(tracker)
        frames = 10 if tracker.backend == "cpu" else 500
        times = time_frames(tracker.update, images[::-1], frames)

    _, before, after = np.intersect1d(first.ids, last.ids, return_indices=True)
    true_points = scene.transfer(first.points[before], left, poses[0], poses[-1])
    followed = int(np.sum(np.linalg.norm(last.points[after] - true_points, axis=1) < 1))
    x, y = last.points.round().astype(int).T
    measured = int(np.sum(np.abs(last.depths / depths[-1][y, x] - 1) < 0.1))
    enough = max(1, MIN_GOOD_SHARE * len(first))
    verdicts = [
        _verdict(followed >= enough, f"{followed} of {len(first)} tracks follow the room to 1 px"),
        _verdict(measured >= enough, f"{measured} of {len(last)} stereo depths are right to 10%"),
    ]
    for step, each_call in shares.items():
        share = min(each_call)
        verdicts.append(
            _verdict(share >= MIN_AGREEMENT, f"the kernels of {step} agree {share:.1%} with NumPy")
        )
    print(
        f"timed    a tracked frame of {SIZE[0]}x{SIZE[1]} on {tracker.backend}, {frames} times: "
        + "p50 {p50_ms:.2f} ms, p99 {p99_ms:.2f} ms, maximum {max_ms:.2f} ms".format(**times)
    )
    return all(verdicts)


STEPS: dict[str, Callable[[Settings], bool]] = {step.__name__: step for step in (build, engines, tracking)}

if __name__ == "__main__":
    logging.basicConfig(format="log      %(message)s")
    logging.getLogger("featmatch_ros").setLevel(logging.DEBUG)  # which has TensorRT's own warnings
    sys.exit(not STEPS[sys.argv[1]](Settings().updated(json.loads(sys.argv[2]))))
