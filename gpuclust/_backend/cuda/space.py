"""Rows on a GPU, and the kernels that serve each primitive for them."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpuclust._backend.cuda.assign import CudaAssigner, tile_width
from gpuclust._backend.cuda.catalogue import C_TYPES, FLOAT_ACCURATE, FLOAT_BOUNDED, METRICS
from gpuclust._backend.cuda.launch import blocks_for, round_up
from gpuclust._backend.cuda.seeder import CudaSeeder
from gpuclust._backend.cuda.structs import Halves, Rows
from gpuclust._backend.cuda.sums import CudaClusterSums
from gpuclust._backend.frame import Frame
from gpuclust._backend.levels import Levels
from gpuclust._backend.protocol import Array, Assigner, ClusterSums, Matrix, Metric, Seeder, Space
from gpuclust._backend.seeder import PairwiseSeeder

if TYPE_CHECKING:
    from gpuclust._backend.cuda.backend import CudaBackend

TILE_ROWS, TILE_COLUMNS = 64, 128
"""The shape of a tile in `distances.cuh`."""

TENSOR_COLUMNS = 8
"""With fewer columns, plain arithmetic costs no more than a tensor core's padding, and resolves far more."""

SHORTEST_SLICE = 2048
"""Few queries share out the rows that they search, in slices long enough to repay filling a list."""


