"""Cluster sums stay exact as rows come and go."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp

import gpuclust
from gpuclust._backend.protocol import Metric
from gpuclust._centroid.points import Points
from gpuclust._core.inputs import read_rows
from tests import datasets, reference
from tests.support import cross


def means_after(backend, X, k, history, weights=None):
    """Return the step from centres of all ones, once the rows have had each labelling in turn."""
    sums = Points.read(backend, read_rows(X), weights, Metric("euclidean")).cluster_sums(k)
    for labels in history:
        sums.update(backend.to_device(labels.astype(np.int32)))
    step = sums.means(backend.to_device(np.ones((k, X.shape[1]), X.dtype)), unit=False)
    return step._replace(centres=backend.to_host(step.centres))


def wandering_labels(n, k):
    """Return labellings in which all rows move, then few, then none. The last uses every cluster."""
    rng, last = np.random.default_rng(0), np.arange(n) % k
    almost = np.where(rng.random(n) < 0.03, rng.integers(k, size=n), last)
    return [np.zeros(n), rng.integers(k, size=n), almost, last, last]


KINDS = ("normal", "offset", "outliers_1e15", "outliers_3e38", "uneven_rows", "tiny", "huge", "subnormal")


@pytest.mark.parametrize(("kind", "d", "as_matrix"), cross(KINDS, [3, 8, 1, 33], [np.asarray, sp.csr_array]))
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_means_are_those_of_exact_sums(backend, size, kind, d, as_matrix, dtype):
    X = datasets.awkward(kind, size(150, 2500, 20_001), d, dtype)
    history, weights = wandering_labels(len(X), 5), np.random.default_rng(1).uniform(0.01, 100, len(X))
    step = means_after(backend, as_matrix(X), 5, history, weights)
    assert_array_max_ulp(step.centres, reference.exact_means(X, history[-1], 5, weights).astype(dtype), 4)
    assert_array_equal(step.centres, means_after(backend, as_matrix(X), 5, history[-1:], weights).centres)


@pytest.mark.parametrize(("n", "d", "k"), [(2047, 2, 3), (2049, 2, 600), (20, 530, 3)])
def test_rows_clusters_and_columns_beyond_one_block_are_summed(backend, n, d, k):
    X, history = datasets.normal(n, d, np.float32), wandering_labels(n, k)[1:4]
    expected = reference.exact_means(X, history[-1], k).astype(np.float32)
    assert_array_max_ulp(means_after(backend, X, k, history).centres, expected, 1)


def test_sums_at_the_top_of_their_range_do_not_round(backend, size):
    n = size(2**10, 2**18, 2**22) - 1
    X = np.full((n, 1), np.nextafter(2, 0))
    step = means_after(backend, X, 2, [np.zeros(n), np.arange(n) > 0])
    assert step.centres[0, 0] == X[0, 0]


def test_a_cluster_that_lost_its_weight_is_empty_and_stays_put(backend):
    X, weights = np.array([[0.1], [0.7], [4.0], [9.0]]), np.array([0.3, 0.1, 0.6, 0])
    step = means_after(backend, X, 3, [np.array([0, 0, 0, 2]), np.array([1, 1, 1, 2])], weights)
    assert_array_equal(step.empty, [0, 2])
    assert_allclose(step.centres.ravel(), [1, 2.5, 1], rtol=1e-15)
    assert_allclose(step.shift, 1.5**2, rtol=1e-14)


@pytest.mark.targets("cpu")
@pytest.mark.parametrize("k", [3, 4000], ids=["a copy for each thread", "shared out by cluster"])
@pytest.mark.parametrize("as_matrix", [np.asarray, sp.csr_array])
def test_any_number_of_threads_gives_the_same_exact_sums(backend, three_threads, as_matrix, k):
    X = np.random.default_rng(0).integers(-1000, 1000, (500_003, 40)) / 8
    history = wandering_labels(len(X), k)
    members = sp.csr_array((np.ones(len(X)), (history[-1], np.arange(len(X)))))
    expected, X = members @ X / members.sum(axis=1)[:, None], as_matrix(X)
    for n_threads in (1, 2, 3):
        with gpuclust.config(n_threads=n_threads):
            assert_array_equal(means_after(backend, X, k, history[1:4]).centres, expected)
