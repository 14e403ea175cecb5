"""Tiles of distances between dense rows."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._backend.cpu.formulas import FORMULAS, optional
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._backend.cpu.memory import aligned_empty, load, read, store_part, write
from gpuclust._backend.cpu.screen import (
    FLOOR,
    LANES,
    fill_panel,
    four_scores,
    new_panel,
    panel_header,
    screen_cycles,
)
from gpuclust._backend.cpu.target import PANEL_BYTES, REGISTER_BYTES
from gpuclust._backend.cpu.tiles import Pairs, Tiles
from gpuclust._backend.cpu.vectors import bits, count_bits, lane, low_bits, lowest_bit, splat

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace

PACKED_VALUES = 2**15
"""The transposed columns that are kept at once: 256 KB, to stay in the second-level cache."""


@functools.cache
def _fill_kernel(formula: str, lanes: int) -> Kernel:
    step, finish = FORMULAS[formula]

    def fill(
        X: np.ndarray,
        x_sizes: np.ndarray,
        rows: tuple[int, int],
        Y: np.ndarray,
        y_sizes: np.ndarray,
        columns: tuple[int, int],
        p: float,
        panels: np.ndarray,
        out: np.ndarray,
        offset: int,
    ) -> None:
        """Columns go across the lanes, each panel ending with their sizes; four rows meet a panel at a time."""
        d, stride, last = X.shape[1], out.shape[1], rows[1] - 1
        for j in range(columns[0], columns[1]):
            place = j - columns[0]
            at = place // lanes * lanes * (d + 1) + place % lanes
            for c in range(d):
                write(panels, at + c * lanes, read(Y, j * d + c))
            write(panels, at + d * lanes, optional(y_sizes, j))
        width = columns[1] - columns[0]
        for i in range(rows[0], rows[1], 4):
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            for j in range(0, width, lanes):
                s0 = s1 = s2 = s3 = splat(0.0, lanes)
                for c in range(d):
                    y = load(panels, j * (d + 1) + c * lanes, lanes)
                    s0 = step(s0, splat(np.float64(read(X, i * d + c)), lanes), y, p)
                    s1 = step(s1, splat(np.float64(read(X, i1 * d + c)), lanes), y, p)
                    s2 = step(s2, splat(np.float64(read(X, i2 * d + c)), lanes), y, p)
                    s3 = step(s3, splat(np.float64(read(X, i3 * d + c)), lanes), y, p)
                sizes = load(panels, j * (d + 1) + d * lanes, lanes)
                for row in range(i, i3 + 1):
                    distances = finish(s0, optional(x_sizes, row), sizes, d, p)
                    store_part(out, (row - rows[0]) * stride + offset + j, width - j, distances)
                    s0, s1, s2 = s1, s2, s3

    return Kernel(fill, f"{formula} {lanes}")


@functools.cache
def pair_kernel(formula: str) -> Kernel:
    """Return the kernel that finds the reference distance of each listed pair."""
    step, finish = FORMULAS[formula]

    def measure(
        X: np.ndarray,
        x_sizes: np.ndarray,
        Y: np.ndarray,
        y_sizes: np.ndarray,
        p: float,
        rows: np.ndarray,
        columns: np.ndarray,
        count: int,
        out: np.ndarray,
    ) -> None:
        """Two pairs go together, since a sum in column order waits on itself."""
        d = X.shape[1]
        for first in range(0, count, 2):
            second = min(first + 1, count - 1)
            i0, j0, i1, j1 = (
                read(rows, first),
                read(columns, first),
                read(rows, second),
                read(columns, second),
            )
            s0 = s1 = splat(0.0, 1)
            for c in range(d):
                s0 = step(s0, splat(np.float64(read(X, i0 * d + c)), 1), np.float64(read(Y, j0 * d + c)), p)
                s1 = step(s1, splat(np.float64(read(X, i1 * d + c)), 1), np.float64(read(Y, j1 * d + c)), p)
            write(out, first, lane(finish(s0, optional(x_sizes, i0), splat(optional(y_sizes, j0), 1), d, p), 0))
            write(out, second, lane(finish(s1, optional(x_sizes, i1), splat(optional(y_sizes, j1), 1), d, p), 0))

    return Kernel(measure, formula)


class DenseTiles(Tiles):
    """Reference distances, from direct differences."""

    def __init__(self, space: CpuSpace, other: CpuSpace) -> None:
        super().__init__(space, other)
        is_narrow = other.n <= REGISTER_BYTES // 4
        self._lanes = (REGISTER_BYTES if is_narrow else PANEL_BYTES) // 8
        self._kernel = _fill_kernel(space.metric.formula, self._lanes)
        self._span = self._lanes * max(1, min(PACKED_VALUES // space.d, other.n + self._lanes) // self._lanes)
        self._panels = aligned_empty(self._span * (space.d + 1), np.float64)
        self._panels.fill(0)

    @staticmethod
    def cycles(space: CpuSpace) -> float:
        per_column = 40 if space.metric.formula == "minkowski" else 8 / REGISTER_BYTES
        return 1.5 + per_column * space.d

    def fill(self, rows: range, columns: range, out: np.ndarray, offset: int = 0) -> None:
        x, y = self.space, self.other
        for start in range(columns.start, columns.stop, self._span):
            span, at = (start, min(start + self._span, columns.stop)), offset + start - columns.start
            args = x.matrix, x.sizes, (rows.start, rows.stop), y.matrix, y.sizes, span, x.metric.p
            self._kernel(*args, self._panels, out, at)


class ScreenedTiles(DenseTiles):
    """Finds close pairs with the int16 screen, and measures only those."""

    def __init__(self, space: CpuSpace, other: CpuSpace, records: np.ndarray) -> None:
        super().__init__(space, other)
        self._records = records
        self._panel, self._numbers = new_panel(space.d), np.empty(LANES, np.int32)
        self._worthwhile_share = DenseTiles.cycles(space) / (20 + 2 * space.d)

    @staticmethod
    def cycles(space: CpuSpace) -> float:
        return screen_cycles(space.d)

    def close_pairs(self, rows: range, columns: range, limits: np.ndarray, pairs: Pairs) -> int:
        x, y = self.space, self.other
        bounds = np.minimum(x.point_distances(limits) * y.frame.scale + y.frame.floor, 1e19)
        most = int(len(rows) * len(columns) * self._worthwhile_share)
        spans = (rows.start, rows.stop), (columns.start, columns.stop)
        scratch = self._panel, self._numbers
        count = _candidates(self._records, y.records, x.d, *spans, bounds, most, *scratch, pairs.rows, pairs.columns)
        if count < 0:
            return super().close_pairs(rows, columns, limits, pairs)
        pair_kernel(x.metric.formula)(
            x.matrix,
            x.sizes,
            y.matrix,
            y.sizes,
            x.metric.p,
            pairs.rows,
            pairs.columns,
            count,
            pairs.distances,
        )
        return count


@Kernel
def _candidates(
    x_records: np.ndarray,
    y_records: np.ndarray,
    d: int,
    rows: tuple[int, int],
    columns: tuple[int, int],
    bounds: np.ndarray,
    most: int,
    panel: np.ndarray,
    numbers: np.ndarray,
    out_rows: np.ndarray,
    out_columns: np.ndarray,
) -> Any:
    """List the pairs that may lie within each row's bound, or return -1 if there are more than `most`."""
    count = 0
    for j in range(columns[0], columns[1], LANES):
        for r in range(LANES):
            write(numbers, r, min(j + r, columns[1] - 1))
        fill_panel(panel, y_records, numbers, 0)
        present = low_bits(columns[1] - j, LANES)
        for i in range(rows[0], rows[1], 4):
            s0, s1, s2, s3 = four_scores(panel, x_records, d, i, rows[1])
            for row in range(i, min(i + 4, rows[1])):
                bound = read(bounds, row - rows[0])
                close = present & ~bits(s0 + panel_header(panel, FLOOR) > bound * bound * (1 + 1e-6))
                if count + count_bits(close) > most:
                    return -1
                while close:
                    write(out_rows, count, row)
                    write(out_columns, count, j + lowest_bit(close))
                    count, close = count + 1, close & (close - 1)
                s0, s1, s2 = s1, s2, s3
    return count
