"""The map on rendered drives: laps, a second run in their map, twin aisles, and other data sets' images."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.tables import print_table
from benchmarks.truth import Sequence, data_parser
from featmatch_ros import Camera, FrontEnd, Odometry, Result, Tracker
from featmatch_ros.demo import hall, scene
from featmatch_ros.geometry.se3 import angle_of, difference, distance_of, inverse
from featmatch_ros.sensors.clock import SECOND

RATE, SPEED = 10.0, 1.5
NOISE = 2.0  # grey levels
CAMERAS = scene.stereo_rig(480, 300)
MAX_PLACES = 2000
STRANGERS_PER_SEQUENCE = 10


class Drive(NamedTuple):
    """A run's frames. The truth [N, 4, 4] is in the frame of the route's start."""

    truth: np.ndarray
    results: list[Result]
    sizes: list[int]  # of the map

    def errors(self, in_map: bool) -> np.ndarray:
        """Each frame's as it was given then, in metres and degrees [N, 2]; NaN without a pose."""
        poses = [result.map_pose if in_map else result.pose for result in self.results]
        return np.array(
            [
                _error(pose.transform if pose else None, true)
                for pose, true in zip(poses, self.truth, strict=True)
            ]
        )

    def honesty(self) -> float:
        """The share of the poses in the map whose errors are within their covariance's 95%."""
        pairs = zip(self.results, self.truth, strict=True)
        errors = [
            (difference(pose.transform, true), pose) for result, true in pairs if (pose := result.map_pose)
        ]
        return float(
            np.mean([error @ np.linalg.solve(pose.covariance, error) < 12.6 for error, pose in errors])
        )


def _error(pose: np.ndarray | None, true: np.ndarray) -> tuple[float, float]:
    if pose is None:
        return np.nan, np.nan
    return distance_of(inverse(true) @ pose), float(np.degrees(angle_of(inverse(true) @ pose)))


def drive(front_end: FrontEnd, world: tuple[hall.Hall, hall.Route], start: float, metres: float) -> Drive:
    """Along the route, from `start` metres on."""
    room, route = world
    random = np.random.default_rng(round(start))
    noises = random.normal(0, NOISE, (7, CAMERAS[0].height, CAMERAS[0].width)).astype(np.float32)
    ways = start + np.linspace(0, metres, round(metres / SPEED * RATE) + 1)
    results, sizes = [], []
    assert front_end.mapper is not None
    for frame, way in enumerate(ways):
        clean = [room.render(camera, route.pose(way))[0] for camera in CAMERAS]
        shifted = (np.roll(noises[random.integers(7)], random.integers(10**5)) for _ in clean)
        images = [
            (image + noise).clip(0, 255).astype(np.uint8) for image, noise in zip(clean, shifted, strict=True)
        ]
        result = front_end.update(images, frame / RATE)
        results.append(Result((), (), result.pose, result.status, result.map_pose))
        sizes.append(len(front_end.mapper))
    return Drive(np.array([inverse(route.pose(0)) @ route.pose(way) for way in ways]), results, sizes)


def _path(front_end: FrontEnd) -> dict[int, np.ndarray]:
    """The corrected poses, by frame."""
    assert front_end.mapper is not None
    front_end.mapper.settle()
    stamps_ns, transforms = front_end.mapper.trajectory()
    return dict(zip(np.rint(stamps_ns / SECOND * RATE).astype(int).tolist(), transforms, strict=True))


def _pair(error: np.ndarray | tuple[float, float]) -> str:
    return f"{100 * error[0]:.1f} cm, {error[1]:.2f}°"


def laps(networks: Tracker, metres: float, seed: int, file: Path) -> Iterator[list[str]]:
    """Whole laps from the dock, and then half a lap from elsewhere in the saved map."""
    world = hall.ring(seed=seed)
    lap = world[1].length
    count = max(round(metres / lap), 1)
    with FrontEnd(CAMERAS, max_places=MAX_PLACES, share=networks) as front_end:
        first = drive(front_end, world, 0, count * lap)
        path = _path(front_end)
        assert front_end.mapper is not None
        front_end.mapper.save(file)
    per_lap = (len(first.sizes) - 1) // count
    yield [
        f"After {count} laps, {count * lap:.0f} m: the odometry at the dock",
        _pair(first.errors(False)[-1]),
    ]
    yield ["the map at the dock", _pair(first.errors(True)[-1])]
    yield ["the map at the dock after one lap", _pair(first.errors(True)[per_lap])]
    corrected = [_error(pose, first.truth[frame]) for frame, pose in path.items()]
    yield ["the corrected path, at worst", _pair(np.max(corrected, 0))]
    yield ["poses in the map within their covariance's 95%", f"{first.honesty():.0%}"]
    yield ["places after each lap", ", ".join(map(str, first.sizes[per_lap::per_lap]))]

    offset = round(0.4 * per_lap)
    spacing = count * lap / (len(first.sizes) - 1)
    with FrontEnd(CAMERAS, max_places=MAX_PLACES, share=networks) as front_end:
        assert front_end.mapper is not None
        front_end.mapper.load(file)
        second = drive(front_end, world, (offset + 0.5) * spacing, lap / 2)
    # The first run's pose at the nearest frame, carried on by the true motion.
    nearest = [min(offset + frame, max(path)) for frame in range(len(second.truth))]
    expected = [
        path[near] @ inverse(first.truth[near]) @ true
        for near, true in zip(nearest, second.truth, strict=True)
    ]
    errors = second._replace(truth=np.array(expected)).errors(True)
    yield ["A second run from elsewhere: located at frame", str(np.isnan(errors[:, 0]).argmin())]
    yield ["from the first's frame: median", _pair(np.nanmedian(errors, 0))]
    yield ["at worst", _pair(np.nanmax(errors, 0))]


