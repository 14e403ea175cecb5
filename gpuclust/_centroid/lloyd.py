"""Lloyd's algorithm."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._backend.protocol import Array
from gpuclust._centroid.points import Points
from gpuclust._core.driver import converge
from gpuclust._core.progress import Progress, silent


class Clustering(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    n_iter: int


def lloyd(points: Points, centres: Array, max_iter: int, tol: float, progress: Progress = silent) -> Clustering:
    """Alternate labels and means until the centres' squared shifts sum to at most `tol` (Lloyd, 1982).

    The labels returned are always those of the centres returned.
    """
    unit = points.space.metric.is_angular
    assigner, sums = points.space.assigner(len(centres)), points.cluster_sums(len(centres))
    labels = assigner.assign(centres)

    def iterate() -> bool:
        nonlocal centres, labels
        sums.update(labels)
        step = sums.means(centres, unit=unit)
        if len(step.empty):
            sums.update(refill(points, centres, labels, step.empty))
            step = sums.means(centres, unit=unit)
        centres = step.centres
        labels = assigner.assign(centres)
        return step.shift <= tol

    n_iter = converge(iterate, max_iter, progress, "k-means").n_iter
    return Clustering(centres, labels, points.inertia(centres, labels), n_iter)


def refill(points: Points, centres: Array, labels: Array, empty: np.ndarray) -> Array:
    """Return labels that give each empty cluster one of the rows farthest from their centres."""
    space, backend = points.space, points.space.backend
    distances = space.squared_distances(centres, labels)
    # A row that only rounding parts from its centre would be passed back and forth for ever.
    rounding = 4 * np.finfo(space.dtype if space.metric.is_angular else np.float64).eps
    noise = rounding**2 * (centres.astype(np.float64) ** 2).sum(axis=1)
    distances = distances * (distances > noise[labels])
    if (weights := points.eligible_weights()) is not None:
        distances = distances * (weights > 0)
    farthest = largest(backend.xp, distances, len(empty))
    labels = labels.copy()
    labels[farthest] = backend.to_device(empty[: len(farthest)].astype(np.int32))
    return labels


def largest(xp: Array, values: Array, count: int) -> Array:
    """Return the places of up to `count` positive values, the largest first and equal ones in order."""
    cut = max(len(values) - count, 0)
    places = xp.flatnonzero((values >= xp.partition(values, cut)[cut]) & (values > 0))
    return places[xp.argsort(-values[places], kind="stable")[:count]]
