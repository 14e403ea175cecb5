"""The silhouette, and the k-means variants that choose their own stopping point or number of clusters."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sklearn.cluster
import sklearn.metrics
from scipy.spatial.distance import cdist

import gpuclust

from ..data import Array, blobs, sample_rows, scaled, shape_name, text, to_host
from ..job import Job, Peer, Quality
from ._kmeans_check import Fit, Problem, check

SAMPLE_ROWS = 20
TOLERANCE = {"float32": 1e-5, "float64": 1e-10}
OTHER_START = 0.1


class Labelled(NamedTuple):
    X: Array
    labels: np.ndarray


def _labelled(device: str, n: int, d: int, scale: float) -> Labelled:
    X = blobs(device, scaled(n, scale), d, 16, "float32" if device == "cuda" else "float64")
    return Labelled(X, np.searchsorted([-1, -0.5, 0, 0.5, 1], to_host(X[:, 0])))


def _check_silhouette(data: Labelled, widths: Array) -> Quality:
    X, rows = to_host(data.X), sample_rows(len(data.X), SAMPLE_ROWS)
    sums = np.array([np.bincount(data.labels, distances) for distances in cdist(X[rows], X)])
    sizes, is_own = np.bincount(data.labels), np.arange(sums.shape[1]) == data.labels[rows, None]
    own, nearest = (sums / (sizes - 1))[is_own], np.where(is_own, np.inf, sums / sizes).min(axis=1)
    errors = np.abs(to_host(widths)[rows] - (nearest - own) / np.maximum(own, nearest))
    return Quality(int(np.count_nonzero(~(errors < TOLERANCE[X.dtype.name]))), len(rows))


def silhouette(device: str, n: int, d: int, *peers: Peer, **limits: Any) -> Job:
    def ours(data: Labelled) -> Array:
        return gpuclust.silhouette_samples(*data, device=device)

    return Job(
        f"silhouette/{shape_name(n, d)}", partial(_labelled, device, n, d), ours, _check_silhouette, peers, **limits
    )


def _problem(kind: Callable[..., Array], n: int, d: int, k: int, scale: float, **options: float) -> Problem:
    return Problem(kind("cpu", scaled(n, scale), d, k, "float64", **options), k, "k-means++", 0)


def _fit(estimator: Any, problem: Problem) -> Fit:
    estimator.fit(problem.X)
    return Fit(estimator.cluster_centers_, estimator.labels_)


def _pyclustering_xmeans(problem: Problem) -> Callable[[], Fit]:
    from pyclustering.cluster.xmeans import xmeans

    def call() -> Fit:
        return Fit(np.array(xmeans(problem.X, problem.X[:2], 2 * problem.k, random_state=0).process().get_centers()))

    return call


def minibatch(kind: Callable[..., Array], n: int, d: int, k: int) -> Job:
    def fit(library: Any, problem: Problem, **device: str) -> Fit:
        return _fit(library.MiniBatchKMeans(k, random_state=0, **device), problem)

    peer = Peer("scikit-learn", lambda problem: partial(fit, sklearn.cluster, problem), "scikit-learn")
    name, ours = f"minibatch/{shape_name(n, d)}-k{k}-{kind.__name__}", partial(fit, gpuclust, device="cpu")
    return Job(name, partial(_problem, kind, n, d, k), ours, check, (peer,), OTHER_START)


def _cpu_jobs() -> Iterator[Job]:
    scikit_learn = partial(
        Peer, "scikit-learn", lambda data: partial(sklearn.metrics.silhouette_samples, *data), "scikit-learn"
    )
    yield silhouette("cpu", 20_000, 16, scikit_learn(6), max_bytes=50 * 10**6)
    yield silhouette("cpu", 10_000, 300, scikit_learn())
    yield Job(
        "xmeans/50kx8-k10",
        partial(_problem, blobs, 50_000, 8, 10, sep=15),
        lambda problem: _fit(gpuclust.XMeans(max_clusters=2 * problem.k, random_state=0, device="cpu"), problem),
        check,
        (Peer("pyclustering", _pyclustering_xmeans, "pyclustering", 3, sets_objective=False),),
    )
    yield minibatch(blobs, 50_000, 16, 64)
    yield minibatch(text, 50_000, 20_000, 20)


def _our_cpu_path(data: Labelled) -> Callable[[], Array]:
    X = to_host(data.X)
    gpuclust.silhouette_samples(X[:400], data.labels[:400], device="cpu")  # Compiles, since it is timed only once.
    return partial(gpuclust.silhouette_samples, X, data.labels, device="cpu")


def _gpu_jobs() -> Iterator[Job]:
    yield silhouette("cuda", 200_000, 32, Peer("gpuclust on the CPU", _our_cpu_path, target=50, on_host=True))
    yield silhouette("cuda", 1_000_000, 32)


def jobs(device: str) -> Iterator[Job]:
    return _gpu_jobs() if device == "cuda" else _cpu_jobs()