class CudaSpace(Space):
    """Rows in device memory."""

    backend: CudaBackend

    def __init__(self, backend: CudaBackend, matrix: Matrix, metric: Metric) -> None:
        super().__init__(backend, matrix, metric)
        self.kind = C_TYPES[self.dtype]
        parts = matrix, None, None
        if self.is_sparse:
            host = matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64)
            parts = backend.to_device(host[0]), backend.to_device(host[1]), backend.to_device(host[2])
        has_sizes = metric.formula in ("cosine", "jaccard") or (self.is_sparse and metric.is_euclidean)
        sizes, scales = (backend.xp.empty(self.n) if wanted else None for wanted in (has_sizes, metric.is_angular))
        self.rows = Rows(*parts, sizes, scales, self.n, self.d)
        self.measure_rows()

    @property
    def sizes(self) -> Array:
        return self.rows.sizes

    def measure_rows(self) -> None:
        """Renew the sizes and scales from the values."""
        if self.rows.sizes is not None:
            self.backend.kernel("row_sizes", self.kind)(
                self.backend.strided_grid(self.n, 256), 256,
                self.rows, self.metric.formula == "jaccard", self.rows.sizes, self.rows.scales,
            )  # fmt: skip

    def dense_alike(self, matrix: Array) -> CudaSpace:
        """Return a space of dense rows under the same metric."""
        return CudaSpace(self.backend, matrix, self.metric)

    @cached_property
    def device_frame(self) -> Frame:
        return self.frame._replace(origin=self.backend.to_device(self.frame.origin))

    @cached_property
    def halves(self) -> Halves:
        """The points as the float16 screen holds them."""
        xp, width = self.backend.xp, round_up(self.d, 8)
        floors, slacks = xp.empty(self.n, dtype=np.float32), xp.empty(self.n, dtype=np.float32)
        halves = Halves(xp.empty((self.n, width), dtype=np.float16), floors, slacks, width)
        self.backend.kernel("pack_rows", self.kind)(blocks_for(self.n, 32), 256, self.rows, self.device_frame, halves)
        return halves

    @cached_property
    def _suits_float32(self) -> bool:
        """Whether float32 can hold every product and squared difference, and their sums, as normal numbers."""
        if self.is_sparse or self.dtype != np.float32:
            return False
        smallest, largest = self.backend.extent(self.matrix)
        return largest == 0 or (smallest > 2e-12 and largest < 1e18 / math.sqrt(self.d))

    def _tile_variant(self, other: CudaSpace, float_formulas: tuple[str, ...]) -> tuple[object, ...]:
        formula = self.metric.formula
        in_float = formula in float_formulas and self._suits_float32 and other._suits_float32
        return self.kind, "float" if in_float else "double", METRICS[formula], self.is_sparse

    def pairwise(self, other: Space, dtype: np.dtype) -> Array:
        assert isinstance(other, CudaSpace)
        out = self.backend.xp.empty((self.n, other.n), dtype=dtype)
        kernel = self.backend.kernel("pairwise", *self._tile_variant(other, FLOAT_ACCURATE), C_TYPES[out.dtype])
        grid = blocks_for(self.n, TILE_ROWS) * blocks_for(other.n, TILE_COLUMNS)
        kernel(grid, 256, self.rows, other.rows, self.metric.p, out)
        return out

    def nearest(self, other: Space, k: int, *, skip_self: bool = False) -> tuple[Array, Array]:
        assert isinstance(other, CudaSpace)
        xp, blocks = self.backend.xp, blocks_for(self.n, TILE_ROWS)
        wanted = min(2 * self.backend.multiprocessors // blocks, other.n // max(SHORTEST_SLICE, 8 * k))
        span = round_up(blocks_for(other.n, max(wanted, 1)), TILE_COLUMNS)
        slices = blocks_for(other.n, span)
        distances = xp.full((self.n, slices * k), np.inf)
        indices = xp.full((self.n, slices * k), np.iinfo(np.int64).max, dtype=np.int64)
        jump = _prime_to(span // TILE_COLUMNS, blocks_for(other.n - (slices - 1) * span, TILE_COLUMNS))
        self.backend.kernel("nearest", *self._tile_variant(other, FLOAT_BOUNDED))(
            (blocks, slices),
            256,
            self.rows,
            other.rows,
            self.metric.p,
            k,
            skip_self,
            span,
            jump,
            distances,
            indices,
        )
        if slices == 1:
            return distances, indices
        order = xp.argsort(distances, axis=1, kind="stable")[:, :k]  # Slices are in index order, so ties hold.
        return xp.take_along_axis(distances, order, axis=1), xp.take_along_axis(indices, order, axis=1)

    def squared_distances(self, centres: Array, labels: Array) -> Array:
        backend, xp = self.backend, self.backend.xp
        out, others = xp.empty(self.n), Rows(centres, None, None, None, None, len(centres), self.d)
        if self.is_sparse:
            summaries = (centres.astype(np.float64) ** 2).sum(axis=1), (centres != 0).sum(axis=1)
            kernel = backend.kernel("sparse_gaps", self.kind)
            kernel(backend.strided_grid(self.n, 256), 256, self.rows, others, *summaries, labels, out)
        else:
            lanes = 1 if self.d < 8 else 8
            kernel = backend.kernel("dense_gaps", self.kind, lanes)
            kernel(backend.strided_grid(self.n, 256 // lanes, 32), 256, self.rows, others, labels, out)
        return out

    def assigner(self, k: int) -> Assigner:
        wide = not self.is_sparse and self.d >= TENSOR_COLUMNS
        return CudaAssigner(
            self, k, wide and self.backend.tensor_cores.can_assign(self.dtype, tile_width(k, self.backend.shared_bytes))
        )

    def cluster_sums(self, k: int, weights: Array | None, levels: Levels) -> ClusterSums:
        return CudaClusterSums(self, k, weights, levels)

    def seeder(self, first: int, weights: Array | None, fractions: np.ndarray) -> Seeder:
        if self.is_sparse:
            return PairwiseSeeder(self, first, weights, fractions)
        screened = self.d >= TENSOR_COLUMNS and self.backend.tensor_cores.can_seed(self.dtype)
        return CudaSeeder(self, first, weights, fractions, screened)


def _prime_to(*counts: int) -> int:
    """Return a stride, near the golden section of the first count, that visits every one of each count of tiles."""
    jump = max(1, int(counts[0] * 0.618))
    while math.gcd(jump, math.prod(counts)) != 1:
        jump += 1
    return jump
