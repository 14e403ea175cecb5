"""Rows on the CPU, and the kernels that serve each primitive for them."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuclust._backend.cpu import neighbors, pool, rows
from gpuclust._backend.cpu.dense_assign import DenseAssigner
from gpuclust._backend.cpu.dense_tiles import DenseTiles, ScreenedTiles
from gpuclust._backend.cpu.jit import frozen
from gpuclust._backend.cpu.memory import NOTHING
from gpuclust._backend.cpu.screen import pack_records
from gpuclust._backend.cpu.seeder import DenseSeeder
from gpuclust._backend.cpu.sparse_assign import SparseAssigner
from gpuclust._backend.cpu.sparse_tiles import SparseTiles
from gpuclust._backend.cpu.sums import CpuClusterSums
from gpuclust._backend.cpu.tiles import HostTiles, Source, StoredTiles, Tiles
from gpuclust._backend.levels import Levels
from gpuclust._backend.protocol import Assigner, Backend, ClusterSums, Matrix, Metric, Seeder, Space
from gpuclust._backend.seeder import PairwiseSeeder

SCREEN_ROWS, SCREEN_COLUMNS = 16, 512
"""A search of fewer rows, or among fewer, does not repay the packing for the screen."""


class Csr(NamedTuple):
    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


class CpuSpace(Space):
    """Rows in host memory."""

    def __init__(self, backend: Backend, matrix: Matrix, metric: Metric) -> None:
        super().__init__(backend, frozen(matrix) if isinstance(matrix, np.ndarray) else matrix, metric)
        self.stored: int = matrix.nnz if self.is_sparse else matrix.size
        self._sizes = self._measure_rows()
        self.scales = NOTHING
        """What turns each row into its point; empty if that is 1."""
        if metric.is_angular:
            self.scales = np.divide(1, self._sizes, out=np.zeros(self.n), where=self._sizes > 0)

    @property
    def sizes(self) -> np.ndarray:
        return self._sizes

    @cached_property
    def csr(self) -> Csr:
        parts = (
            (self.matrix.data, self.dtype),
            (self.matrix.indices, np.int32),
            (self.matrix.indptr, np.int64),
        )
        return Csr(*(frozen(np.ascontiguousarray(part, dtype)) for part, dtype in parts))

    @cached_property
    def records(self) -> np.ndarray:
        """The points as the int16 screen holds them."""
        return pack_records(self.matrix, self.scales, self.frame)

    def _measure_rows(self) -> np.ndarray:
        formula = self.metric.formula
        if formula not in ("cosine", "jaccard") and not (self.is_sparse and self.metric.is_euclidean):
            return NOTHING
        values, _, starts = (
            self.csr if self.is_sparse else (self.matrix.reshape(-1), None, frozen(np.empty(0, np.int64)))
        )
        sizes = np.empty(self.n)
        pool.run(
            pool.split(self.n, 10 + 2 * self.stored / self.n),
            lambda start, stop, _: rows.row_sizes(values, starts, self.d, formula == "jaccard", start, stop, sizes),
        )
        return sizes

    def dense_alike(self, matrix: np.ndarray) -> CpuSpace:
        """Return a space of dense rows under the same metric."""
        return CpuSpace(self.backend, matrix, self.metric)

    def point_distances(self, distances: np.ndarray) -> np.ndarray:
        """Turn this metric's distances into Euclidean ones between points."""
        if self.metric.formula == "euclidean":
            return distances
        return np.sqrt(2 * distances if self.metric.is_angular else distances)

    def gaps(self, other: CpuSpace, labels: np.ndarray) -> np.ndarray:
        """Return the squared distance from each dense point to the point of `other` that it is labelled with."""
        out, args = np.empty(self.n), (self.matrix, self.scales, other.matrix, other.scales, labels)
        pool.run(
            pool.split(self.n, 8 + self.d / 2),
            lambda start, stop, _: rows.dense_gaps(*args, start, stop, out),
        )
        return out

    def pairwise(self, other: Space, dtype: np.dtype) -> np.ndarray:
        out = np.empty((self.n, other.n), dtype)
        self._source(other, screened=False).fill(out)
        return out

    def nearest(self, other: Space, k: int, *, skip_self: bool = False) -> tuple[np.ndarray, np.ndarray]:
        screened = self.n >= SCREEN_ROWS and other.n >= SCREEN_COLUMNS
        return neighbors.nearest(self._source(other, screened), k, skip_self)

    def _source(self, other: Space, screened: bool) -> Source:
        assert isinstance(other, CpuSpace)
        kind: type[Tiles] = SparseTiles if self.is_sparse else DenseTiles
        if self.metric.formula in ("host", "precomputed"):
            kind = StoredTiles if self.metric.host_tile is None else HostTiles
        elif screened and self.metric.is_euclidean and not self.is_sparse:
            own = other.records
            records = own if other is self else pack_records(self.matrix, self.scales, other.frame)
            return Source(self.n, other.n, ScreenedTiles.cycles(self), lambda: ScreenedTiles(self, other, records))
        return Source(self.n, other.n, kind.cycles(self), lambda: kind(self, other))

    def squared_distances(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if not self.is_sparse:
            return self.gaps(CpuSpace(self.backend, centres, Metric("euclidean")), labels)
        squares, counts = (
            np.einsum("jc,jc->j", centres, centres, dtype=np.float64),
            np.count_nonzero(centres, axis=1),
        )
        out, args = np.empty(self.n), (*self.csr, self.scales, frozen(centres), squares, counts, labels)
        chunks = pool.split(self.n, 10 + 5 * self.stored / self.n)
        pool.run(chunks, lambda start, stop, _: rows.sparse_gaps(*args, start, stop, out))
        return out

    def assigner(self, k: int) -> Assigner:
        return SparseAssigner(self, k) if self.is_sparse else DenseAssigner(self, k)

    def cluster_sums(self, k: int, weights: np.ndarray | None, levels: Levels) -> ClusterSums:
        return CpuClusterSums(self, k, weights, levels)

    def seeder(self, first: int, weights: np.ndarray | None, fractions: np.ndarray) -> Seeder:
        return (PairwiseSeeder if self.is_sparse else DenseSeeder)(self, first, weights, fractions)
