"""A union-find forest that threads may share. Each row's parent is no higher than itself."""

from __future__ import annotations

import numpy as np

from gpuclust._backend.cpu.jit import Kernel, inlined
from gpuclust._backend.cpu.memory import read, read_shared, swap_if, write, write_shared


@inlined
def find(parents: np.ndarray, row: int) -> int:
    """Return a row's root. Halving the path races harmlessly: any ancestor is a true parent."""
    parent = read_shared(parents, row)
    while True:
        above = read_shared(parents, parent)
        if above == parent:
            return parent
        write_shared(parents, row, above)
        row, parent = above, read_shared(parents, above)


@inlined
def union(parents: np.ndarray, first: int, second: int) -> bool:
    """Join two rows' trees, and return whether they were apart. Hooking the higher root keeps it acyclic."""
    while True:
        first, second = find(parents, first), find(parents, second)
        if first == second:
            return False
        if swap_if(parents, max(first, second), max(first, second), min(first, second)):
            return True


@Kernel
def add_edges(parents: np.ndarray, firsts: np.ndarray, seconds: np.ndarray, joined: np.ndarray) -> None:
    """Add edges in order, and record which joined two trees."""
    for edge in range(len(firsts)):
        joined[edge] = union(parents, int(read(firsts, edge)), int(read(seconds, edge)))


@Kernel
def flatten(parents: np.ndarray) -> None:
    """Point every row at its root. Going upwards, a row's parent already does."""
    for row in range(len(parents)):
        write(parents, row, read(parents, read(parents, row)))
