"""The soft step (see `soft`): a block of rows goes across the lanes, from energies to shares to sums.

A block is transposed into `panel`, and `shares` holds a line for each component. Every line is `STRIDE` long.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust._backend.cpu import pool
from gpuclust._backend.cpu.formulas import optional
from gpuclust._backend.cpu.functions import exp, log
from gpuclust._backend.cpu.jit import Kernel, frozen, inlined
from gpuclust._backend.cpu.memory import NOTHING, aligned_empty, load, read, store, write
from gpuclust._backend.cpu.soft_parts import BLOCK, LANES, PARTS, STRIDE
from gpuclust._backend.cpu.vectors import fma, maximum, minimum, splat, where
from gpuclust._backend.soft import Components, Moments, SoftLabels

if TYPE_CHECKING:
    from gpuclust._backend.cpu.space import CpuSpace

SUM_BYTES = 2**25
"""Chunks of rows take turns at a fixed number of sums, so that no thread count changes the order of addition."""


class _Scratch(NamedTuple):
    panel: np.ndarray
    offsets: np.ndarray
    shares: np.ndarray
    lines: np.ndarray
    """The block's weights, scores and labels."""


WEIGHTS, SCORES, LABELS = 0, STRIDE, 2 * STRIDE


@inlined
def _responsibilities(shares: np.ndarray, log_weights: np.ndarray, r: int, lines: np.ndarray) -> None:
    best, label = splat(-np.inf, LANES), splat(0.0, LANES)
    for j in range(len(log_weights)):
        logit = fma(minimum(load(shares, j * STRIDE + r, LANES), 1e300), -0.5, read(log_weights, j))
        store(shares, j * STRIDE + r, logit)
        best, label = maximum(logit, best), where(logit > best, j, label)
    total = splat(0.0, LANES)
    for j in range(len(log_weights)):
        share = exp(load(shares, j * STRIDE + r, LANES) - best)
        store(shares, j * STRIDE + r, share)
        total = total + share
    store(lines, SCORES + r, best + log(total))
    store(lines, LABELS + r, label)
    scale = load(lines, WEIGHTS + r, LANES) / total
    for j in range(len(log_weights)):
        store(shares, j * STRIDE + r, load(shares, j * STRIDE + r, LANES) * scale)


@inlined
def _memberships(shares: np.ndarray, k: int, m: float, raised: bool, r: int, lines: np.ndarray) -> None:
    """Ratios to the least energy stay within [0, 1] for any m, and give a row on a centre wholly to it."""
    least, label = splat(np.inf, LANES), splat(0.0, LANES)
    for j in range(k):
        energy = load(shares, j * STRIDE + r, LANES)
        least, label = minimum(energy, least), where(energy < least, j, label)
    total = splat(0.0, LANES)
    for j in range(k):
        energy = load(shares, j * STRIDE + r, LANES)
        ratio = share = where(energy > least, least / energy, 1.0)
        if m != 2:
            share = where(ratio > 1e-300, exp(log(maximum(ratio, 1e-300)) * (1 / (m - 1))), 0.0)
        store(shares, j * STRIDE + r, share * ratio if raised else share)
        total = total + share
    scale = 1.0 / total if m == 2 else exp(log(total) * (1 - m))
    store(lines, SCORES + r, least * scale)
    store(lines, LABELS + r, label)
    scale = load(lines, WEIGHTS + r, LANES) / total * (scale if raised else splat(1.0, LANES))
    for j in range(k):
        store(shares, j * STRIDE + r, load(shares, j * STRIDE + r, LANES) * scale)


