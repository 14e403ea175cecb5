"""Fuzzy c-means and Gaussian mixtures, for a fixed number of iterations from given centres."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sklearn.mixture
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import gpuclust

from ..data import Array, blobs, namespace, sample_rows, scaled, shape_name, to_host
from ..job import Job, Peer, Quality, growth

ITERATIONS, SAMPLE_ROWS = 20, 5000
FUZZINESS = 2.0


class Problem(NamedTuple):
    X: Array
    centres: Array


class Centres(NamedTuple):
    centres: Array
    iterations: int = ITERATIONS


class Gaussians(NamedTuple):
    weights: Array
    means: Array
    covariances: Array  # A matrix or variances for each component.
    iterations: int = ITERATIONS


def _draw(device: str, n: int, d: int, k: int, scale: float) -> Problem:
    n = scaled(n, scale)
    k = max(1, min(k, n // (4 * d)))
    # Clusters this far apart keep fuzzy centres from collapsing, which would end a fit early.
    X = blobs(device, n, d, k, "float32" if device == "cuda" else "float64", 8.0)
    return Problem(X, X[sample_rows(n, k)])


def _sample(problem: Problem) -> np.ndarray:
    return to_host(problem.X[sample_rows(len(problem.X), SAMPLE_ROWS, seed=1)]).astype(np.float64)


def _check_fuzzy(problem: Problem, answer: Centres) -> Quality:
    """At m = 2 a row's part of the objective is 1 over the sum of its inverse squared distances."""
    inverses = 1 / cdist(_sample(problem), to_host(answer.centres), "sqeuclidean")
    return Quality(objective=float(np.mean(1 / inverses.sum(axis=1))), iterations=answer.iterations)


def _check_mixture(problem: Problem, answer: Gaussians) -> Quality:
    X, parts = _sample(problem), (to_host(part).astype(np.float64) for part in answer[:3])
    logits = [np.log(w) + multivariate_normal.logpdf(X, mean, spread) for w, mean, spread in zip(*parts, strict=True)]
    return Quality(objective=-float(logsumexp(logits, axis=0).mean()), iterations=answer.iterations)


def _our_fuzzy(device: str, problem: Problem) -> Centres:
    model = gpuclust.FuzzyCMeans(len(problem.centres), init=problem.centres, max_iter=ITERATIONS, tol=0, device=device)
    with warnings.catch_warnings(action="ignore"):
        model.fit(problem.X)
    return Centres(model.cluster_centers_, model.n_iter_)


def _scikit_fuzzy(problem: Problem) -> Callable[[], Centres]:
    from skfuzzy import cmeans

    shares = 1 / np.maximum(cdist(problem.centres, problem.X, "sqeuclidean"), 1e-300)
    shares /= shares.sum(axis=0)
    return lambda: Centres(cmeans(problem.X.T, len(shares), FUZZINESS, 0, ITERATIONS, init=shares)[0])


def _fuzzy_c_means(problem: Problem) -> Callable[[], Centres]:
    from fcmeans import FCM

    def call() -> Centres:
        model = FCM(n_clusters=len(problem.centres), max_iter=ITERATIONS, error=1e-9, random_state=0)
        model.fit(problem.X)
        return Centres(model.centers)

    return call


def _plain_cupy(problem: Problem) -> Callable[[], Centres]:
    """The textbook iteration as array calls, in the input's precision."""
    xp, X = namespace("cuda"), problem.X

    def call() -> Centres:
        centres, squares = problem.centres, (X * X).sum(axis=1, keepdims=True)
        for _ in range(ITERATIONS):
            inverses = 1 / xp.maximum(squares - 2 * X @ centres.T + (centres * centres).sum(axis=1), 1e-12)
            weights = (inverses / inverses.sum(axis=1, keepdims=True)) ** 2
            centres = weights.T @ X / weights.sum(axis=0)[:, None]
        return Centres(centres)

    return call


