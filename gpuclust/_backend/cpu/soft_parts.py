"""The two ends of the soft step for each kind of component: a block's energies, and its sums.

`write_energies` serves the `LANES` rows from r on. `add_moments` serves the first `count` rows, a multiple of that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._backend.cpu.jit import inlined, specialised
from gpuclust._backend.cpu.memory import gather, load, read, store, write
from gpuclust._backend.cpu.target import PANEL_BYTES, REGISTER_BYTES
from gpuclust._backend.cpu.vectors import absolute, convert, fma, maximum, splat, sqrt, total, where

LANES, REGISTER = PANEL_BYTES // 8, REGISTER_BYTES // 8

BLOCK = 256
"""Rows enough to repay adding up the lanes of each sum."""

STRIDE = BLOCK + 8
"""One cache line more, so that the lines of a panel do not all fall in the same cache sets."""


@inlined
def _add(sums: np.ndarray, at: int, values: Any) -> None:
    write(sums, at, read(sums, at) + total(values))


def _by_column(is_scaled: bool) -> tuple[Callable[..., None], Callable[..., None]]:
    def write_energies(
        panel: np.ndarray, centres: np.ndarray, factors: np.ndarray, r: int, offsets: np.ndarray, shares: np.ndarray
    ) -> None:
        k, d = centres.shape
        for j in range(0, k, 2):
            other = min(j + 1, k - 1)
            first = second = splat(0.0, LANES)
            for c in range(d):
                x = load(panel, c * STRIDE + r, LANES)
                a, b = x - read(centres, j * d + c), x - read(centres, other * d + c)
                first = fma(a * read(factors, j * d + c) if is_scaled else a, a, first)
                second = fma(b * read(factors, other * d + c) if is_scaled else b, b, second)
            store(shares, j * STRIDE + r, first)
            store(shares, other * STRIDE + r, second)

    def add_moments(
        panel: np.ndarray, centres: np.ndarray, shares: np.ndarray, count: int, offsets: np.ndarray, sums: np.ndarray
    ) -> None:
        (k, d), width = centres.shape, sums.shape[1]
        for c in range(d):
            for j in range(k):
                firsts = seconds = splat(0.0, LANES)
                for r in range(0, count, LANES):
                    offset = load(panel, c * STRIDE + r, LANES) - read(centres, j * d + c)
                    share = load(shares, j * STRIDE + r, LANES)
                    if is_scaled:
                        firsts, seconds = firsts + share * offset, fma(share * offset, offset, seconds)
                    else:
                        firsts = fma(share, offset, firsts)
                _add(sums, j * width + 1 + c, firsts)
                if is_scaled:
                    _add(sums, j * width + 1 + d + c, seconds)
        for j in range(k):
            weight = splat(0.0, LANES)
            for r in range(0, count, LANES):
                weight = weight + load(shares, j * STRIDE + r, LANES)
            _add(sums, j * width, weight)

    name = "scaled" if is_scaled else "plain"
    return specialised(write_energies, name), specialised(add_moments, name)


@inlined
def _write_full_energies(
    panel: np.ndarray, centres: np.ndarray, factors: np.ndarray, r: int, offsets: np.ndarray, shares: np.ndarray
) -> None:
    """Four columns of a triangle at a time; one past the last adds nothing."""
    k, d = centres.shape
    for j in range(k):
        for c in range(d):
            store(offsets, c * LANES, load(panel, c * STRIDE + r, LANES) - read(centres, j * d + c))
        energy = splat(0.0, LANES)
        for column in range(0, d, 4):
            spare = d - 1 - column
            y0 = y1 = y2 = y3 = splat(0.0, LANES)
            for c in range(min(column + 4, d)):
                offset, at = load(offsets, c * LANES, LANES), (j * d + c) * d + column
                y0, y1 = fma(offset, read(factors, at), y0), fma(offset, read(factors, at + min(1, spare)), y1)
                y2 = fma(offset, read(factors, at + min(2, spare)), y2)
                y3 = fma(offset, read(factors, at + min(3, spare)), y3)
            for _ in range(min(4, spare + 1)):
                energy, y0, y1, y2 = fma(y0, y0, energy), y1, y2, y3
        store(shares, j * STRIDE + r, energy)


@inlined
def _four_products(a: Any, b: tuple[Any, ...], sums: tuple[Any, ...]) -> tuple[Any, ...]:
    return fma(a, b[0], sums[0]), fma(a, b[1], sums[1]), fma(a, b[2], sums[2]), fma(a, b[3], sums[3])


@inlined
def _four_lines(lines: np.ndarray, at: int) -> tuple[Any, ...]:
    first, second = load(lines, at, REGISTER), load(lines, at + STRIDE, REGISTER)
    return first, second, load(lines, at + 2 * STRIDE, REGISTER), load(lines, at + 3 * STRIDE, REGISTER)


@inlined
def _add_four(sums: np.ndarray, at: int, values: tuple[Any, ...], count: int) -> None:
    _add(sums, at, values[0])
    if count > 1:
        _add(sums, at + 1, values[1])
    if count > 2:
        _add(sums, at + 2, values[2])
    if count > 3:
        _add(sums, at + 3, values[3])


@inlined
def _add_full_moments(
    panel: np.ndarray, centres: np.ndarray, shares: np.ndarray, count: int, offsets: np.ndarray, sums: np.ndarray
) -> None:
    """With offsets scaled by the roots of the shares, the second moments are their products, four by four."""
    (k, d), width, zero = centres.shape, sums.shape[1], splat(0.0, REGISTER)
    for r in range(d * STRIDE, (d + 3) * STRIDE, REGISTER):
        store(offsets, r, zero)
    for j in range(k):
        weight = splat(0.0, LANES)
        for r in range(0, count, LANES):
            weight = weight + load(shares, j * STRIDE + r, LANES)
            store(shares, j * STRIDE + r, sqrt(load(shares, j * STRIDE + r, LANES)))
        _add(sums, j * width, weight)
        for c in range(d):
            firsts = splat(0.0, LANES)
            for r in range(0, count, LANES):
                root = load(shares, j * STRIDE + r, LANES)
                offset = (load(panel, c * STRIDE + r, LANES) - read(centres, j * d + c)) * root
                store(offsets, c * STRIDE + r, offset)
                firsts = fma(offset, root, firsts)
            _add(sums, j * width + 1 + c, firsts)
        for a in range(0, d, 4):
            for b in range(0, a + 1, 4):
                s0 = s1 = s2 = s3 = zero, zero, zero, zero
                for r in range(0, count, REGISTER):
                    left, right = _four_lines(offsets, a * STRIDE + r), _four_lines(offsets, b * STRIDE + r)
                    s0, s1 = _four_products(left[0], right, s0), _four_products(left[1], right, s1)
                    s2, s3 = _four_products(left[2], right, s2), _four_products(left[3], right, s3)
                for line in range(a, min(a + 4, d)):
                    _add_four(sums, j * width + 1 + d + line * d + b, s0, line + 1 - b)
                    s0, s1, s2 = s1, s2, s3


@inlined
def _write_mixed_energies(
    panel: np.ndarray, centres: np.ndarray, factors: np.ndarray, r: int, offsets: np.ndarray, shares: np.ndarray
) -> None:
    (k, numbers), size = centres.shape, len(factors) // len(centres)
    for j in range(k):
        energy, own = splat(0.0, LANES), j * size
        for c in range(numbers):
            offset = load(panel, c * STRIDE + r, LANES) - read(centres, j * numbers + c)
            term = fma(offset * read(factors, own + c), offset, read(factors, own + numbers + c))
            energy = where(absolute(offset) >= 0.0, energy + term, energy)
        for c in range(numbers, len(panel) // STRIDE):
            places = load(panel, c * STRIDE + r, LANES)
            term = gather(factors, convert(maximum(places, 0.0), np.int64) + (own + 2 * numbers))
            energy = where(places >= 0.0, energy + term, energy)
        store(shares, j * STRIDE + r, energy)


@inlined
def _add_mixed_moments(
    panel: np.ndarray, centres: np.ndarray, shares: np.ndarray, count: int, offsets: np.ndarray, sums: np.ndarray
) -> None:
    (k, numbers), width = centres.shape, sums.shape[1]
    for j in range(k):
        weight = splat(0.0, LANES)
        for r in range(0, count, LANES):
            weight = weight + load(shares, j * STRIDE + r, LANES)
        _add(sums, j * width, weight)
        for c in range(numbers):
            firsts = seconds = present = splat(0.0, LANES)
            for r in range(0, count, LANES):
                offset = load(panel, c * STRIDE + r, LANES) - read(centres, j * numbers + c)
                share = where(absolute(offset) >= 0.0, load(shares, j * STRIDE + r, LANES), 0.0)
                offset = where(absolute(offset) >= 0.0, offset, 0.0)
                firsts, seconds, present = (
                    fma(share, offset, firsts),
                    fma(share * offset, offset, seconds),
                    present + share,
                )
            _add(sums, j * width + 1 + c, firsts)
            _add(sums, j * width + 1 + numbers + c, seconds)
            _add(sums, j * width + 1 + 2 * numbers + c, present)
    for c in range(numbers, len(panel) // STRIDE):
        for r in range(count):
            place = read(panel, c * STRIDE + r)
            for j in range(k if place >= 0 else 0):
                at = j * width + 1 + 3 * numbers + int(place)
                write(sums, at, read(sums, at) + read(shares, j * STRIDE + r))


PARTS = {
    "fuzzy": _by_column(False),
    "diagonal": _by_column(True),
    "full": (_write_full_energies, _add_full_moments),
    "mixed": (_write_mixed_energies, _add_mixed_moments),
}
