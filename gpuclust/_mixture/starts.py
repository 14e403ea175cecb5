"""The ways to start a Gaussian mixture. Each uses its random numbers as scikit-learn's of the same name does."""

from __future__ import annotations

import numpy as np

from gpuclust._backend.protocol import Array
from gpuclust._centroid.lloyd import lloyd
from gpuclust._centroid.points import Points
from gpuclust._centroid.seeding import greedy_centres
from gpuclust._core.progress import Progress
from gpuclust._mixture.covariance import Covariance
from gpuclust._mixture.em import Estimate, estimate_from_shares

KMEANS_ITERATIONS, KMEANS_TOL = 300, 1e-4
"""The defaults of KMeans."""


def from_kmeans(
    points: Points, shape: Covariance, regulariser: float, random: np.random.RandomState, progress: Progress
) -> Estimate:
    """Give each component one cluster of k-means."""
    backend, seeds = points.space.backend, greedy_centres(points, shape.k, random, progress)
    centres, labels, _, _ = lloyd(points, seeds, KMEANS_ITERATIONS, KMEANS_TOL * points.mean_variance(), progress)

    def shares(start: int, stop: int) -> Array:
        return (labels[start:stop, None] == backend.xp.arange(shape.k, dtype=np.int32)).astype(np.float64)

    return estimate_from_shares(points, shares, backend.to_host(centres).astype(np.float64), shape, regulariser)


def from_random_shares(
    points: Points, shape: Covariance, regulariser: float, random: np.random.RandomState, progress: Progress
) -> Estimate:
    """Share out each row at random."""
    backend = points.space.backend
    mean = backend.to_host(points.means(backend.xp.zeros(points.space.n, dtype=np.int32), 1)).astype(np.float64)

    def shares(start: int, stop: int) -> Array:
        drawn = random.uniform(size=(stop - start, shape.k))
        return backend.to_device(drawn / drawn.sum(axis=1, keepdims=True))

    return estimate_from_shares(points, shares, np.repeat(mean, shape.k, axis=0), shape, regulariser)


def from_random_rows(
    points: Points, shape: Covariance, regulariser: float, random: np.random.RandomState, progress: Progress
) -> Estimate:
    """Put each component on one random row of positive weight."""
    space, rows = points.space, points.eligible_rows()
    drawn = np.resize(random.choice(rows, min(shape.k, len(rows)), replace=False), shape.k)
    return _on_rows(points, space.take(drawn), shape, regulariser)


def from_seeds(
    points: Points, shape: Covariance, regulariser: float, random: np.random.RandomState, progress: Progress
) -> Estimate:
    """Put each component on one seed of k-means++."""
    return _on_rows(points, greedy_centres(points, shape.k, random, progress), shape, regulariser)


def _on_rows(points: Points, rows: Array, shape: Covariance, regulariser: float) -> Estimate:
    """A tied covariance starts as narrow as the others. scikit-learn's grows with n and with the data's offset."""
    weights, means = np.full(shape.k, 1 / points.space.n), points.space.backend.to_host(rows).astype(np.float64)
    return Estimate(weights, means, shape.pool(shape.each(np.zeros(shape.shape)), weights, regulariser), True)


STARTS = {
    "kmeans": from_kmeans,
    "k-means++": from_seeds,
    "random": from_random_shares,
    "random_from_data": from_random_rows,
}
