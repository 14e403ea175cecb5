"""Keeps each row's nearest columns, in a heap whose root is the farthest of them."""

from __future__ import annotations

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.jit import Kernel, inlined
from gpuclust._backend.cpu.memory import read, write
from gpuclust._backend.cpu.tiles import Source

NOBODY = np.iinfo(np.int64).max


def nearest(source: Source, k: int, skip_self: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the `k` nearest columns of each row, in order."""
    distances, indices = np.full((source.n, k), np.inf), np.full((source.n, k), NOBODY)
    source.search(
        lambda rows: distances[rows.start : rows.stop, 0].copy(),
        lambda pairs, count: _offer(*pairs, count, skip_self, distances, indices),
    )
    pool.run(pool.split(source.n, 40 * k), lambda start, stop, _: _sort(distances, indices, start, stop))
    return distances, indices


@inlined
def _precedes(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (index < other_index))


@inlined
def replace_root(distances: np.ndarray, indices: np.ndarray, base: int, size: int, distance: float, index: int) -> None:
    """Drop the farthest entry of the heap that starts at `base`, and add another."""
    at, child = 0, 1
    while child < size:
        other = min(child + 1, size - 1)
        child += _precedes(
            read(distances, base + child), read(indices, base + child),
            read(distances, base + other), read(indices, base + other),
        )  # fmt: skip
        if not _precedes(distance, index, read(distances, base + child), read(indices, base + child)):
            break
        write(distances, base + at, read(distances, base + child))
        write(indices, base + at, read(indices, base + child))
        at, child = child, 2 * child + 1
    write(distances, base + at, distance)
    write(indices, base + at, index)


@Kernel
def _offer(
    rows: np.ndarray,
    columns: np.ndarray,
    offered: np.ndarray,
    count: int,
    skip_self: bool,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    k = distances.shape[1]
    for pair in range(count):
        row, column, distance = read(rows, pair), int(read(columns, pair)), read(offered, pair)
        is_nearer = _precedes(distance, column, read(distances, row * k), read(indices, row * k))
        if is_nearer and not (skip_self and row == column):
            replace_root(distances, indices, row * k, k, distance, column)


@Kernel
def _sort(distances: np.ndarray, indices: np.ndarray, start: int, stop: int) -> None:
    k = distances.shape[1]
    for base in range(start * k, stop * k, k):
        for last in range(k - 1, 0, -1):
            distance, index = read(distances, base + last), read(indices, base + last)
            write(distances, base + last, read(distances, base))
            write(indices, base + last, read(indices, base))
            replace_root(distances, indices, base, last, distance, index)
