"""The speed benchmark's rows from a rig's images to its pose: `FrontEnd` with its defaults, and cuVSLAM."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from tempfile import NamedTemporaryFile
from typing import NamedTuple, Protocol

import numpy as np

from benchmarks.cuvslam import peer
from benchmarks.cuvslam.inputs import peer_frames, peer_rig, transform_of
from benchmarks.truth import Sequence
from benchmarks.turns import Contender, Inputs, Row, engine_cache
from featmatch_ros import Camera, Frame, FrontEnd, Odometry, Rig
from featmatch_ros.evaluation.accuracy import PosePairs
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.runtime.driver import cuda

OURS, PEER = "ours", "cuVSLAM"
RUN_UP = 10  # frames at the start of a lap that are not timed: both allocate and capture graphs on them
STARTS = 2  # of a fresh process; the quickest counts


class Case(NamedTuple):
    """A stereo recording, and the conditions in which it is played."""

    key: str
    title: str
    sequence: str
    imu: bool = False
    pairs: int = 1  # copies of the stereo pair
    rate: float = 0  # Hz; 0 is as fast as they can
    shares_gpu: bool = False

    def row_name(self, contender: str) -> str:
        """How the results know it."""
        return f"{self.title}: {contender}"


HEADLINE = [
    Case("kitti", "kitti_06", "kitti_06"),
    Case("kitti-raw", "kitti_raw_39", "kitti_raw_39"),
    Case("euroc", "euroc_MH_01", "euroc_MH_01"),
    Case("euroc-imu", "euroc_MH_01 with its IMU", "euroc_MH_01", imu=True),
]
FOUR_PAIRS = Case("four-pairs", "euroc_MH_01 as four stereo pairs", "euroc_MH_01", pairs=4)
CASES = [
    *HEADLINE,
    FOUR_PAIRS,
    Case("paced", "kitti_06 at 30 Hz", "kitti_06", rate=30),
    Case("shared", "kitti_06 on a GPU that another process fills", "kitti_06", shares_gpu=True),
]


class Runner(Protocol):
    """A contender on one recording."""

    def restart(self) -> None:
        """Forget all frames."""

    def stage(self, index: int) -> None:
        """Choose the next frame."""

    def step(self) -> object:
        """Its pose, or None."""


def _recording(case: Case, inputs: Inputs) -> tuple[tuple[Camera, Camera], list[Frame]]:
    recording = open_recording(inputs.data / "sequences" / case.sequence, find_range=True, imu=case.imu)
    left, right = recording.cameras
    return (left, right), list(recording.frames())


class _Ours:
    def __init__(self, case: Case, inputs: Inputs) -> None:
        cameras, frames = _recording(case, inputs)
        self.frames = [frame._replace(images=list(frame.images) * case.pairs) for frame in frames]
        self._frame = self.frames[0]
        self._front_end = FrontEnd(Rig.of_heads([cameras] * case.pairs), model="builtin", preset="auto")

    def restart(self) -> None:
        self._front_end.reset()
        self._front_end.odometry = Odometry()

    def stage(self, index: int) -> None:
        self._frame = self.frames[index]

    def step(self) -> np.ndarray | None:
        pose = self._front_end.update(self._frame).pose
        return pose.transform if pose else None


class _Peer:
    """Each pair has an odometry and a thread of its own. In one rig, copies would all be matched together."""

    def __init__(self, case: Case, inputs: Inputs) -> None:
        cameras, frames = _recording(case, inputs)
        self.rig, self.frames = peer_rig(*cameras, frames), peer_frames(frames)
        self._pairs = case.pairs
        self._threads = ThreadPoolExecutor(case.pairs)
        self._runs: list[peer.Cuvslam] = []
        self._context = int(cuda.call("cuCtxGetCurrent"))
        if inputs.sms:
            peer.keep_context(self._context)

    def restart(self) -> None:
        if int(cuda.call("cuCtxGetCurrent")) != self._context:
            raise RuntimeError("cuVSLAM has left its share of the GPU")
        for run in self._runs:
            run.close()
        self._runs = [peer.Cuvslam(self.rig) for _ in range(self._pairs)]

    def stage(self, index: int) -> None:
        for run in self._runs:
            run.stage(self.frames[index])

    def step(self) -> np.ndarray | None:
        first, *others = self._runs
        pending = [self._threads.submit(run.track) for run in others]
        pose = first.track()
        for future in pending:
            future.result()
        return pose

    def trajectory(self) -> list[np.ndarray | None]:
        """With its bundle adjustment in step, where it is most accurate."""
        poses = []
        with closing(peer.Cuvslam(self.rig, repeatable=True)) as run:
            for frame in self.frames:
                run.stage(frame)
                poses.append(run.track())
        return [None if pose is None else transform_of(pose) for pose in poses]


def _laps(runner: Runner, length: int) -> Iterator[None]:
    """Each `next` stages a frame. The recording is played again and again from its start."""
    while True:
        runner.restart()
        for index in range(length):
            runner.stage(index)
            if index < RUN_UP:
                runner.step()
            else:
                yield


def _ate(case: Case, inputs: Inputs, poses: list[np.ndarray | None]) -> float:
    sequence = Sequence(inputs.data / "sequences" / case.sequence)
    found = {index: pose for index, pose in enumerate(poses) if pose is not None}
    return PosePairs.of(list(found.values()), [sequence.motion(index, 0) for index in found]).ate()


def _row(case: Case, contender: str, runner: Runner, length: int, ate: float | None) -> Row:
    stage = _laps(runner, length).__next__
    return Row("poses", case.row_name(contender), runner.step, stage=stage, rate=case.rate, ate=ate)


def _our_rows(case: Case, inputs: Inputs) -> Iterator[Row]:
    runner = _Ours(case, inputs)
    poses = []
    for index in range(len(runner.frames)):
        runner.stage(index)
        poses.append(runner.step())
    yield _row(case, OURS, runner, len(poses), _ate(case, inputs, poses) if case in HEADLINE else None)


def _peer_rows(case: Case, inputs: Inputs) -> Iterator[Row]:
    runner = _Peer(case, inputs)
    ate = _ate(case, inputs, runner.trajectory()) if case in HEADLINE and not inputs.sms else None
    yield _row(case, PEER, runner, len(runner.frames), ate)


def contenders() -> Iterator[Contender]:
    """Ours and the peer for each case, side by side."""
    preload = peer.folder() / peer.SAME_CONTEXT
    for case in CASES:
        shared = Contender(case.key, partial(_our_rows, case), cache="poses", shares_gpu=case.shares_gpu)
        yield shared._replace(needs_gpu=case != HEADLINE[0])
        yield shared._replace(rows=partial(_peer_rows, case), preload_on_share=preload)


def start_rows(inputs: Inputs) -> Iterator[list[str]]:
    """For each contender: seconds from a new process to its first pose, and its host MiB after a lap."""
    (left, right), frames = _recording(HEADLINE[0], inputs)
    feeds: dict[str, list[object]] = {OURS: [Rig.of([left, right]), *frames]}
    if inputs.on_gpu:
        feeds[PEER] = [peer_rig(left, right, frames), *peer_frames(frames)]
    environment = os.environ | {"FEATMATCH_HOME": str(engine_cache(inputs, "poses"))}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # a warm start has bytecode, as pip leaves it
    for contender, feed in feeds.items():
        with NamedTemporaryFile() as file:
            file.writelines(map(pickle.dumps, feed))
            file.flush()
            command = [sys.executable, "-m", "benchmarks.first_pose", contender, file.name]
            runs = []
            for _ in range(STARTS):
                started = time.time()
                first_pose, mib = map(float, subprocess.check_output(command, env=environment).split()[-2:])
                runs.append((first_pose - started, mib))
        yield [contender, f"{min(runs)[0]:.2f}", f"{min(runs)[1]:.0f}"]
