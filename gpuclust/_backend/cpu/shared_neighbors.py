"""Counts the neighbours that two rows have in common."""

from __future__ import annotations

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._backend.cpu.memory import prefetch_row, read, write


def shared_counts(neighbors: np.ndarray) -> np.ndarray:
    """See `Backend.shared_counts`."""
    (n, k), out = neighbors.shape, np.empty_like(neighbors)
    pool.run(
        pool.split(n, 2 * k * (k + 20)),
        lambda start, stop, marks: _count(neighbors, start, stop, marks, out),
        lambda: np.zeros(n, np.uint8),
    )
    return out


@Kernel
def _count(neighbors: np.ndarray, start: int, stop: int, marks: np.ndarray, out: np.ndarray) -> None:
    k = neighbors.shape[1]
    for i in range(start, stop):
        for slot in range(i * k, i * k + k):
            write(marks, read(neighbors, slot), 1)
            prefetch_row(neighbors, read(neighbors, slot), k)
        for slot in range(i * k, i * k + k):
            j, shared, is_mutual = read(neighbors, slot), 1, False
            for other in range(j * k, j * k + k):
                shared += read(marks, read(neighbors, other))
                is_mutual |= read(neighbors, other) == i
            write(out, slot, shared if is_mutual else 0)
        for slot in range(i * k, i * k + k):
            write(marks, read(neighbors, slot), 0)
