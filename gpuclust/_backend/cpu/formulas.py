"""The reference arithmetic of each metric, on float64 vectors of any width.

`step` adds one column to a running sum, and `finish` turns the sum into the distance. A column that is zero in both
rows changes no sum, which is what lets sparse rows skip it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust._backend.cpu.jit import inlined, specialised
from gpuclust._backend.cpu.memory import load_doubles, read
from gpuclust._backend.cpu.target import REGISTER_BYTES
from gpuclust._backend.cpu.vectors import absolute, fma, lane, maximum, minimum, power, splat, sqrt, total, where
from gpuclust._backend.metric import SPHERES

DOUBLES = max(4, REGISTER_BYTES // 8)
"""The lanes of a loop along one row."""


class Formula(NamedTuple):
    step: Callable[..., Any]
    finish: Callable[..., Any]


@inlined
def add_square(running: Any, a: Any, b: Any, p: float) -> Any:
    difference = a - b
    return running + difference * difference


@inlined
def add_gap(running: Any, a: Any, b: Any, p: float) -> Any:
    return running + absolute(a - b)


@inlined
def keep_widest_gap(running: Any, a: Any, b: Any, p: float) -> Any:
    return maximum(absolute(a - b), running)


@inlined
def add_power(running: Any, a: Any, b: Any, p: float) -> Any:
    return running + power(absolute(a - b), p)


@inlined
def add_product(running: Any, a: Any, b: Any, p: float) -> Any:
    return running + a * b


@inlined
def add_fused_product(running: Any, a: Any, b: Any, p: float) -> Any:
    return fma(a, b, running)


@inlined
def count_mismatch(running: Any, a: Any, b: Any, p: float) -> Any:
    return where(a != b, running + 1.0, running)


@inlined
def count_shared(running: Any, a: Any, b: Any, p: float) -> Any:
    return running + where(a != 0.0, 1.0, 0.0) * where(b != 0.0, 1.0, 0.0)


@inlined
def as_is(running: Any, size_a: Any, size_b: Any, d: int, p: float) -> Any:
    return running


@inlined
def square_root(running: Any, size_a: Any, size_b: Any, d: int, p: float) -> Any:
    return sqrt(running)


@inlined
def expanded_root(running: Any, size_a: Any, size_b: Any, d: int, p: float) -> Any:
    """The sizes are squared lengths. NaN marks a pair whose subtraction loses more than 8 bits."""
    lengths = size_b + size_a
    square = lengths - running * 2.0
    return where(square * 256.0 > lengths, sqrt(square), np.nan)


@inlined
def pth_root(running: Any, size_a: Any, size_b: Any, d: int, p: float) -> Any:
    return power(running, 1.0 / p)


@inlined
def one_minus_cosine(running: Any, size_a: Any, size_b: Any, d: int, p: float) -> Any:
    """A zero row is at distance 1 from everything."""
    lengths = size_b * size_a
    return where(lengths > 0.0, 1.0 - maximum(minimum(running / lengths, 1.0), -1.0), 1.0)


@inlined
def share_of_columns(running: Any, size_a: Any, size_b: Any, d: int, p: float) -> Any:
    return running / d


@inlined
def share_of_union(running: Any, size_a: Any, size_b: Any, d: int, p: float) -> Any:
    union = size_b + size_a - running
    return where(union > 0.0, (union - running) / union, 0.0)


FORMULAS = {
    "euclidean": Formula(add_square, square_root),
    "expanded": Formula(add_fused_product, expanded_root),
    "sqeuclidean": Formula(add_square, as_is),
    "manhattan": Formula(add_gap, as_is),
    "chebyshev": Formula(keep_widest_gap, as_is),
    "minkowski": Formula(add_power, pth_root),
    "cosine": Formula(add_product, one_minus_cosine),
    "hamming": Formula(count_mismatch, share_of_columns),
    "jaccard": Formula(count_shared, share_of_union),
}


@inlined
def optional(values: np.ndarray, i: int) -> float:
    """Return `values[i]`, where an empty array stands for all ones."""
    return read(values, i) if values.size else 1.0


@inlined
def _weigh(sums: Any, term: Any, counts: Any, weight: float) -> Any:
    return where(counts, sums[0] + term * weight, sums[0]), where(counts, sums[1] + weight, sums[1])


@inlined
def add_ruled_gap(sums: Any, a: Any, b: Any, rule: tuple[float, float, float]) -> Any:
    return _weigh(sums, minimum(absolute(a - b), rule[1]), a + b > rule[2], rule[0])


@inlined
def add_ruled_square(sums: Any, a: Any, b: Any, rule: tuple[float, float, float]) -> Any:
    gap = minimum(absolute(a - b), rule[1])
    return _weigh(sums, gap * gap, a + b > rule[2], rule[0])


@inlined
def ruled_mean(sums: Any, size_a: Any, size_b: Any, d: int, p: tuple[np.ndarray, float]) -> Any:
    return where(sums[1] > 0.0, sums[0] * read(p[0], 3 * d) / sums[1], p[1])


@inlined
def ruled_root(sums: Any, size_a: Any, size_b: Any, d: int, p: tuple[np.ndarray, float]) -> Any:
    return where(sums[1] > 0.0, sqrt(sums[0] * (read(p[0], 3 * d) / sums[1])), p[1])


RULED_FORMULAS = {
    "ruled_gaps": Formula(add_ruled_gap, ruled_mean),
    "ruled_squares": Formula(add_ruled_square, ruled_root),
}
"""These keep two sums, of terms and of weights. Their `p` is (rules, the distance if no column counts), and a step
gets its own column's rule. Only dense tiles use them."""


