"""Weighted centres of clusters that have been found."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from gpuclust._backend.protocol import Matrix
from gpuclust._backend.space import Space
from gpuclust._core.inputs import to_numpy

BLOCK_PAIRS = 2**22
"""The most distances that are held at once."""


def centroids(matrix: Matrix, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each cluster's weighted mean."""
    rows = np.flatnonzero(labels >= 0)
    shares = weights[rows] / np.bincount(labels[rows], weights[rows])[labels[rows]]
    averaging = sp.csr_array((shares, (labels[rows], rows)), shape=(labels.max() + 1, len(labels)))
    return (averaging @ matrix).toarray() if sp.issparse(matrix) else averaging @ to_numpy(matrix)


def medoid_rows(space: Space, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each cluster's first row with the least weighted sum of distances to the others."""
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max() + 2))
    medoids = np.empty(len(starts) - 1, np.int64)
    for label in range(len(medoids)):
        rows = order[starts[label] : starts[label + 1]]
        members, strengths = space.subset(rows), space.backend.to_device(weights[rows])
        size = max(1, BLOCK_PAIRS // len(rows))
        sums = [
            space.subset(block).pairwise(members, np.dtype(np.float64)) @ strengths
            for block in np.split(rows, range(size, len(rows), size))
        ]
        medoids[label] = rows[int(space.backend.xp.concatenate(sums).argmin())]
    return medoids