@functools.cache
def _kernel(kind: str) -> Kernel:
    write_energies, add_moments = PARTS[kind]
    is_fuzzy = kind == "fuzzy"

    def soft_step(
        X: np.ndarray,
        scales: np.ndarray,
        weights: np.ndarray,
        centres: np.ndarray,
        factors: np.ndarray,
        log_weights: np.ndarray,
        m: float,
        given: np.ndarray,
        start: int,
        stop: int,
        own: _Scratch,
        sums: np.ndarray,
        out: SoftLabels,
    ) -> float:
        """Add to `sums` if there are any, and otherwise write to `out`. Returns the weighted sum of the scores."""
        k, d, (panel, offsets, shares, lines), score = len(centres), X.shape[1], own, 0.0
        for first in range(start, stop, BLOCK):
            count = min(BLOCK, stop - first)
            padded = (count + LANES - 1) // LANES * LANES
            for r in range(padded):
                i = first + min(r, count - 1)
                scale = optional(scales, i)
                for c in range(d):
                    write(panel, c * STRIDE + r, read(X, i * d + c) * scale)
                write(lines, WEIGHTS + r, optional(weights, i) if r < count else 0.0)
                for j in range(k if given.size else 0):
                    write(shares, j * STRIDE + r, read(given, i * k + j) * read(lines, WEIGHTS + r))
            for r in range(0, 0 if given.size else padded, LANES):
                write_energies(panel, centres, factors, r, offsets, shares)
                if is_fuzzy:
                    _memberships(shares, k, m, sums.size > 0, r, lines)
                else:
                    _responsibilities(shares, log_weights, r, lines)
            for r in range(0 if given.size else count):
                score += read(lines, SCORES + r) * read(lines, WEIGHTS + r)
            if sums.size:
                add_moments(panel, centres, shares, padded, offsets, sums)
                continue
            for r in range(count):
                write(out.scores, first + r, read(lines, SCORES + r))
                write(out.labels, first + r, read(lines, LABELS + r))
                for j in range(k if out.shares.size else 0):
                    write(out.shares, (first + r) * k + j, read(shares, j * STRIDE + r))
        return score

    return Kernel(soft_step, kind)


class _Pass:
    """One pass of the kernel over a space's rows."""

    def __init__(self, space: CpuSpace, components: Components, weights: Any, given: Any) -> None:
        k, d = len(components.centres), space.d
        self._kernel, self._shape = _kernel(components.kind), (k, d)
        parts = weights, components.centres, components.factors, components.log_weights
        weights, centres, factors, log_weights = (
            frozen(NOTHING if a is None else np.ascontiguousarray(a)) for a in parts
        )
        given = frozen(NOTHING if given is None else given.reshape(-1))
        self._arguments = (
            space.matrix,
            space.scales,
            weights,
            centres,
            factors.reshape(-1),
            log_weights,
            components.m,
            given,
        )
        self.chunks = pool.split(space.n, 2 * d + k * (4 + components.width / 6), BLOCK)

    def scratch(self) -> _Scratch:
        k, d = self._shape
        sizes = d, d + 4, k, 3
        return _Scratch(*(aligned_empty(lines * STRIDE, np.float64) for lines in sizes))

    def run(self, start: int, stop: int, own: _Scratch, sums: np.ndarray, out: SoftLabels) -> float:
        return self._kernel(*self._arguments, start, stop, own, sums, out)


def soft_step(space: CpuSpace, components: Components, weights: np.ndarray | None, given: np.ndarray | None) -> Moments:
    """See `Space.soft_step`."""
    work, k = _Pass(space, components, weights, given), len(components.centres)
    slots = min(len(work.chunks), 64, max(8, SUM_BYTES // (8 * k * components.width)))
    sums, score, size = np.zeros((slots, k, components.width)), 0.0, len(work.chunks[0])
    unused, stock = SoftLabels(np.empty(0), np.empty(0, np.int32), np.empty(0, space.dtype)), pool.Stock(work.scratch)
    for first in range(0, len(work.chunks), slots):
        score += sum(
            pool.run(
                work.chunks[first : first + slots],
                lambda start, stop, own: work.run(start, stop, own, sums[start // size % slots], unused),
                stock.lend(),
            )
        )
    return Moments.unpack(components, score, sums.sum(axis=0))


def soft_labels(space: CpuSpace, components: Components, with_shares: bool) -> SoftLabels:
    """See `Space.soft_labels`."""
    work, k = _Pass(space, components, None, None), len(components.centres)
    out = SoftLabels(np.empty(space.n), np.empty(space.n, np.int32), np.empty(space.n * k * with_shares, space.dtype))
    pool.run(work.chunks, lambda start, stop, own: work.run(start, stop, own, np.empty((0, 0)), out), work.scratch)
    return out._replace(shares=out.shares.reshape(space.n, k) if with_shares else None)
