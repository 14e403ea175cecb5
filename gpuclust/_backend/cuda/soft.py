"""The soft step on a GPU (see `soft.cu`), a chunk of rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuclust._backend.cuda.launch import blocks_for, round_up
from gpuclust._backend.soft import Components, Moments, SoftLabels
from gpuclust._backend.visits import Array

if TYPE_CHECKING:
    from gpuclust._backend.cuda.space import CudaSpace

CHUNK_SHARES = 2**22
"""32 MB of shares stay in a large GPU's second-level cache between the kernels."""

FEWEST_ROWS, MOST_ROWS = 2**12, 2**20

TILE_ROWS, TILE_COLUMNS = 128, 32
"""As in `soft.cu`."""


class _Chunk(NamedTuple):
    shares: Array
    stride: int
    first: int
    count: int  # type: ignore[assignment]


class _Components(NamedTuple):
    centres: Array
    factors: Array | None
    log_weights: Array | None
    m: float
    k: int


class _Pass:
    """The launches of one pass over a space's rows, bound but for the chunk."""

    def __init__(self, space: CudaSpace, components: Components) -> None:
        backend, k = space.backend, len(components.centres)
        self._space, self._kind, self._width = space, components.kind, components.width
        self._numbers = components.centres.shape[1]
        arrays = (None if array is None else backend.to_device(array) for array in components[:3])
        self._parts = _Components(next(arrays), next(arrays), next(arrays), components.m, k)
        rows = round_up(min(space.n, max(FEWEST_ROWS, min(MOST_ROWS, CHUNK_SHARES // k))), TILE_ROWS)
        self.shares, self.scores = backend.xp.empty((k, rows)), backend.xp.zeros(space.n)

    def chunks(self) -> Iterator[_Chunk]:
        stride = self.shares.shape[1]
        for first in range(0, self._space.n, stride):
            yield _Chunk(self.shares, stride, first, min(stride, self._space.n - first))

    def sharing(self, weights: Array | None, raised: bool, labels: Array | None) -> list[Callable[[_Chunk], None]]:
        space, parts, (k, rows) = self._space, self._parts, self.shares.shape
        kernel, tiles = space.backend.kernel, rows // TILE_ROWS
        if self._kind == "mixed":
            sizes = self._numbers, self._width - 1 - self._numbers
            energies = kernel("mixed_energies", space.kind).bind(
                (tiles, blocks_for(k, 4)), 128, space.rows, parts, *sizes
            )
        elif self._kind == "full":
            energies = kernel("full_energies", space.kind).bind((k, tiles), 256, space.rows, parts)
        else:
            grid = tiles, blocks_for(k, TILE_COLUMNS)
            energies = kernel("column_energies", space.kind, self._kind == "diagonal").bind(
                grid, 256, space.rows, parts
            )
        shares = kernel("share_out", self._kind == "fuzzy")
        return [energies, shares.bind(rows // 64, 256, parts, weights, raised, self.scores, labels)]

    def summing(self) -> tuple[Array, list[Callable[[_Chunk], None]]]:
        space, backend, parts, (k, rows) = self._space, self._space.backend, self._parts, self.shares.shape
        if self._kind == "mixed":
            blocks, most = blocks_for(k * space.d, 128), CHUNK_SHARES // (k * self._width)
            slabs = max(1, min(rows // 32, 16 * backend.multiprocessors // blocks, most))
            sums, kernel = backend.xp.zeros((slabs, k, self._width)), backend.kernel("mixed_moments", space.kind)
            return sums, [kernel.bind((blocks, slabs), 128, space.rows, parts, self._numbers, self._width, sums)]
        lanes = min(32, 1 << (space.d - 1).bit_length())
        blocks, squares = blocks_for(k, 8) * blocks_for(space.d, lanes), k * blocks_for(space.d, 32) ** 2
        slabs = max(1, min(rows // 128, 16 * backend.multiprocessors // (squares if self._kind == "full" else blocks)))
        sums = backend.xp.zeros((slabs, k, self._width))
        kernel = backend.kernel("column_moments", space.kind, self._kind == "diagonal")
        launches = [kernel.bind((blocks, slabs), 32, space.rows, parts, lanes, self._width, sums)]
        if self._kind == "full":
            kernel = backend.kernel("full_moments", space.kind)
            launches.append(kernel.bind((squares, slabs), 64, space.rows, parts, self._width, sums))
        return sums, launches


def soft_step(space: CudaSpace, components: Components, weights: Array | None, given: Array | None) -> Moments:
    """See `Space.soft_step`."""
    work = _Pass(space, components)
    sums, launches = work.summing()
    if given is None:
        launches = work.sharing(weights, True, None) + launches
    for chunk in work.chunks():
        if given is not None:
            rows = slice(chunk.first, chunk.first + chunk.count)
            work.shares[:, : chunk.count] = given[rows].T if weights is None else given[rows].T * weights[rows]
        for launch in launches:
            launch(chunk)
    return Moments.unpack(components, float(work.scores.sum()), sums.sum(axis=0).get())


def soft_labels(space: CudaSpace, components: Components, with_shares: bool) -> SoftLabels:
    """See `Space.soft_labels`."""
    xp, work = space.backend.xp, _Pass(space, components)
    labels = xp.empty(space.n, dtype=np.int32)
    shares = xp.empty((space.n, len(components.centres)), dtype=space.dtype) if with_shares else None
    launches = work.sharing(None, False, labels)
    for chunk in work.chunks():
        for launch in launches:
            launch(chunk)
        if shares is not None:
            shares[chunk.first : chunk.first + chunk.count] = work.shares[:, : chunk.count].T
    return SoftLabels(work.scores, labels, shares)
