"""The speed benchmark's rows from images to tracks, with the built-in model and with KLT."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from benchmarks.klt import Klt
from benchmarks.matching_rows import IMAGES, euroc, fed
from benchmarks.truth import Sequence
from benchmarks.turns import Inputs, Row
from featmatch_ros import Camera, FrontEnd, Matcher
from featmatch_ros.cli.bench import back_and_forth

PERIOD = 0.05  # seconds between stamps

Pair = tuple[np.ndarray, np.ndarray | None]


def _row(name: str, step: Callable[[], object]) -> Row:
    return Row("tracks", name, step)


def _kitti(inputs: Inputs) -> tuple[Sequence, list[Pair]]:
    sequence = Sequence(inputs.data / "sequences/kitti_06")
    return sequence, [(sequence.image(n), sequence.image(n, "file_right")) for n in range(IMAGES)]


def _tracking(front_end: FrontEnd, pairs: list[Pair], max_tracks: int = 200) -> Callable[[], object]:
    stream = zip(back_and_forth(pairs), count(1.0, PERIOD))
    (tracker,) = front_end.trackers

    def step() -> object:
        if tracker.settings.max_tracks != max_tracks:  # another row has set it, and this frame is not counted
            tracker.configure(max_tracks=max_tracks)
        images, stamp = next(stream)
        return front_end.update(images[: len(front_end.rig.cameras)], stamp)

    return step


def _front_end(*cameras: Camera | None) -> FrontEnd:
    """For tracks alone, so that the networks run only where optical flow fails."""
    return FrontEnd(cameras, odometry=False, model="builtin", preset="auto")


def mono(inputs: Inputs) -> Iterator[Row]:
    """EuRoC, with one camera."""
    sequence, images = euroc(inputs)
    pairs: list[Pair] = [(image, None) for image in images]
    front_end = _front_end(sequence.camera)
    (base,) = front_end.trackers
    yield _row("EuRoC: 200 tracks", _tracking(front_end, pairs))
    yield _row("EuRoC: `Matcher.push`", fed(Matcher(share=base).push, images))
    if inputs.on_gpu:
        second = FrontEnd([sequence.camera], odometry=False, share=base)
        yield _row("EuRoC: 1000 tracks", _tracking(second, pairs, 1000))


def stereo(inputs: Inputs) -> Iterator[Row]:
    """KITTI, with two cameras."""
    sequence, pairs = _kitti(inputs)
    front_end = _front_end(sequence.camera, sequence.right_camera)
    matcher = Matcher(share=front_end.trackers[0])
    yield _row("KITTI stereo: 200 tracks", _tracking(front_end, pairs))
    yield _row("KITTI left: `Matcher.push`", fed(matcher.push, [left for left, _ in pairs]))


def klt(inputs: Inputs) -> Iterator[Row]:
    """The KLT whose tracks `benchmarks.tracks` judges, with OpenCV's threads on all cores."""
    sequence, images = euroc(inputs)
    yield _row("EuRoC: 200 tracks by KLT", fed(Klt(sequence.camera).update, images))
    sequence, pairs = _kitti(inputs)
    tracker = Klt(sequence.camera)
    stream = back_and_forth(pairs)

    def stereo_step() -> object:
        left, right = next(stream)
        assert right is not None
        return tracker.update(left).in_right(right)

    yield _row("KITTI stereo: 200 tracks by KLT", stereo_step)