def aisles(networks: Tracker, seed: int, file: Path) -> Iterator[list[str]]:
    """Up one aisle, round, and up its twin. A fold would be an error of 3.6 m."""
    world = hall.twin_aisles(seed=seed)
    with FrontEnd(CAMERAS, max_places=MAX_PLACES, share=networks) as front_end:
        first = drive(front_end, world, 0, world[1].length)
        corrected = [_error(pose, first.truth[frame]) for frame, pose in _path(front_end).items()]
        assert front_end.mapper is not None
        front_end.mapper.save(file)
        counts = front_end.mapper.counts
        front_end.odometry = Odometry()
        front_end.reset()
        errors = drive(front_end, world, 0.52 * world[1].length, 15).errors(True)
    yield ["Twin aisles 3.6 m apart: the pose in the map, at worst", _pair(np.nanmax(first.errors(True), 0))]
    yield ["the corrected path, at worst", _pair(np.max(corrected, 0))]
    yield ["look-alikes refused", str(counts["refused"])]
    located = np.flatnonzero(np.isfinite(errors[:, 0]))
    found = (
        f"after {located[0] * SPEED / RATE:.1f} m; at worst {_pair(errors[located].max(0))}"
        if len(located)
        else "never"
    )
    yield ["a start inside the second aisle is located", found]


def strangers(networks: Tracker, data: Path, file: Path) -> Iterator[list[str]]:
    """Each real sequence is mapped in turn, and the images of every other one are shown to that map."""
    images: dict[str, list[np.ndarray]] = {}
    for folder in sorted(data.glob("sequences/*")):
        sequence = Sequence(folder)
        indices = np.unique(np.linspace(0, len(sequence) - 1, STRANGERS_PER_SEQUENCE).astype(int))
        images[folder.name] = [sequence.image(index) for index in indices]
    shown = located = own_located = 0
    for name, own in images.items():
        file.unlink(missing_ok=True)
        _show(networks, own, file, is_mapping=True)
        own_located += _show(networks, own[:1], file)
        others = [
            each for other in images if other.split("_")[0] != name.split("_")[0] for each in images[other]
        ]
        shown, located = shown + len(others[::3]), located + _show(networks, others[::3], file)
    yield ["Images of other data sets that are located", f"{located} of {shown}"]
    yield ["and of the map's own", f"{own_located} of {len(images)}"]


def _show(networks: Tracker, images: list[np.ndarray], file: Path, is_mapping: bool = False) -> int:
    """Counts the images that are located, each held still before a guessed lens, as if it hung on a wall."""
    located = 0
    with FrontEnd(max_places=MAX_PLACES, share=networks) as front_end:
        assert front_end.mapper is not None
        if not is_mapping:
            front_end.mapper.load(file)
            front_end.mapper.extend = False
        for number, image in enumerate(images):
            height, width = image.shape
            front_end.trackers[0].calibrate(Camera(width, height, width, width, width / 2, height / 2))
            front_end.reset()
            front_end.odometry = front_end.odometry if is_mapping else Odometry()
            wall = np.full(image.shape, 3.0, np.float32)
            for frame, shown in enumerate((image, np.roll(image, 1, 1))):
                result = front_end.update([shown], number + frame / RATE, depths=[wall])
            located += result.map_pose is not None
        if is_mapping:
            front_end.mapper.save(file)
    return located


def main() -> None:
    """Print the table."""
    parser = data_parser(__doc__)
    parser.add_argument(
        "--parts", nargs="+", default=["laps", "aisles"], choices=["laps", "aisles", "strangers"]
    )
    parser.add_argument("--metres", type=float, default=300, help="of the laps")
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Tracker(model="builtin", preset=args.preset) as networks:
        parts = {
            "laps": laps(networks, args.metres, args.seed, Path(folder, "laps.npz")),
            "aisles": aisles(networks, args.seed, Path(folder, "aisles.npz")),
            "strangers": strangers(networks, args.data, Path(folder, "strangers.npz")),
        }
        print_table(["", "Result"], (row for part in args.parts for row in parts[part]))


if __name__ == "__main__":
    main()
