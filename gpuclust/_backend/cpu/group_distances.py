"""Each row's mean distance to groups of columns, folded from tiles as they come."""

from __future__ import annotations

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.formulas import DOUBLES
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._backend.cpu.memory import load_doubles, read, write
from gpuclust._backend.cpu.tiles import Source, Tiles
from gpuclust._backend.cpu.vectors import splat, total
from gpuclust._backend.space import Groups

LANES = 2 * DOUBLES

ROWS, COLUMNS = 128, 512
"""A tile of 512 KB stays in the second-level cache until it is folded."""


def group_distances(source: Source, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """See `Space.group_distances`."""
    own, nearest, running = np.zeros(source.n), np.full(source.n, np.inf), np.zeros(source.n)

    def fold_block(start: int, stop: int, scratch: tuple[Tiles, np.ndarray]) -> None:
        (tiles, tile), rows = scratch, np.arange(start, stop, dtype=np.int32)
        for first in range(0, source.m, COLUMNS):
            columns = range(first, min(first + COLUMNS, source.m))
            tiles.fill(rows, columns, tile)
            group = int(np.searchsorted(groups.starts, first, "right")) - 1
            _fold(tile, start, stop, first, columns.stop, group, *groups, running, own, nearest)

    blocks = [range(start, min(start + ROWS, source.n)) for start in range(0, source.n, ROWS)]
    pool.run(blocks, fold_block, lambda: (source.new_tiles(), np.empty((ROWS, COLUMNS))))
    return own, nearest


@Kernel
def _fold(
    tile: np.ndarray,
    start: int,
    stop: int,
    first_column: int,
    stop_column: int,
    first_group: int,
    starts: np.ndarray,
    own_groups: np.ndarray,
    selves: np.ndarray,
    running: np.ndarray,
    own: np.ndarray,
    nearest: np.ndarray,
) -> None:
    for i in range(start, stop):
        base, group, begin = (i - start) * tile.shape[1] - first_column, first_group, first_column
        if first_column <= read(selves, i) < stop_column:
            write(tile, base + read(selves, i), 0.0)
        while begin < stop_column:
            group_end = read(starts, group + 1)
            end, sums = min(group_end, stop_column), splat(0.0, LANES)
            for j in range(begin, end, LANES):
                sums = sums + load_doubles(tile, base + j, end - j, LANES)
            so_far = read(running, i) + total(sums)
            write(running, i, 0.0 if end == group_end else so_far)
            if end == group_end and group == read(own_groups, i):
                write(own, i, so_far)
            elif end == group_end:
                mean = so_far / (group_end - read(starts, group))
                write(nearest, i, mean if mean < read(nearest, i) or mean != mean else read(nearest, i))
            group, begin = group + 1, end
