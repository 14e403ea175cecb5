"""The tile loop: a producer of distances, a schedule over blocks of rows, and what consumes them.

Producers and consumers meet through plain arrays, so each compiles once and any metric serves any primitive.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.formulas import DOUBLES
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._backend.cpu.memory import load_doubles, read, write
from gpuclust._backend.cpu.vectors import bits, low_bits, lowest_bit

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace

TILE_PAIRS = 2**18
"""The most pairs in one tile."""

BLOCK_ROWS = 128
"""Rows enough to repay the transposing of the columns that they meet."""

FIRST_WIDTH = 64
"""A search opens with narrow tiles, which set limits for the wider ones."""


class Pairs(NamedTuple):
    """Room for a tile's worth of (row, column, distance)."""

    rows: np.ndarray
    columns: np.ndarray
    distances: np.ndarray


class Tiles(ABC):
    """Produces distances from rows of `space` to rows of `other` (the *columns*). One belongs to one thread."""

    def __init__(self, space: CpuSpace, other: CpuSpace) -> None:
        self.space, self.other = space, other

    @staticmethod
    @abstractmethod
    def cycles(space: CpuSpace) -> float:
        """Estimate the cycles that one pair takes."""

    @abstractmethod
    def fill(self, rows: range, columns: range, out: np.ndarray, offset: int = 0) -> None:
        """Write a tile to `out`, from its first row and from column `offset`."""

    def fill_within(self, rows: range, columns: range, limits: np.ndarray, out: np.ndarray) -> None:
        """As `fill`, and every distance within its row's limit is the reference's to the bit."""
        self.fill(rows, columns, out)

    def close_pairs(self, rows: range, columns: range, limits: np.ndarray, pairs: Pairs) -> int:
        """List every pair within its row's limit, and perhaps others; return how many."""
        tile = self._tile[: len(rows) * len(columns)].reshape(len(rows), len(columns))
        self.fill_within(rows, columns, limits, tile)
        return _select(tile, rows.start, columns.start, limits, *pairs)

    @cached_property
    def _tile(self) -> np.ndarray:
        return np.empty(min(TILE_PAIRS, self.space.n * self.other.n))


class HostTiles(Tiles):
    """Tiles from a function of two blocks of rows."""

    @staticmethod
    def cycles(space: CpuSpace) -> float:
        return 10 + 4 * space.d

    def fill(self, rows: range, columns: range, out: np.ndarray, offset: int = 0) -> None:
        function = self.space.metric.host_tile
        assert function is not None
        tile = function(self.space.matrix[rows.start : rows.stop], self.other.matrix[columns.start : columns.stop])
        out[: len(rows), offset : offset + len(columns)] = tile

    def fill_within(self, rows: range, columns: range, limits: np.ndarray, out: np.ndarray) -> None:
        self.fill(rows, columns, out)
        if np.isnan(out).any():
            i, j = np.argwhere(np.isnan(out))[0]
            raise ValueError(f"The metric is undefined (NaN) between rows {rows[i]} and {columns[j]}.")


class StoredTiles(Tiles):
    """Tiles of a precomputed matrix."""

    @staticmethod
    def cycles(space: CpuSpace) -> float:
        return 2

    def fill(self, rows: range, columns: range, out: np.ndarray, offset: int = 0) -> None:
        tile = self.space.matrix[rows.start : rows.stop, columns.start : columns.stop]
        out[: len(rows), offset : offset + len(columns)] = tile


class Source(NamedTuple):
    """All the tiles between two spaces."""

    n: int
    m: int
    cycles: float
    new_tiles: Callable[[], Tiles]

    def _blocks(self, most_rows: int) -> list[range]:
        least = min(BLOCK_ROWS, -(-self.n // pool.thread_count())) if self.n * self.m > TILE_PAIRS else BLOCK_ROWS
        size = min(most_rows, max(least, int(pool.CHUNK_CYCLES / (self.m * self.cycles + 20))))
        return [range(start, min(start + size, self.n)) for start in range(0, self.n, size)]

    def fill(self, out: np.ndarray) -> None:
        """Write the whole matrix."""
        width = max(1, int(100 * pool.CHUNK_CYCLES / (BLOCK_ROWS * self.cycles)))

        def fill_block(start: int, stop: int, tiles: Tiles) -> None:
            for first in range(0, self.m, width):
                tiles.fill(range(start, stop), range(first, min(first + width, self.m)), out[start:stop], first)

        pool.run(self._blocks(self.n), fill_block, self.new_tiles)

    def search(self, limits: Callable[[range], np.ndarray], consume: Callable[[Pairs, int], None]) -> None:
        """Hand `consume` every pair within its row's limit. Limits may shrink; one thread sees all of a row."""
        blocks = self._blocks(TILE_PAIRS // min(self.m, TILE_PAIRS // BLOCK_ROWS))
        spans = _column_spans(self.m, TILE_PAIRS // len(blocks[0]))
        size = min(TILE_PAIRS, self.n * self.m)

        def search_block(start: int, stop: int, own: tuple[Tiles, Pairs]) -> None:
            (tiles, pairs), rows = own, range(start, stop)
            for columns in spans:
                consume(pairs, tiles.close_pairs(rows, columns, limits(rows), pairs))

        def scratch() -> tuple[Tiles, Pairs]:
            return self.new_tiles(), Pairs(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))

        pool.run(blocks, search_block, scratch)


def _column_spans(m: int, widest: int) -> list[range]:
    """Double the width up to `widest`, then scramble the order: sorted rows would improve in every tile."""
    spans, start = [], 0
    while start < min(m, widest):
        spans.append(range(start, min(start + max(start, FIRST_WIDTH), m, widest)))
        start = spans[-1].stop
    rest = [range(first, min(first + widest, m)) for first in range(start, m, widest)]
    golden = (math.sqrt(5) - 1) / 2
    return spans + [rest[i] for i in np.argsort(np.arange(len(rest)) * golden % 1)]


@Kernel
def _select(
    tile: np.ndarray,
    first_row: int,
    first_column: int,
    limits: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    distances: np.ndarray,
) -> int:
    count, width = 0, tile.shape[1]
    for i in range(len(tile)):
        for j in range(0, width, DOUBLES):
            values = load_doubles(tile, i * width + j, width - j, DOUBLES)
            close = bits(values <= read(limits, i)) & low_bits(width - j, DOUBLES)
            while close:
                column = j + lowest_bit(close)
                write(rows, count, first_row + i)
                write(columns, count, first_column + column)
                write(distances, count, read(tile, i * width + column))
                count, close = count + 1, close & (close - 1)
    return count
