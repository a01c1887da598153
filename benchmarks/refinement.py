"""How exact the matches of consecutive frames are, with and without `refine_matches`, beside KLT's."""

import time
from collections import defaultdict

import cv2
import numpy as np

from benchmarks.accuracy import Points, rotation_error
from benchmarks.klt import Klt
from benchmarks.truth import SEQUENCES, Sequence, data_parser
from featmatch_ros import Camera, Matcher
from featmatch_ros.demo import scene
from featmatch_ros.geometry.two_view import line_distance

METHODS = "keypoints", "refined", "KLT"


def _points(matcher: Matcher, camera: Camera, first: np.ndarray, second: np.ndarray) -> dict[str, Points]:
    result = matcher.match(first, second)
    klt = Klt(camera)
    corners = klt.update(first).points
    followed = klt.update(second).ids < len(corners)
    return {
        "keypoints": (result.points0, result.keypoints1[result.matches[:, 1]]),
        "refined": (result.points0, result.points1),
        "KLT": (corners[klt.ids[followed]], klt.points[followed]),
    }


def _scatter_px(camera: Camera, a: np.ndarray, b: np.ndarray) -> float:
    """The median distance from the epipolar lines that fit these points best."""
    a, b = camera.undistort(a), camera.undistort(b)
    essential, _ = cv2.findEssentialMat(a, b, np.eye(3), cv2.USAC_ACCURATE, 0.9999, 1 / camera.fx)
    return np.inf if essential is None else np.median(np.abs(line_distance(essential[:3], a, b))) * camera.fx


def _medians(figures: dict[str, list[float]]) -> str:
    return " / ".join(f"{np.median(figures[name]):.3f}" for name in METHODS)


def sequence_row(matcher: Matcher, sequence: Sequence) -> str:
    """The scatter and the rotation error, as medians over all pairs."""
    scatters, turns = defaultdict(list), defaultdict(list)
    for i in range(len(sequence) - 1):
        for name, pair in _points(matcher, sequence.camera, sequence.image(i), sequence.image(i + 1)).items():
            scatters[name].append(_scatter_px(sequence.camera, *pair))
            turns[name].append(rotation_error(sequence, i, i + 1, *pair))
    return f"{_medians(scatters)} | {_medians(turns)}"


def rendered_row(matcher: Matcher) -> str:
    """The distance from the exact positions."""
    camera = scene.stereo_rig(752, 480)[0]
    errors = defaultdict(list)
    for seconds in range(5):
        poses = scene.walk(seconds), scene.walk(seconds + 0.05)
        for name, (a, b) in _points(matcher, camera, *(scene.render(camera, p)[0] for p in poses)).items():
            errors[name].append(np.median(np.hypot(*(scene.transfer(a, camera, *poses) - b).T)))
    return f"{_medians(errors)} |"


def push_ms(matcher: Matcher, sequence: Sequence) -> dict[bool, float]:
    """The median time of `push`, by `refine_matches`. The two take turns."""
    images = [sequence.image(i) for i in range(30)]
    times = defaultdict(list)
    for refines in (False, True) * (10 if matcher.backend == "tensorrt" else 1):
        matcher.configure(refine_matches=refines)
        for image in images:
            started = time.perf_counter()
            matcher.push(image)
            times[refines].append(1000 * (time.perf_counter() - started))
    return {refines: float(np.median(each)) for refines, each in times.items()}


def main() -> None:
    """Print the table."""
    parser = data_parser(__doc__)
    parser.add_argument("--preset", default="quality")
    parser.add_argument("--sequences", nargs="+", default=["euroc_MH_01", *SEQUENCES])
    args = parser.parse_args()
    sequences = {name: Sequence(args.data / "sequences" / name) for name in args.sequences}
    with Matcher(model="builtin", preset=args.preset) as matcher:
        times = push_ms(matcher, sequences[args.sequences[0]])
        print(f"push: {times[True]:.3f} ms, and {times[False]:.3f} ms without refinement\n")
        print(f"| {' / '.join(METHODS)} | Distance, px | Rotation error, degrees |\n|---|---|---|")
        for name, sequence in sequences.items():
            print(f"| {name} | {sequence_row(matcher, sequence)} |", flush=True)
        print(f"| rendered | {rendered_row(matcher)} |")


if __name__ == "__main__":
    main()
