"""Scores the swaps of medoids with candidates (see `Backend.swap_changes`). Candidates go across the lanes."""

from __future__ import annotations

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.formulas import DOUBLES
from gpuclust._backend.cpu.jit import Kernel, frozen
from gpuclust._backend.cpu.memory import add_to, load_doubles, read
from gpuclust._backend.cpu.vectors import minimum
from gpuclust._backend.protocol import Nearness


def swap_changes(band: np.ndarray, nearness: Nearness, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Sum over chunks whose cuts ignore the thread count."""
    (n, width), band = band.shape, frozen(band)

    def sum_chunk(start: int, stop: int, _: object) -> np.ndarray:
        sums = np.zeros((k + 1, -(-width // DOUBLES) * DOUBLES))
        _sum_rows(band, nearness.labels, nearness.first, nearness.second, start, stop, sums)
        return sums

    sums = np.sum(pool.run(pool.split(n, 4 + width, 8 * k), sum_chunk), axis=0)[:, :width]
    return sums[k], sums[:k]


@Kernel
def _sum_rows(
    band: np.ndarray,
    labels: np.ndarray,
    firsts: np.ndarray,
    seconds: np.ndarray,
    start: int,
    stop: int,
    sums: np.ndarray,
) -> None:
    width, stride = band.shape[1], sums.shape[1]
    for i in range(start, stop):
        first, second = read(firsts, i), read(seconds, i)
        for c in range(0, width, DOUBLES):
            distances = load_doubles(band, i * width + c, width - c, DOUBLES)
            kept = minimum(distances, first)
            add_to(sums, (len(sums) - 1) * stride + c, kept - first)
            add_to(sums, read(labels, i) * stride + c, minimum(distances, second) - kept)