def _on_sphere(half_turn: float, radius: float) -> Callable[..., float]:
    per_unit = math.pi / half_turn / 2

    def distance(X: np.ndarray, i: int, x_size: float, Y: np.ndarray, j: int, y_size: float, p: float) -> float:
        """The haversine formula; past a quarter turn, where it loses bits, the one for the antipode."""
        north, other_north = np.float64(read(X, 2 * i)), np.float64(read(Y, 2 * j))
        east = np.float64(read(X, 2 * i + 1)) - np.float64(read(Y, 2 * j + 1))
        east = (east - 2 * half_turn * np.rint(east / (2 * half_turn))) * per_unit
        up, across = math.sin((north - other_north) * per_unit), math.sin(east)
        share = up * up + x_size * y_size * across * across
        if share <= 0.5:
            return 2 * math.asin(math.sqrt(share)) * radius
        up, across = math.sin((north + other_north) * per_unit), math.cos(east)
        return (math.pi - 2 * math.asin(math.sqrt(up * up + x_size * y_size * across * across))) * radius

    return distance


def _by_steps(step: Callable[..., Any], finish: Callable[..., Any]) -> Callable[..., float]:
    def distance(X: np.ndarray, i: int, x_size: float, Y: np.ndarray, j: int, y_size: float, p: float) -> float:
        d, running = X.shape[1], splat(0.0, 1)
        for c in range(d):
            running = step(
                running, splat(np.float64(read(X, i * d + c)), 1), splat(np.float64(read(Y, j * d + c)), 1), p
            )
        return lane(finish(running, x_size, splat(y_size, 1), d, p), 0)

    return distance


@functools.cache
def reference(formula: str) -> Callable[..., float]:
    """Return the function that measures one pair of dense rows."""
    return specialised(_on_sphere(*SPHERES[formula]) if formula in SPHERES else _by_steps(*FORMULAS[formula]), formula)


@inlined
def squared_gap(X: np.ndarray, i: int, x_scale: float, Y: np.ndarray, j: int, y_scale: float) -> float:
    """Return the squared distance between two scaled rows, to float64 rounding but not in the reference order."""
    d = X.shape[1]
    running = splat(0.0, DOUBLES)
    for c in range(0, d, DOUBLES):
        difference = (
            load_doubles(X, i * d + c, d - c, DOUBLES) * x_scale - load_doubles(Y, j * d + c, d - c, DOUBLES) * y_scale
        )
        running = fma(difference, difference, running)
    return total(running)
