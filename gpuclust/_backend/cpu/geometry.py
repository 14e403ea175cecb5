"""A metric as a tree sees it: sums over the points' coordinates, which bound its distances.

Rounding is monotone, so the sum to a box is never above the sum to a point within it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust._backend.cpu.formulas import FORMULAS, reference
from gpuclust._backend.cpu.jit import inlined, specialised
from gpuclust._backend.cpu.memory import load, read
from gpuclust._backend.cpu.vectors import maximum, minimum, power, splat
from gpuclust._backend.metric import SPHERES
from gpuclust._backend.tree import LEAF


class Geometry(NamedTuple):
    step: Callable[..., Any]
    finish: Callable[..., Any]
    is_exact: bool
    """Whether a finished sum is the reference distance. If not, `distance` measures the rows themselves."""
    distance: Callable[..., float]
    widest_sum: Callable[..., Any]
    """(distances, d, p) gives, lane by lane, a sum that no pair within that distance passes."""
    leaf_sums: Callable[..., Any]
    """(points, place, leaf_points, leaf, p) gives the sums from one point to each of a leaf."""


@inlined
def _same(distances: Any, d: int, p: float) -> Any:
    return distances


@inlined
def _squared(distances: Any, d: int, p: float) -> Any:
    return distances * distances * (1 + 1e-15) + 1e-307


@inlined
def _raised(distances: Any, d: int, p: float) -> Any:
    return power(distances * (1 + 1e-13), p) + 1e-307


@inlined
def _between_unit_vectors(distances: Any, d: int, p: float) -> Any:
    return distances * 2.0 + (d + 8) * 2e-15


def _chord(radius: float) -> Callable[..., Any]:
    def widest_sum(distances: Any, d: int, p: float) -> Any:
        """A chord is shorter than its arc."""
        arcs = distances * ((1 + 1e-14) / radius) + 1e-14
        return arcs * arcs

    return widest_sum


@functools.cache
def geometry(formula: str) -> Geometry:
    """Return the geometry of a formula that suits a tree."""
    is_exact = formula != "cosine" and formula not in SPHERES
    step, finish = FORMULAS[formula if is_exact else "sqeuclidean"]
    known = {"euclidean": _squared, "minkowski": _raised, "cosine": _between_unit_vectors}
    widest_sum = specialised(_chord(SPHERES[formula][1]), formula) if formula in SPHERES else known.get(formula, _same)

    def leaf_sums(points: np.ndarray, place: int, leaf_points: np.ndarray, leaf: int, p: float) -> Any:
        sums = splat(0.0, LEAF)
        for c in range(len(points)):
            own = splat(read(points, c * points.shape[1] + place), LEAF)
            sums = step(sums, own, load(leaf_points, c * leaf_points.shape[1] + leaf * LEAF, LEAF), p)
        return sums

    return Geometry(step, finish, is_exact, reference(formula), widest_sum, specialised(leaf_sums, formula))


@inlined
def nearest_in_box(values: Any, boxes: np.ndarray, node: int, c: int) -> Any:
    """Return, lane by lane, the coordinate within a node's box that is nearest to a value."""
    d = boxes.shape[2]
    return minimum(maximum(values, read(boxes, 2 * node * d + c)), read(boxes, (2 * node + 1) * d + c))
