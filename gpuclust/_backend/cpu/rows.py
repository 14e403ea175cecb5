"""Kernels that look at each row once."""

from __future__ import annotations

import math

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.formulas import DOUBLES, optional, squared_gap
from gpuclust._backend.cpu.jit import Kernel, frozen
from gpuclust._backend.cpu.memory import load_doubles, read, write
from gpuclust._backend.cpu.vectors import absolute, greatest, maximum, minimum, splat, total, where
from gpuclust._backend.protocol import Extent
from gpuclust._backend.tree import LEAF

SCAN_LANES = 4 * DOUBLES


def extent(values: np.ndarray) -> Extent:
    """Return the range of the magnitudes of contiguous values."""
    flat = frozen(values.reshape(-1))
    parts = pool.run(pool.split(flat.size, 0.5), lambda start, stop, _: _extent(flat, start, stop))
    smallest = min((part[0] for part in parts), default=math.inf)
    largest = max((part[1] for part in parts), default=0.0, key=lambda value: math.inf if value != value else value)
    return Extent(smallest if smallest < math.inf else 0.0, largest)


@Kernel
def _extent(values: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    least = splat(np.inf, SCAN_LANES)
    most = poison = splat(0.0, SCAN_LANES)
    for at in range(start, stop, SCAN_LANES):
        size = absolute(load_doubles(values, at, stop - at, SCAN_LANES))
        least, most = minimum(where(size > 0.0, size, np.inf), least), maximum(size, most)
        poison = poison + size  # Only NaN can make a sum of magnitudes NaN.
    return -greatest(0.0 - least), np.nan if math.isnan(total(poison)) else greatest(most)


@Kernel
def row_sizes(
    values: np.ndarray, starts: np.ndarray, d: int, counts: bool, start: int, stop: int, out: np.ndarray
) -> None:
    """Write each row's count of non-zeros, or its length summed in column order. Dense rows have no `starts`."""
    for i in range(start, stop):
        first, last = (read(starts, i), read(starts, i + 1)) if starts.size else (i * d, i * d + d)
        running = 0.0
        for at in range(first, last):
            value = np.float64(read(values, at))
            running += (1.0 if value else 0.0) if counts else value * value
        write(out, i, running if counts else math.sqrt(running))


@Kernel
def dense_gaps(
    X: np.ndarray,
    x_scales: np.ndarray,
    Y: np.ndarray,
    y_scales: np.ndarray,
    labels: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Write the squared distance from each scaled row of X to the scaled row of Y that it is labelled with."""
    for i in range(start, stop):
        j = int(read(labels, i))
        write(out, i, squared_gap(X, i, optional(x_scales, i), Y, j, optional(y_scales, j)))


@Kernel
def sparse_gaps(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    scales: np.ndarray,
    Y: np.ndarray,
    y_squares: np.ndarray,
    y_counts: np.ndarray,
    labels: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """As `dense_gaps`. What Y holds outside a row's columns comes by subtraction, unless that would cancel."""
    d = Y.shape[1]
    for i in range(start, stop):
        j, scale = read(labels, i), optional(scales, i)
        inside, covered, count = 0.0, 0.0, 0
        for at in range(read(starts, i), read(starts, i + 1)):
            y = np.float64(read(Y, j * d + read(columns, at)))
            difference = read(values, at) * scale - y
            inside, covered, count = inside + difference * difference, covered + y * y, count + (y != 0)
        outside = read(y_squares, j) - covered if count < read(y_counts, j) else 0.0
        if count < read(y_counts, j) and inside + outside < 1e-3 * covered:
            outside, at = 0.0, read(starts, i)
            for c in range(d):
                if at < read(starts, i + 1) and read(columns, at) == c:
                    at += 1
                else:
                    y = np.float64(read(Y, j * d + c))
                    outside += y * y
        write(out, i, inside + outside)


@Kernel
def leaf_ranges(values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    """Write the least and the greatest of each run of `LEAF` values."""
    for leaf in range(len(lows)):
        low = high = read(values, leaf * LEAF)
        for at in range(1, LEAF):
            value = read(values, leaf * LEAF + at)
            low, high = value if value < low else low, value if value > high else high
        write(lows, leaf, low)
        write(highs, leaf, high)


@Kernel
def take_columns(matrix: np.ndarray, columns: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Copy some columns of a matrix's rows."""
    for i in range(start, stop):
        for j in range(len(columns)):
            write(out, i * len(columns) + j, np.float64(read(matrix, i * matrix.shape[1] + read(columns, j))))
