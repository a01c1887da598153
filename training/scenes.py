"""Training scenes: collages of photos, with drawn clutter that stands for made things."""

import functools
import multiprocessing
import string
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

SIDE = 640


@functools.cache
def _pictures(folder: Path, kind: str) -> list[np.ndarray]:
    return [np.asarray(cv2.imread(str(p), cv2.IMREAD_GRAYSCALE)) for p in sorted(folder.glob(f"{kind}*.jpg"))]


def _crop(random: Generator, folder: Path, side: int) -> np.ndarray:
    """A square from a random photo, at a random scale and angle."""
    photos = _pictures(folder, "photo")
    photo = photos[random.integers(len(photos))]
    scale = np.exp(random.uniform(np.log(0.5), np.log(1.7))) * min(1, 900 / min(photo.shape))
    photo = cv2.resize(
        photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )
    centre = random.uniform(0.25, 0.75, 2) * photo.shape[::-1]
    warp = cv2.getRotationMatrix2D(tuple(centre), random.choice([0, 0, 90, 180, random.uniform(0, 360)]), 1)
    warp[:, 2] += side / 2 - centre
    square = cv2.warpAffine(photo, warp, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return square[:, ::-1] if random.random() < 0.5 else square


def _photo(random: Generator, folder: Path, side: int) -> np.ndarray:
    """The more detailed of two crops, since much of a landscape is sky."""
    crops = (_crop(random, folder, side) for _ in range(2))
    return max(crops, key=lambda crop: np.abs(cv2.Laplacian(crop[::2, ::2], cv2.CV_16S)).clip(0, 30).mean())


def _shaded(random: Generator, side: int) -> np.ndarray:
    corners = (random.uniform(20, 235) + random.normal(0, 14, (3, 3))).clip(0, 255).astype(np.uint8)
    return cv2.resize(corners, (side, side), interpolation=cv2.INTER_CUBIC)


def _pattern(random: Generator, side: int) -> np.ndarray:
    """Windows, tiles, a chessboard or writing, seen from an angle."""
    flat, ink = _shaded(random, side), int(random.integers(256))
    kind, (across, down) = random.integers(3), random.integers(10, 48, 2)
    if kind == 0:
        size, font = random.uniform(0.4, 1.4), int(random.integers(5))
        for row in range(10, side, int(34 * size)):
            words = "".join(random.choice(list(string.ascii_letters + string.digits + " " * 14), 40))
            cv2.putText(flat, words, (0, row), font, size, (ink,), 1 + int(size > 0.9), cv2.LINE_AA)
    else:
        y, x = np.ogrid[:side, :side]
        fill = random.uniform(0.3, 0.92, 2)
        windows = (x % across < fill[0] * across) & (y % down < fill[1] * down)
        tones = ink + random.normal(0, random.uniform(0, 30), (side // 10 + 1,) * 2)[y // down, x // across]
        chosen = windows if kind == 1 else (x // across + y // across) % 2 == 0
        flat = np.where(chosen, tones.clip(0, 255) if kind == 1 else ink, flat).astype(np.uint8)
    square = np.array([[0, 0], [side, 0], [side, side], [0, side]], np.float32)
    slant = cv2.getPerspectiveTransform(
        square, (square + random.normal(0, side / 9, (4, 2))).astype(np.float32)
    )
    return cv2.warpPerspective(
        cv2.GaussianBlur(flat, (3, 3), 0.6), slant, (side, side), borderMode=cv2.BORDER_REFLECT
    )


def _outline(random: Generator, side: int) -> np.ndarray:
    """The alpha of a box or an irregular polygon."""
    if random.random() < 0.6:
        box = (side / 2, side / 2), tuple(random.uniform(0.15, 0.75, 2) * side), random.normal(0, 20)
        points = cv2.boxPoints(box) + random.normal(0, side / 30, (4, 2))
    else:
        angles = np.sort(random.uniform(0, 2 * np.pi, random.integers(3, 9)))
        points = (
            side / 2 * (1 + random.uniform(0.5, 1, (len(angles), 1)) * np.c_[np.cos(angles), np.sin(angles)])
        )
    return cv2.fillPoly(
        np.zeros((side, side), np.uint8), [(points * 16).astype(np.int32)], (255,), cv2.LINE_AA, 4
    )


def _paste(random: Generator, scene: np.ndarray, patch: np.ndarray, alpha: np.ndarray) -> None:
    top, left = (int(random.integers(-n // 3, SIDE - 2 * n // 3)) for n in patch.shape)
    window = scene[max(top, 0) : top + patch.shape[0], max(left, 0) : left + patch.shape[1]]
    part = np.s_[max(-top, 0) : SIDE - top, max(-left, 0) : SIDE - left]
    window += (patch[part] - window) * (alpha[part] / np.float32(255))


def scene(folder: Path, seed: int) -> np.ndarray:
    random, art = np.random.default_rng(seed), _pictures(folder, "art")
    indoors = random.random() < 0.35
    canvas = (_shaded(random, SIDE) if indoors else _photo(random, folder, SIDE)).astype(np.float32)
    sizes = random.integers(40, 420, random.integers(20, 60) if indoors else random.integers(0, 12))
    for side in sorted(sizes.tolist(), reverse=True):
        kind = random.choice(["photo", "pattern", "plain", "art"], p=[0.4, 0.12, 0.26, 0.22])
        if kind == "art":
            patch, alpha = np.hsplit(art[random.integers(len(art))], 2)
        else:
            alpha = _outline(random, side)
            patch = (
                _photo(random, folder, side)
                if kind == "photo"
                else (_pattern if kind == "pattern" else _shaded)(random, side)
            )
        _paste(random, canvas, patch * random.uniform(0.5, 1) + random.uniform(0, 40), alpha)
    for _ in range(random.integers(12) * indoors):
        ends = random.integers(0, SIDE, 2) + random.normal(0, 110, (2, 2))
        wire = cv2.line(
            np.zeros((SIDE, SIDE), np.uint8),
            *map(tuple, ends.astype(int)),
            (255,),
            int(random.integers(1, 5)),
            cv2.LINE_AA,
        )
        canvas += (random.uniform(0, 255) - canvas) * (wire / np.float32(255))
    return np.asarray(
        cv2.GaussianBlur(canvas, (5, 5), random.uniform(0.2, 0.7)).clip(0, 255).astype(np.uint8)
    )


def make_scenes(folder: Path, count: int) -> np.ndarray:
    """uint8 [count, SIDE, SIDE], made on every core."""
    with multiprocessing.get_context("spawn").Pool(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        return np.stack(pool.map(functools.partial(scene, folder), range(count), chunksize=16))
