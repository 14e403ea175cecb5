"""Other libraries' k-means, each set to use every row and, where it can, our start."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster

from ..data import Array, to_host
from ..environment import import_faiss
from ..job import Peer
from ._kmeans_check import Fit, Problem

Call = Callable[[], Fit]


def fit_estimator(estimator: Callable[..., Any], problem: Problem, **options: Any) -> Fit:
    """Fit a class with scikit-learn's interface, stopping early only at a fixed point."""
    X, k, init, iterations = problem
    settings = {"n_clusters": k, "init": init, "n_init": 1, "max_iter": iterations, "tol": 0.0}
    return fitted(estimator(**settings | options, random_state=0).fit(X))


def fitted(model: Any) -> Fit:
    return Fit(model.cluster_centers_, model.labels_, int(model.n_iter_))


def _scikit_learn(problem: Problem) -> Call:
    on_host = problem._replace(X=to_host(problem.X), init=to_host(problem.init))
    return partial(fit_estimator, sklearn.cluster.KMeans, on_host)


def _faiss(problem: Problem) -> Call:
    faiss = import_faiss()
    X, k, init, iterations = problem

    def call() -> Fit:
        every_row = {"min_points_per_centroid": 1, "max_points_per_centroid": len(X)}
        model = faiss.Kmeans(X.shape[1], k, niter=iterations, **every_row)
        model.train(X, init_centroids=init)
        return Fit(model.centroids, model.assign(X)[1], len(model.iteration_stats))

    return call


def _superkmeans(problem: Problem) -> Call:
    from superkmeans import SuperKMeans

    X, k, _, iterations = problem

    def call() -> Fit:
        every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X), "hierarchical": False}
        model = SuperKMeans(k, X.shape[1], iters=iterations, early_termination=False, **every_row)
        centres = model.train(X)
        return Fit(centres, model.assign_training_points(X, centres), iterations)

    return call


def _flash(lloyd: Callable[..., tuple[Array, Array, int]], problem: Problem) -> Call:
    """Adapt the batched call that FlashLib and flash-kmeans share. Their only seeding is random rows."""
    import torch

    X, k, init, iterations = problem

    def upload(array: Array) -> Array:
        return torch.from_dlpack(array).cuda()[None]

    def call() -> Fit:
        x = upload(X)
        start = None if isinstance(init, str) else upload(init).clone()  # FlashLib overwrites it.
        labels, centres, done = lloyd(x, k, max_iters=iterations, tol=0.0, init_centroids=start)
        if isinstance(X, np.ndarray):
            labels.cpu(), centres.cpu()

        def final_labels() -> Array:
            # The labels above predate the last update. One more pass gives those of the returned centres.
            return lloyd(x, k, max_iters=1, tol=0.0, init_centroids=centres.clone())[0][0]

        return Fit(centres[0], final_labels, done)

    return call


def _flashlib(problem: Problem) -> Call:
    from flashlib import flash_kmeans

    return _flash(partial(flash_kmeans, backend="triton"), problem)


def _flash_kmeans(problem: Problem) -> Call:
    from flash_kmeans import batch_kmeans_Euclid

    return _flash(batch_kmeans_Euclid, problem)


def _fastkmeans(problem: Problem) -> Call:
    from fastkmeans import FastKMeans

    X, k, _, iterations = problem

    def call() -> Fit:
        model = FastKMeans(X.shape[1], k, niter=iterations, tol=0.0).fit(X)
        return Fit(model.centroids, model.predict(X), iterations)

    return call


def _cuml(problem: Problem) -> Call:
    from cuml.cluster import KMeans

    # cuML refuses a tolerance of zero.
    return partial(fit_estimator, KMeans, problem, tol=1e-30)


scikit_learn = partial(Peer, "scikit-learn", _scikit_learn, "scikit-learn")
faiss = partial(Peer, "faiss", _faiss, "faiss-cpu")
superkmeans = partial(Peer, "superkmeans", _superkmeans, "superkmeans", sets_objective=False)
flashlib = partial(Peer, "FlashLib", _flashlib, "flashlib")
flash_kmeans = partial(Peer, "flash-kmeans", _flash_kmeans, "flash-kmeans")
fastkmeans = partial(Peer, "fastkmeans", _fastkmeans, "fastkmeans", sets_objective=False)
cuml = partial(Peer, "cuML", _cuml, "cuml", metered=False)
