"""Each row's nearest columns, in a heap whose root is the farthest of them."""

from __future__ import annotations

import numpy as np

from gpuclust._backend.cpu.jit import Kernel, inlined
from gpuclust._backend.cpu.memory import read, write


@inlined
def precedes(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (index < other_index))


@inlined
def replace_root(distances: np.ndarray, indices: np.ndarray, base: int, size: int, distance: float, index: int) -> None:
    """Drop the farthest entry of the heap that starts at `base`, and add another."""
    at, child = 0, 1
    while child < size:
        other = min(child + 1, size - 1)
        child += precedes(
            read(distances, base + child), read(indices, base + child),
            read(distances, base + other), read(indices, base + other),
        )  # fmt: skip
        if not precedes(distance, index, read(distances, base + child), read(indices, base + child)):
            break
        write(distances, base + at, read(distances, base + child))
        write(indices, base + at, read(indices, base + child))
        at, child = child, 2 * child + 1
    write(distances, base + at, distance)
    write(indices, base + at, index)


@Kernel
def sort(distances: np.ndarray, indices: np.ndarray, start: int, stop: int) -> None:
    """Turn the heaps of some rows into ascending lists."""
    k = distances.shape[1]
    for base in range(start * k, stop * k, k):
        for last in range(k - 1, 0, -1):
            distance, index = read(distances, base + last), read(indices, base + last)
            write(distances, base + last, read(distances, base))
            write(indices, base + last, read(indices, base))
            replace_root(distances, indices, base, last, distance, index)
