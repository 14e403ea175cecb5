"""Euclidean tiles from |x|^2 + |y|^2 - 2 x.y, for sums of distances, which need accuracy but not the reference's bits.

A product is one fused operation, where the reference takes three. Pairs that would lose digits get the reference.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuclust._backend.cpu.dense_tiles import DenseTiles, pair_kernel
from gpuclust._backend.cpu.jit import frozen

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace

FEWEST_COLUMNS = 48
"""With fewer, looking for the doubtful pairs costs what the products save."""

DOUBTFUL_SHARE = 0.05
"""Past this, a whole tile of reference distances is quicker than its doubtful pairs one by one."""


class Centred(NamedTuple):
    """Rows less a common centre, in float64, and their squared lengths."""

    matrix: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, centre: np.ndarray) -> Centred:
        offsets = np.subtract(matrix, centre, dtype=np.float64)
        return cls(frozen(offsets), frozen(np.einsum("ic,ic->i", offsets, offsets)))


class ExpandedTiles(DenseTiles):
    def __init__(self, space: CpuSpace, other: CpuSpace, rows: Centred, columns: Centred) -> None:
        super().__init__(space, other)
        self._centred = rows, columns

    def fill(self, rows: np.ndarray, columns: range, out: np.ndarray, offset: int = 0) -> None:
        self._fill_by("expanded", *self._centred, rows, columns, out, offset)
        tile = out[: len(rows), offset : offset + len(columns)]
        lines, places = np.divmod(np.flatnonzero(np.isnan(tile)), len(columns))
        if len(lines) > DOUBTFUL_SHARE * tile.size:
            super().fill(rows, columns, out, offset)
        elif len(lines):
            x, y, found = self.space, self.other, np.empty(len(lines))
            pairs = rows[lines], (places + columns.start).astype(np.int32), len(lines)
            pair_kernel("euclidean")(x.matrix, x.sizes, y.matrix, y.sizes, x.metric.p, *pairs, found)
            tile[lines, places] = found
