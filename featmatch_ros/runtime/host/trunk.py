"""An extractor's dense graph on the CPU, with its 3x3 convolutions done by Winograd's method.

A layer's input is cut into tiles of TILE x TILE pixels, which start STEP apart and so overlap by the
convolution's rim. Each gives STEP x STEP results, or half as many a side if the layer pools. The method
pays only while the tiles stay in the cache, so each thread takes one block of a few dozen at a time.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featmatch_ros.models.extractors.base import Trunk
from featmatch_ros.models.graph.winograd import STEP, TILE, tile_graph
from featmatch_ros.runtime.host.session import Arrays, CpuSession, thread_count

NARROW_CHANNELS = 64
NARROW_BLOCK_TILES = 44
WIDE_BLOCK_TILES = 128  # a wide layer has more weights to read for each block
IMAGE_CHANNELS = 10  # each pixel's 3x3 neighbourhood, and a 1 for the bias


class _Block(NamedTuple):
    """A rectangle in the grid of tiles."""

    rows: slice
    columns: slice


def _even_slices(length: int, count: int) -> list[slice]:
    edges = np.linspace(0, length, count + 1, dtype=int)
    return [slice(start, stop) for start, stop in pairwise(edges)]


class _FeatureMap:
    """Features [height, width, channels] in `inside`, with zeros around them.

    There is one pixel of zeros above and to the left, and enough below and to the right for whole tiles.
    """

    def __init__(self, height: int, width: int, channels: int) -> None:
        self._height = height
        self._width = width
        self._tile_rows = math.ceil(height / STEP)
        self._tile_columns = math.ceil(width / STEP)
        self._block_tiles = WIDE_BLOCK_TILES if channels > NARROW_CHANNELS else NARROW_BLOCK_TILES
        padded_shape = STEP * self._tile_rows + TILE, STEP * self._tile_columns + TILE, channels
        self._padded = np.zeros(padded_shape, np.float32)
        self.inside = self._padded[1 : 1 + height, 1 : 1 + width]
        # A view: [tile row, tile column, channel, y, x].
        self._tiles = sliding_window_view(self._padded, (TILE, TILE), (0, 1))[::STEP, ::STEP]

    def blocks(self) -> list[_Block]:
        """The grid cut into blocks of about equal size, an even number down so that two threads can share."""
        across = math.ceil(self._tile_columns / self._block_tiles)
        wanted = self._tile_rows * self._tile_columns / self._block_tiles
        down = min(self._tile_rows, 2 * math.ceil(wanted / (2 * across)))
        row_slices = _even_slices(self._tile_rows, down)
        column_slices = _even_slices(self._tile_columns, across)
        return [_Block(rows, columns) for rows, columns in product(row_slices, column_slices)]

    def read(self, block: _Block) -> np.ndarray:
        """A block's tiles as [y, x, tile, channel]."""
        tiles = self._tiles[block.rows, block.columns].transpose(3, 4, 0, 1, 2)
        return tiles.reshape(TILE, TILE, -1, self._padded.shape[2])

    def write(self, block: _Block, results: np.ndarray) -> None:
        """Lay a block's results [y, x, tile, channel] side by side. They may spill into the padding."""
        side = len(results)
        rows, columns = block
        area = self._padded[
            1 + side * rows.start : 1 + side * rows.stop, 1 + side * columns.start : 1 + side * columns.stop
        ]
        by_tile = area.reshape(rows.stop - rows.start, side, columns.stop - columns.start, side, -1)
        target = by_tile.transpose(1, 3, 0, 2, 4)
        target[:] = results.reshape(target.shape)

    def clear_padding(self) -> None:
        """Undo what `write` has spilled."""
        self._padded[1 + self._height :] = 0
        self._padded[:, 1 + self._width :] = 0


def _convolve(session: CpuSession, source: _FeatureMap, target: _FeatureMap, block: _Block) -> None:
    target.write(block, session({"tiles": source.read(block)})["results"])


class TrunkSession:
    """A `Session` that does what the extractor's dense graph does."""

    def __init__(self, trunk: Trunk) -> None:
        # The layer on the image itself is one product per pixel, and runs inside the next one's graph.
        on_image, *self._layers = trunk.layers
        self._sessions = [
            CpuSession(tile_graph(layer, on_image if index == 0 else None), threads=1)
            for index, layer in enumerate(self._layers)
        ]
        self._heads = CpuSession(trunk.heads)
        self._pool = ThreadPoolExecutor(thread_count(), "featmatch")
        self._maps: list[_FeatureMap] = []  # each layer's input, and the last one's output

    def _allocate(self, height: int, width: int) -> None:
        self._maps = [_FeatureMap(height, width, IMAGE_CHANNELS)]
        for layer in self._layers:
            if layer.pooled:
                height //= 2
                width //= 2
            self._maps.append(_FeatureMap(height, width, len(layer.bias)))

    def __call__(self, tensors: Arrays) -> Arrays:
        image = tensors["image"][0, 0]
        if not self._maps or self._maps[0].inside.shape[:2] != image.shape:
            self._allocate(*image.shape)
        shifted = sliding_window_view(np.pad(image, 1), image.shape)  # [3, 3, height, width]
        cv2.merge([*shifted[0], *shifted[1], *shifted[2], np.ones_like(image)], self._maps[0].inside)
        for session, (source, target) in zip(self._sessions, pairwise(self._maps), strict=True):
            list(self._pool.map(partial(_convolve, session, source, target), source.blocks()))
            target.clear_padding()
        return self._heads({"trunk": self._maps[-1].inside[None]})

    def close(self) -> None:
        """Free the threads, the maps and the graphs."""
        self._pool.shutdown()
        self._maps.clear()
        for session in (*self._sessions, self._heads):
            session.close()
