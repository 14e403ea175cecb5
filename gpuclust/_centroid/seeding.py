"""Ways to choose the first centres. Random numbers come from the host, so a seed means the same on any device."""

from __future__ import annotations

import math

import numpy as np

from gpuclust._backend.protocol import Array, Backend
from gpuclust._centroid.lloyd import lloyd
from gpuclust._centroid.points import Points
from gpuclust._core.inputs import Placed
from gpuclust._core.progress import Progress, silent

PARALLEL_ROUNDS = 5
"""Bahmani et al. found that five rounds of k draws match k-means++."""

CANDIDATE_ITERATIONS = 5
"""Lloyd steps on the weighted candidates, which are few and so nearly free."""


def draw_rows(backend: Backend, masses: Array, fractions: np.ndarray) -> np.ndarray:
    """Draw rows in proportion to their masses, one for each uniform fraction; none if all masses are zero."""
    cumulative = backend.xp.cumsum(masses)
    targets = backend.to_device(fractions) * cumulative[-1]
    rows = backend.to_host(backend.xp.searchsorted(cumulative, targets, side="right"))
    return rows[rows < len(masses)]


def draw_first(points: Points, weights: Array | None, random: np.random.RandomState) -> int:
    """Draw one row in proportion to its weight."""
    fraction = random.random_sample(1)
    if weights is None:
        return int(fraction[0] * points.space.n)
    return int(draw_rows(points.space.backend, weights, fraction)[0])


def greedy_rows(
    points: Points,
    k: int,
    random: np.random.RandomState,
    trials: int | None = None,
    progress: Progress = silent,
) -> Array:
    """Choose rows by greedy k-means++ (Arthur and Vassilvitskii, 2007), using `random` as scikit-learn does."""
    weights = points.eligible_weights()
    first = draw_first(points, weights, random)
    fractions = random.uniform(size=(k - 1, trials or 2 + int(math.log(k))))
    seeder = points.space.seeder(first, weights, fractions)
    for step in progress(range(1, k), "k-means++"):
        seeder.add_seed(step)
    return seeder.seeds


def greedy_centres(points: Points, k: int, random: np.random.RandomState, progress: Progress = silent) -> Array:
    """Start from the rows of greedy k-means++."""
    return points.as_centres(points.space.take(greedy_rows(points, k, random, progress=progress)))


def random_centres(points: Points, k: int, random: np.random.RandomState, progress: Progress = silent) -> Array:
    """Start from distinct rows, drawn in proportion to their weights."""
    space, weights = points.space, points.eligible_weights()
    masses = np.ones(space.n) if weights is None else space.backend.to_host(weights)
    rows = random.choice(space.n, min(k, int(np.count_nonzero(masses))), replace=False, p=masses / masses.sum())
    return points.as_centres(space.take(np.resize(rows, k)))


def parallel_centres(points: Points, k: int, random: np.random.RandomState, progress: Progress = silent) -> Array:
    """Start by k-means|| (Bahmani et al., 2012): draw candidates in a few rounds, then cluster those."""
    space, backend, xp = points.space, points.space.backend, points.space.backend.xp
    weights = points.eligible_weights()
    rows = drawn = np.array([draw_first(points, weights, random)])
    closest, owners = xp.full(space.n, np.inf), xp.zeros(space.n, dtype=np.int32)
    for round_ in progress(range(PARALLEL_ROUNDS + 1), "k-means||"):
        centres = points.as_centres(space.take(drawn))
        labels = space.assigner(len(drawn)).assign(centres)
        distances = space.squared_distances(centres, labels)
        owners = xp.where(distances < closest, labels + (len(rows) - len(drawn)), owners)
        closest = xp.minimum(distances, closest)
        if round_ == PARALLEL_ROUNDS:
            break
        masses = closest if weights is None else closest * weights
        drawn = np.setdiff1d(draw_rows(backend, masses, random.uniform(size=k)), rows)
        if len(drawn) == 0:
            break
        rows = np.concatenate([rows, drawn])
    masses = xp.bincount(owners, weights, len(rows)).astype(np.float64)
    if int(xp.count_nonzero(masses)) < k:  # A few far rows took all the draws, or few rows are distinct.
        return greedy_centres(points, k, random, progress)
    candidates = _weighted_subset(points, rows, masses)
    return lloyd(candidates, greedy_centres(candidates, k, random), CANDIDATE_ITERATIONS, 0.0).centres


def _weighted_subset(points: Points, rows: np.ndarray, masses: Array) -> Points:
    space, backend = points.space, points.space.backend
    matrix = space.matrix[rows] if space.is_sparse else space.take(rows)
    extent = backend.extent(backend.to_device(matrix.data) if space.is_sparse else matrix)
    return Points.of(backend, Placed(matrix, extent), Placed(masses, backend.extent(masses)), space.metric)


SEEDINGS = {"k-means++": greedy_centres, "k-means||": parallel_centres, "random": random_centres}
