"""Threads change the speed and nothing else."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from gpuclust._backend.cpu import pool
from tests import datasets, reference

pytestmark = pytest.mark.usefixtures("three_threads")


def at_each_count(call):
    results = []
    for n_threads in (1, 2, 3):
        with gpuclust.config(device="cpu", n_threads=n_threads):
            results.append(call())
    return results


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: datasets.normal(400_000, 4, np.float32), {}),
        (lambda: datasets.normal(40_000, 70), {"init": "k-means||", "metric": "cosine"}),
        (lambda: datasets.awkward("far_groups", 100_000, 9), {"init": "random"}),
        (lambda: datasets.sparse(30_000, 200, density=0.05), {}),
    ],
    ids=["narrow", "wide", "hard", "sparse"],
)
def test_a_fit_has_the_same_bits_at_any_thread_count(make, options):
    X = make()
    weights = np.random.default_rng(0).random(X.shape[0])
    first, *others = at_each_count(
        lambda: gpuclust.KMeans(24, n_init=1, max_iter=6, random_state=0, **options).fit(X, None, weights)
    )
    assert_array_equal(first.labels_[-5000:], reference.labels(X[-5000:], first.cluster_centers_, first.metric))
    for other in others:
        assert other.cluster_centers_.tobytes() == first.cluster_centers_.tobytes()
        assert_array_equal(other.labels_, first.labels_)
        assert other.inertia_ == first.inertia_


@pytest.mark.parametrize("n_queries", [3, 2000])
def test_neighbours_and_distances_are_the_references_at_any_thread_count(n_queries):
    X = datasets.awkward("one_decimal", 3_000_000 // n_queries, 6, np.float64)
    queries = datasets.awkward("one_decimal", n_queries, 6, np.float64, seed=1)
    matrix, neighbors = reference.distances(queries, X), reference.neighbors(X, 4, queries)
    for found in at_each_count(lambda: gpuclust.nearest_neighbors(X, 4, queries=queries)):
        assert_array_equal(found, neighbors)
    first, *others = at_each_count(lambda: gpuclust.pairwise_distances(queries, X))
    assert np.abs(first - matrix).max() < 1e-15
    assert all(np.array_equal(other, first) for other in others)


CHUNKS = [range(at, at + 1) for at in range(6)]


@pytest.mark.parametrize("n_threads", [1, 2, 3])
def test_exactly_the_configured_threads_work(n_threads):
    together = threading.Barrier(n_threads, timeout=60)

    def task(start, stop, own):
        together.wait()
        return threading.get_ident()

    with gpuclust.config(n_threads=n_threads):
        assert len(set(pool.run(CHUNKS, task))) == n_threads


def test_an_error_in_a_worker_reaches_the_caller():
    caller, failed = threading.get_ident(), threading.Event()

    def task(start, stop, own):
        if threading.get_ident() != caller:
            failed.set()
            raise ZeroDivisionError
        failed.wait(60)

    with pytest.raises(ZeroDivisionError):
        pool.run(CHUNKS, task)
