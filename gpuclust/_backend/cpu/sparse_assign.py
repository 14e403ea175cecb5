"""The assignment of sparse rows, screened by the expanded squared distance in float64."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.assign import BoundedAssigner, set_bounds
from gpuclust._backend.cpu.formulas import DOUBLES, optional
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._backend.cpu.memory import WORD_LANES, aligned_empty, load, read, store, write
from gpuclust._backend.cpu.vectors import fma, splat

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace

LANES = 2 * DOUBLES


class SparseAssigner(BoundedAssigner):
    """Multiplies each row by the transposed centres, at a cost that follows its non-zeros."""

    def __init__(self, space: CpuSpace, k: int) -> None:
        super().__init__(space, k)
        self._width = -(-k // LANES) * LANES
        self._transposed = aligned_empty(space.d * self._width, np.float64).reshape(space.d, self._width)
        self._transposed[:, k:] = 0
        self._chunks = pool.split(space.n, 30 + 2 * k + space.stored / space.n * self._width / 2, WORD_LANES)

    def _settle(self, centres: CpuSpace) -> list[np.ndarray]:
        space, frame = self.space, self.space.frame

        def transpose(start: int, stop: int, _: object) -> np.ndarray:
            squares = np.zeros(centres.n)
            _transpose(centres.matrix, centres.scales, start, stop, self._transposed, squares)
            return squares

        squares = np.sum(pool.run(pool.split(space.d, 2 * centres.n), transpose), axis=0)
        if space.metric.is_angular:
            squares[:] = 1  # Then a zero centre gets the cosine formula's distance too.

        def settle(start: int, stop: int, own: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            awake, products = own
            n_hard = _screen(
                *space.csr, space.scales, self._transposed, squares, frame.scale, frame.floor,
                self._wake(start, stop, awake), awake, products, *self.state,
            )  # fmt: skip
            return awake[:n_hard].copy()

        size = len(self._chunks[0]) + WORD_LANES
        return pool.run(self._chunks, settle, lambda: (np.empty(size, np.int32), np.empty(self._width)))


@Kernel
def _transpose(
    centres: np.ndarray, scales: np.ndarray, start: int, stop: int, out: np.ndarray, squares: np.ndarray
) -> None:
    """Write some columns of the centres' points as rows of `out`, and add up their squares."""
    k, d = centres.shape
    for first in range(start, stop, 64):
        for j in range(k):
            scale, running = optional(scales, j), 0.0
            for c in range(first, min(first + 64, stop)):
                value = read(centres, j * d + c) * scale
                write(out, c * out.shape[1] + j, value)
                running += value * value
            write(squares, j, read(squares, j) + running)


@Kernel
def _screen(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    scales: np.ndarray,
    transposed: np.ndarray,
    squares: np.ndarray,
    scale: float,
    floor: float,
    n_awake: int,
    awake: np.ndarray,
    products: np.ndarray,
    labels: np.ndarray,
    reaches: np.ndarray,
    clearances: np.ndarray,
) -> int:
    """Label the awake rows. Those in doubt move to the front of `awake`; returns their count."""
    (d, width), n_hard = transposed.shape, 0
    error = (d + 8) * 2.0**-50  # Of both this expansion and the reference, as a share of the squared lengths.
    for position in range(n_awake):
        i = read(awake, position)
        first, last, row_scale, square = read(starts, i), read(starts, i + 1), optional(scales, i), 0.0
        for j in range(0, width, LANES):
            sums, square = splat(0.0, LANES), 0.0
            for at in range(first, last):
                value = read(values, at) * row_scale
                sums = fma(load(transposed, read(columns, at) * width + j, LANES), value, sums)
                square += value * value
            store(products, j, sums)
        best, second, winner = np.inf, np.inf, 0
        for j in range(len(squares)):
            low = (square + read(squares, j)) * (1 - error) - 2 * read(products, j)
            winner = j if low < best else winner
            best, second = min(low, best), min(max(low, best), second)
        high = best + 2 * error * (square + read(squares, winner))
        near, far = math.sqrt(max(high, 0.0)) * scale, math.sqrt(max(second, 0.0)) * scale
        write(labels, i, winner)
        set_bounds(reaches, clearances, i, near, far, floor)
        write(awake, n_hard, i)
        n_hard += not far > near + floor
    return n_hard
