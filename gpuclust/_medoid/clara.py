"""CLARA."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.utils.random import sample_without_replacement

from gpuclust._backend.space import Space
from gpuclust._centroid.points import check_cluster_count
from gpuclust._core.checks import check_integer, check_random
from gpuclust._core.progress import Progress, silent
from gpuclust._medoid.base import MedoidClusterer, nearest_centres
from gpuclust._medoid.searches import faster_pam
from gpuclust._medoid.starts import spread
from gpuclust._medoid.swaps import GAIN_TIE, Medoids, checked_finite, eligible_rows, medoid_cost, with_matrix

SAMPLE_PASSES = 100


def default_sample_size(k: int) -> int:
    """A medoid chosen among m rows of its cluster costs about 1 / m more than the best, in few dimensions."""
    return min(400 + 80 * k, 10_000 + 4 * k)


def clara(
    space: Space, k: int, n_init: int, size: int, random: np.random.RandomState, progress: Progress
) -> np.ndarray:
    """Search samples, each with the best medoids so far, and judge by all rows (Kaufman and Rousseeuw, 1990)."""
    backend, eligible = space.backend, eligible_rows(space, k)
    best, least = random.choice(eligible, k, replace=False), np.inf
    for _ in progress(range(n_init), "CLARA"):
        drawn = sample_without_replacement(space.n, size, random_state=random)
        rows = np.sort(np.concatenate([best, drawn[~np.isin(drawn, best)]])[:size])
        sample = space.subset(rows)
        sample = with_matrix(sample.alike(sample.distances_to(rows)) if space.metric.is_stored else sample, False)
        candidates = np.flatnonzero(np.isin(rows, eligible, assume_unique=True))
        medoids = Medoids(sample, spread(sample, candidates, k, random, silent))
        faster_pam(medoids, candidates, SAMPLE_PASSES, silent)
        found = backend.to_device(rows[medoids.rows])
        cost = checked_finite(backend.to_host(nearest_centres(space, space.subset(found), found)[0])).sum()
        if cost < least * (1 - GAIN_TIE):
            best, least = rows[medoids.rows], cost
    return best


class CLARA(MedoidClusterer):
    """K-medoids for many rows: it searches samples, and scores each result on all rows, in linear time.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : str or callable, default="euclidean"
        As in `pairwise_distances`, or "precomputed" for a dense square matrix. "gower" takes a mixed table.
    metric_params : dict, optional
    n_init : int, default=5
        The number of samples.
    sample_size : int, optional
        By default 400 + 80 n_clusters, up to 10,000 + 4 n_clusters.
    n_jobs : int, optional
        The most CPU threads to use; by default, all.
    verbose : int, default=0
        Above 0, show progress bars.
    random_state : int or RandomState, optional
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Attributes
    ----------
    medoid_indices_ : array of shape (n_clusters,)
        In ascending order. With missing cells, no medoid has more of them than the median row.
    cluster_centers_ : array or table of shape (n_clusters, n_features)
        Those rows, as they were passed.
    labels_ : int32 array of shape (n_samples,)
    inertia_ : float
        The sum of the distances from the rows to their medoids.
    n_features_in_ : int
    feature_names_in_ : array of str
    device_ : str

    Examples
    --------
    >>> from gpuclust import CLARA
    >>> CLARA(2, random_state=0).fit([[0], [1], [2], [8], [9], [10]]).medoid_indices_
    array([1, 4])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_init: int = 5,
        sample_size: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        device: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.n_init = n_init
        self.sample_size = sample_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose medoids among the rows of `X`."""
        with self._fitting(X) as rows:
            n, k, n_init = (
                rows.shape[0],
                check_cluster_count(self.n_clusters, rows),
                check_integer(self.n_init, "n_init"),
            )
            size = (
                default_sample_size(k)
                if self.sample_size is None
                else check_integer(self.sample_size, "sample_size", k)
            )
            size, progress, random = min(size, n), self._progress(), check_random(self.random_state)
            cost = medoid_cost(rows, k, n_init * (k + 3 * size * size / n))._replace(n_bytes=64 * n + 256 * size)
            with self._training_space(rows, cost) as space:
                self._publish_medoids(rows, space, clara(space, k, n_init, size, random, progress))
        return self
