"""Labels rows by their nearest centre: skip by bounds, screen, then recheck.

Each row keeps a *margin*: how much nearer than any other its centre provably is, in the space's frame. Moving
centres wear it down (Hamerly, 2010), and only a row with none left is looked at again.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._backend.cpu.memory import read, write
from gpuclust._backend.protocol import Assigner

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace

SAFETY = 1e-6
"""The share by which float32 bounds are widened, to cover their own rounding."""

HARD_BATCH = 2**22
"""The most values of hard rows that are copied out at once."""


class BoundedAssigner(Assigner):
    """What dense and sparse rows share. A subclass settles the rows that it can, and returns the *hard* rest."""

    def __init__(self, space: CpuSpace, k: int) -> None:
        self.space = space
        self.labels = np.zeros(space.n, np.int32)
        self.margins = np.zeros(space.n, np.float32)
        self._drifts = np.zeros(k, np.float32)
        self._previous: CpuSpace | None = None
        self._each = np.arange(k, dtype=np.int32)

    def assign(self, centres: np.ndarray) -> np.ndarray:
        frame = self.space.frame
        current = self.space.dense_alike(centres.copy())
        if self._previous is not None:
            drifts = np.sqrt(current.gaps(self._previous, self._each))
            # A row's own centre may have left, and the fastest of the others may have come.
            self._drifts[:] = np.minimum((drifts + drifts.max()) * (frame.scale * (1 + SAFETY)), 1e38)
        self._previous = current
        hard = [rows for rows in self._settle(current) if len(rows)]
        if hard:
            self._search(np.concatenate(hard), centres)
        return self.labels

    @abstractmethod
    def _settle(self, centres: CpuSpace) -> list[np.ndarray]:
        """Label the rows that have no margin left, and return those that need a full search."""

    def _wake(self, start: int, stop: int, awake: np.ndarray) -> int:
        """List the rows of a chunk whose margin is gone, and return how many."""
        return _wear_margins(self.labels, self.margins, self._drifts, start, stop, awake)

    def _search(self, hard: np.ndarray, centres: np.ndarray) -> None:
        space, frame = self.space, self.space.frame
        other = space.alike(centres)
        for chunk in pool.split(len(hard), pool.CHUNK_CYCLES * (space.stored / space.n + 8) / HARD_BATCH):
            rows = hard[chunk.start : chunk.stop]
            distances, indices = space.alike(space.matrix[rows]).nearest(other, min(2, other.n))
            first, second = (space.point_distances(distances[:, at]) * frame.scale for at in (0, -1))
            self.labels[rows] = indices[:, 0]
            self.margins[rows] = np.clip(
                second * (1 - SAFETY) - first * (1 + SAFETY) - 2 * frame.floor, 0, 1e38
            )


@Kernel
def _wear_margins(
    labels: np.ndarray, margins: np.ndarray, drifts: np.ndarray, start: int, stop: int, awake: np.ndarray
) -> int:
    count = 0
    for i in range(start, stop):
        # The factor keeps this subtraction's own rounding from adding up over many steps.
        margin = read(margins, i) * np.float32(1 - 2.0**-22) - read(drifts, read(labels, i))
        write(margins, i, margin)
        write(awake, count, i)
        count += not margin > 0
    return count