def _unit_start(problem: Problem, kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    k, d = problem.centres.shape
    return (
        np.full(k, 1 / k),
        to_host(problem.centres),
        np.tile(np.eye(d), (k, 1, 1)) if kind == "full" else np.ones((k, d)),
    )


def _fit_mixture(library: Any, kind: str, problem: Problem, **device: str) -> Gaussians:
    start = dict(zip(("weights_init", "means_init", "precisions_init"), _unit_start(problem, kind), strict=True))
    model = library.GaussianMixture(
        len(problem.centres), covariance_type=kind, max_iter=ITERATIONS, tol=0, **start, **device
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit(problem.X)
    return Gaussians(model.weights_, model.means_, model.covariances_, model.n_iter_)


def _daal4py(kind: str, problem: Problem) -> Callable[[], Gaussians]:
    import daal4py

    (weights, means, spreads), storage = _unit_start(problem, kind), "full" if kind == "full" else "diagonal"

    def call() -> Gaussians:
        em = daal4py.em_gmm(len(means), maxIterations=ITERATIONS, accuracyThreshold=0, covarianceStorage=storage)
        found = em.compute(
            problem.X, weights[None].copy(), means.copy(), [np.atleast_2d(each).copy() for each in spreads]
        )
        covariances = np.array(found.covariances).reshape(spreads.shape)
        return Gaussians(found.weights[0], found.means, covariances, int(found.nIterations[0, 0]))

    return call


def _torchgmm(kind: str, problem: Problem) -> Callable[[], Gaussians]:
    import torch
    from torchgmm.bayes import GaussianMixture

    X, means = torch.from_dlpack(problem.X), torch.from_dlpack(problem.centres)
    trainer = {"max_epochs": ITERATIONS, "accelerator": "gpu", "devices": 1, "enable_progress_bar": False}

    def call() -> Gaussians:
        options = {"covariance_type": kind, "init_means": means.clone(), "convergence_tolerance": -1.0}
        fitted = GaussianMixture(len(means), trainer_params=trainer, **options).fit(X)
        model = fitted.model_
        return Gaussians(model.component_probs, model.means, model.covariances, fitted.num_iter_)

    return call


def fuzzy(device: str, n: int, d: int, k: int, *peers: Peer) -> Job:
    name, data = f"fuzzy/{shape_name(n, d)}-k{k}", partial(_draw, device, n, d, k)
    return Job(name, data, partial(_our_fuzzy, device), _check_fuzzy, peers, 1e-3, fixed_iterations=True)


def mixture(device: str, n: int, d: int, k: int, kind: str, *peers: Peer) -> Job:
    name, data = f"mixture/{shape_name(n, d)}-k{k}-{kind}", partial(_draw, device, n, d, k)
    ours = partial(_fit_mixture, gpuclust, kind, device=device)
    return Job(name, data, ours, _check_mixture, peers, 1e-3, fixed_iterations=True)


def _cpu_jobs() -> Iterator[Job]:
    scikit_fuzzy = partial(Peer, "scikit-fuzzy", _scikit_fuzzy, "scikit-fuzzy")
    package = Peer("fuzzy-c-means", _fuzzy_c_means, "fuzzy-c-means", 5, sets_objective=False)
    yield fuzzy("cpu", 200_000, 16, 16, package, scikit_fuzzy(12))
    yield fuzzy("cpu", 300_000, 5, 3, scikit_fuzzy())
    shapes = (
        (100_000, 16, 16, "full", 2),
        (200_000, 32, 32, "diag", 2),
        (300_000, 5, 3, "full", None),
        (10_000, 300, 3, "full", None),
    )
    for n, d, k, kind, target in shapes:
        daal4py = Peer("daal4py", partial(_daal4py, kind), "scikit-learn-intelex", target, sets_objective=False)
        scikit_learn = Peer(
            "scikit-learn", lambda p, kind=kind: partial(_fit_mixture, sklearn.mixture, kind, p), "scikit-learn"
        )
        yield mixture("cpu", n, d, k, kind, daal4py, scikit_learn)
    yield from growth(*(mixture("cpu", n, 16, 16, "diag") for n in (100_000, 1_000_000)))


def _gpu_jobs() -> Iterator[Job]:
    yield fuzzy("cuda", 1_000_000, 32, 64, Peer("plain CuPy", _plain_cupy, target=5))
    for kind in ("diag", "full"):
        torchgmm = Peer("torchgmm", partial(_torchgmm, kind), "torchgmm", 10, sets_objective=False)
        yield mixture("cuda", 1_000_000, 32, 64, kind, torchgmm)


def jobs(device: str) -> Iterator[Job]:
    return _gpu_jobs() if device == "cuda" else _cpu_jobs()
