"""An extractor's dense graph on the CPU, with its 3x3 convolutions done by Winograd's method.

That pays only while the tiles stay in the cache, so each thread takes a few at a time.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featmatch_ros.models.extractors.base import Trunk
from featmatch_ros.models.graph.winograd import STEP, TILE, tile_graph
from featmatch_ros.runtime.host.session import CpuSession, thread_count

TILES_AT_ONCE = {False: 44, True: 128}  # a wide layer has more weights to read for each


class _Map:
    """Features [height, width, channels] inside zeros, with room for whole tiles."""

    def __init__(self, height: int, width: int, channels: int) -> None:
        self.height, self.width = height, width
        self.grid = math.ceil(height / STEP), math.ceil(width / STEP)
        self.padded = np.zeros((*(STEP * n + TILE for n in self.grid), channels), np.float32)
        self.inside = self.padded[1 : 1 + height, 1 : 1 + width]
        self.tiles = sliding_window_view(self.padded, (TILE, TILE), (0, 1))[::STEP, ::STEP]

    def blocks(self) -> list[tuple[slice, ...]]:
        """Rows and columns of tiles, in parts that two threads can share evenly."""
        (rows, columns), wanted = self.grid, TILES_AT_ONCE[self.padded.shape[2] > 64]
        across = math.ceil(columns / wanted)
        down = min(rows, 2 * math.ceil(rows * columns / (2 * across * wanted)))
        edges = (np.linspace(0, n, parts + 1, dtype=int) for n, parts in ((rows, down), (columns, across)))
        return list(product(*(list(map(slice, at, at[1:])) for at in edges)))


def _convolve(session: CpuSession, source: _Map, target: _Map, block: tuple[slice, ...]) -> None:
    tiles = source.tiles[block].transpose(3, 4, 0, 1, 2)
    rows, columns = tiles.shape[2:4]
    results = session({"tiles": tiles.reshape(TILE, TILE, rows * columns, -1)})["results"]
    side = len(results)
    area = target.padded[tuple(slice(1 + side * part.start, 1 + side * part.stop) for part in block)]
    by_tile = area.reshape(rows, side, columns, side, -1).transpose(1, 3, 0, 2, 4)
    by_tile[:] = results.reshape(by_tile.shape)


class TrunkSession:
    def __init__(self, trunk: Trunk) -> None:
        first, *self._layers = trunk.layers
        self._sessions = [
            CpuSession(tile_graph(layer, None if index else first), threads=1)
            for index, layer in enumerate(self._layers)
        ]
        self._heads = CpuSession(trunk.heads)
        self._pool = ThreadPoolExecutor(thread_count(), "featmatch")
        self._maps: list[_Map] = []

    def _make_room(self, height: int, width: int) -> None:
        self._maps = [_Map(height, width, 10)]
        for layer in self._layers:
            height, width = height >> layer.pooled, width >> layer.pooled
            self._maps.append(_Map(height, width, len(layer.bias)))

    def __call__(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        image = tensors["image"][0, 0]
        if not self._maps or self._maps[0].inside.shape[:2] != image.shape:
            self._make_room(*image.shape)
        shifted = sliding_window_view(np.pad(image, 1), image.shape)
        cv2.merge([*shifted[0], *shifted[1], *shifted[2], np.ones_like(image)], self._maps[0].inside)
        for session, source, target in zip(self._sessions, self._maps, self._maps[1:], strict=False):
            list(self._pool.map(partial(_convolve, session, source, target), source.blocks()))
            target.padded[1 + target.height :] = target.padded[:, 1 + target.width :] = 0
        return self._heads({"trunk": self._maps[-1].inside[None]})

    def close(self) -> None:
        self._pool.shutdown()
        self._maps.clear()
        for session in (*self._sessions, self._heads):
            session.close()
