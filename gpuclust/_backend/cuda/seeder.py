"""Greedy k-means++ on a GPU (see `seeding.cu`)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuclust._backend.cuda.launch import blocks_for
from gpuclust._backend.cuda.structs import Halves, Seeding
from gpuclust._backend.protocol import GAIN_TIE, Array, Seeder

if TYPE_CHECKING:
    from gpuclust._backend.cuda.space import CudaSpace

THREADS, BATCH = 256, 16
"""As in `seeding.cu`."""


class CudaSeeder(Seeder):
    """Three launches a seed, and no wait for the host."""

    def __init__(
        self, space: CudaSpace, first: int, weights: Array | None, fractions: np.ndarray, screened: bool
    ) -> None:
        backend, xp, n, trials = space.backend, space.backend.xp, space.n, fractions.shape[1]
        groups, batches, frame = blocks_for(n, THREADS), blocks_for(trials, BATCH), space.device_frame
        self.seeds = xp.full(len(fractions) + 1, first, dtype=np.int64)
        state = Seeding(
            weights,
            closest=xp.empty(n),
            masses=xp.empty(groups),
            potential=xp.empty(1),
            candidates=xp.empty(trials, dtype=np.int32),
            gains=xp.empty(trials, dtype=np.uint64),
            flags=xp.empty((batches, n), dtype=np.uint16),
            seeds=self.seeds,
            trials=trials,
        )
        chosen, grid = Halves(), (backend.strided_grid(n, THREADS // 2, 4), batches)
        if screened:
            width = space.halves.width
            floors, slacks = xp.empty(trials, dtype=np.float32), xp.empty(trials, dtype=np.float32)
            chosen = Halves(xp.zeros((batches * BATCH, width), dtype=np.float16), floors, slacks, width)
            kernel = backend.kernel("screened_gains", space.kind)
            self._gains = kernel.bind(grid, THREADS, space.rows, space.halves, frame, state, chosen)
        else:
            self._gains = backend.kernel("plain_gains", space.kind).bind(grid, THREADS, space.rows, state)
        kernel = backend.kernel("draw_candidates", space.kind)
        self._draw = kernel.bind(trials, THREADS, space.rows, frame, state, chosen, backend.to_device(fractions))
        self._commit = backend.kernel("commit_seed", space.kind).bind(groups, THREADS, space.rows, state, GAIN_TIE)
        self._commit(0)

    def add_seed(self, step: int) -> None:
        self._draw(step)
        self._gains()
        self._commit(step)
