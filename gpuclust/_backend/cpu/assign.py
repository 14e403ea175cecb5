"""Labels rows by their nearest centre: skip by bounds, screen, then recheck.

Each row keeps two distances, in the space's frame: its own centre is within its *reach*, and every other is beyond
its *clearance*. Moving centres wear both down (Hamerly, 2010), and a row wakes only when they meet.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from gpuclust._backend.cpu.jit import Kernel, inlined
from gpuclust._backend.cpu.memory import WORD_LANES, gather, list_lanes, load, read, store, write
from gpuclust._backend.cpu.vectors import bits, low_bits, where
from gpuclust._backend.protocol import Assigner

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace

SAFETY = 1e-6
"""The share by which float32 bounds are widened, to cover their own rounding."""

HARD_BATCH = 2**20
"""The most values of hard rows that are copied out at once."""


class BoundedAssigner(Assigner):
    """What dense and sparse rows share. A subclass settles the rows that it can, and returns the *hard* rest."""

    def __init__(self, space: CpuSpace, k: int) -> None:
        self.space = space
        padded = space.n + WORD_LANES
        self.state = np.zeros(padded, np.int32), np.zeros(padded, np.float32), np.zeros(padded, np.float32)
        """Labels, reaches and clearances, with room to read a whole vector at any row."""
        self.labels = self.state[0][: space.n]
        self.drifts = np.full(k, np.inf, np.float32)
        """How far each centre moved since the last call."""
        self._previous: CpuSpace | None = None
        self._each = np.arange(k, dtype=np.int32)

    def assign(self, centres: np.ndarray) -> np.ndarray:
        current = self.space.dense_alike(centres.copy())
        if self._previous is not None:
            drifts = np.sqrt(current.gaps(self._previous, self._each))
            self.drifts[:] = np.minimum(drifts * (self.space.frame.scale * (1 + SAFETY)), 1e38)
        self._previous = current
        hard = [rows for rows in self._settle(current) if len(rows)]
        if hard:
            self._search(np.concatenate(hard), centres)
        return self.labels

    @abstractmethod
    def _settle(self, centres: CpuSpace) -> list[np.ndarray]:
        """Label the rows that wake, and return those that need a full search."""

    def _wake(self, start: int, stop: int, awake: np.ndarray) -> int:
        """List the rows that wake, in a chunk of whole vectors, and count them. They keep their old clearance."""
        return _wear_bounds(*self.state, self.drifts, start, stop, awake)

    def _search(self, hard: np.ndarray, centres: np.ndarray) -> None:
        space, other = self.space, self.space.alike(centres)
        batch = max(1, int(HARD_BATCH / (space.stored / space.n + 8)))
        for rows in np.split(hard, range(batch, len(hard), batch)):
            distances, indices = space.subset(rows).nearest(other, min(2, other.n))
            self.labels[rows] = indices[:, 0]
            _store_bounds(
                rows, space.point_distances(distances) * space.frame.scale, space.frame.floor, *self.state[1:]
            )


@inlined
def set_bounds(reaches: np.ndarray, clearances: np.ndarray, i: int, near: float, far: float, floor: float) -> None:
    """Bound a row by the distances to its own centre and to the next, both as the reference has them."""
    write(reaches, i, near * (1 + SAFETY) + 2 * floor)
    write(clearances, i, min(far * (1 - SAFETY), 1e38))


@Kernel
def _store_bounds(
    rows: np.ndarray, distances: np.ndarray, floor: float, reaches: np.ndarray, clearances: np.ndarray
) -> None:
    for at in range(len(rows)):
        set_bounds(reaches, clearances, int(read(rows, at)), distances[at, 0], distances[at, -1], floor)


@Kernel
def _wear_bounds(
    labels: np.ndarray,
    reaches: np.ndarray,
    clearances: np.ndarray,
    drifts: np.ndarray,
    start: int,
    stop: int,
    awake: np.ndarray,
) -> int:
    fastest, count = np.float32(0), 0
    for j in range(len(drifts)):
        fastest = max(fastest, read(drifts, j))
    for i in range(start, stop, WORD_LANES):
        # The factors keep these sums' own rounding from adding up over many steps.
        reach = (load(reaches, i, WORD_LANES) + gather(drifts, load(labels, i, WORD_LANES))) * (1 + 2.0**-22)
        before = load(clearances, i, WORD_LANES)
        clearance = (before - fastest) * (1 - 2.0**-22)
        sleeps = reach < clearance
        store(reaches, i, reach)
        store(clearances, i, where(sleeps, clearance, before))
        count += list_lanes(awake, count, i, low_bits(stop - i, WORD_LANES) & ~bits(sleeps), WORD_LANES)
    return count
