"""Shared nearest neighbour clustering."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from gpuclust._backend.protocol import Array, Backend
from gpuclust._backend.visits import NOBODY
from gpuclust._core.checks import check_integer
from gpuclust._core.labels import number_roots
from gpuclust._core.progress import counter
from gpuclust._density.base import DensityClusterer
from gpuclust._density.dbscan import DensityClusters
from gpuclust._metrics.distances import check_neighbor_count, connected_neighbors, search_cost


def shared_neighbor_clusters(backend: Backend, neighbors: Array, min_shared: int, min_samples: int) -> DensityClusters:
    """Run DBSCAN on the rows whose similarity is at least `min_shared` (Ertoz, Steinbach and Kumar, 2003)."""
    xp, (n, k) = backend.xp, neighbors.shape
    neighbors = xp.sort(neighbors.astype(np.int32), axis=1)
    is_similar = backend.shared_counts(neighbors) >= min_shared
    is_core = 1 + is_similar.sum(axis=1) >= min_samples
    to_core = is_similar & is_core[neighbors]
    parents = xp.arange(n, dtype=np.int32)
    edges = xp.flatnonzero(to_core & is_core[:, None] & (neighbors < parents[:, None]))
    backend.union(parents, (edges // k).astype(np.int32), neighbors.reshape(-1)[edges])
    backend.flatten(parents)
    core_labels = number_roots(xp, xp.where(is_core, parents, np.int32(-1)))
    least = xp.where(to_core, core_labels[neighbors], np.int32(NOBODY)).min(axis=1)
    return DensityClusters(xp.where(is_core | (least == NOBODY), core_labels, least), is_core)


class SNN(DensityClusterer):
    """Shared nearest neighbour clustering, for clusters of unequal density.

    Two rows that are each among the other's `n_neighbors` nearest have a similarity of 1 + the number of neighbours
    they share; any other pair has 0. DBSCAN then runs with "similar enough" in place of "within eps".

    Parameters
    ----------
    n_neighbors : int, default=20
        The length of each row's list of nearest other rows.
    min_shared : int, default=7
        The least similarity that makes two rows neighbours.
    min_samples : int, default=10
        A row is core if this many rows, itself included, are that similar to it.
    metric : str or callable, default="euclidean"
        As in `pairwise_distances`, or "precomputed" for a square matrix or a sparse graph of distances.
    metric_params : dict, optional
    n_jobs : int, optional
        The most CPU threads to use; by default, all.
    verbose : int, default=0
        Above 0, show a progress bar.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Noise is -1. In `predict`, a training row's label reaches as far as the last of its neighbours.
    core_sample_indices_ : array of shape (n_core_samples,)
    n_features_in_ : int
    feature_names_in_ : array of str
    device_ : str

    Examples
    --------
    >>> from gpuclust import SNN
    >>> X = [[0], [1], [2], [100], [120], [140], [900]]
    >>> SNN(2, min_shared=2, min_samples=3).fit_predict(X)
    array([ 0,  0,  0,  1,  1,  1, -1])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        min_shared: int = 7,
        min_samples: int = 10,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        device: str = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.min_shared = min_shared
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`."""
        with self._fitting(X) as rows:
            k, min_shared, min_samples = (
                check_integer(getattr(self, name), name) for name in ("n_neighbors", "min_shared", "min_samples")
            )
            if min_shared > k or min_samples > k + 1:
                raise ValueError(
                    f"With n_neighbors={k}, min_shared can be at most {k} and min_samples at most {k + 1}; got "
                    f"{min_shared} and {min_samples}, so every row would be noise."
                )
            check_neighbor_count(k, rows, excludes_self=True)
            with self._training_space(rows, search_cost(rows, rows, 2 * k)) as space:
                backend, advance = space.backend, counter(self._progress(), 2, "SNN")
                distances, neighbors = connected_neighbors(space, k)
                advance(1)
                labels, is_core = shared_neighbor_clusters(backend, neighbors, min_shared, min_samples)
                # Ties go by row number, so a later copy is in nobody's list. It belongs where the first does.
                labels = backend.xp.where((distances[:, -1] == 0) & (labels < 0), labels[neighbors[:, 0]], labels)
                advance(1)
                self.labels_ = rows.deliver(backend, labels.astype(np.int64))
                self.core_sample_indices_ = rows.deliver(backend, backend.xp.flatnonzero(is_core))
                self._remember(rows, backend, labels, distances[:, -1].copy())
        return self
