"""Finds neighbouring clusters with no valley between them.

Spheres fit a long or heavy-tailed cluster better in pieces, so a criterion built on them cuts it up. Between such
pieces the rows do not thin out, as they do between two clusters.
"""

from __future__ import annotations

import numpy as np

from gpuclust._backend.metric import Metric
from gpuclust._backend.protocol import Array
from gpuclust._centroid.lloyd import Clustering
from gpuclust._centroid.points import Points

STEPS = 4
"""Rows are counted at both centres, and at each quarter of the way between."""

SHALLOW = 0.8
"""The least count between, as a share of the lesser at the ends, that makes no valley. Two Gaussians that are just
worth parting by BIC have 0.72."""


def unparted_pairs(points: Points, clustering: Clustering) -> list[tuple[int, int]]:
    """Return disjoint pairs, each a cluster and its nearest, along whose line the rows never thin out."""
    backend, centres = points.space.backend, clustering.centres
    space = backend.space(centres, Metric("euclidean"))
    gaps, nearest = (backend.to_host(found)[:, 0] for found in space.nearest_others(1))
    waiting = sorted({(gaps[i], min(i, j), max(i, j)) for i, j in enumerate(nearest.tolist()) if gaps[i] > 0})
    own, found = points.space.squared_distances(centres, clustering.labels), []
    while waiting:
        partners, lengths, tried = np.arange(len(gaps), dtype=np.int32), np.ones(len(gaps)), []
        for gap, i, j in waiting:
            if partners[i] == i and partners[j] == j:
                partners[[i, j]], lengths[[i, j]] = (j, i), gap
                tried.append((i, j))
        counts = _counts_towards(points, clustering, own, partners, lengths)
        for i, j in tried:
            line = counts[i] + counts[j, ::-1]
            if line[1:-1].min() > SHALLOW * min(line[0], line[-1]):
                found.append((i, j))
        used = {cluster for pair in found for cluster in pair}
        waiting = [(gap, i, j) for gap, i, j in waiting if partners[i] != j and not used & {i, j}]
    return found


def _counts_towards(
    points: Points, clustering: Clustering, own: Array, partners: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Weigh each cluster's rows by how many steps along the line to its partner they lie."""
    backend, xp, labels = points.space.backend, points.space.backend.xp, clustering.labels
    other = points.space.squared_distances(clustering.centres, backend.to_device(partners)[labels])
    along = 0.5 + (own - other) / backend.to_device(2 * lengths**2)[labels]
    steps = xp.clip(xp.rint(STEPS * along), -1, STEPS).astype(np.int32) + 1
    counts = xp.bincount(labels * (STEPS + 2) + steps, points.weights, len(partners) * (STEPS + 2))
    return backend.to_host(counts).reshape(-1, STEPS + 2)[:, 1:]
