"""k-means++ picks scikit-learn's rows, and k-means|| starts as well."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from gpuclust import KMeans, kmeans_plusplus
from tests import datasets, reference
from tests.support import cross


def plain_plusplus(X, k, seed):
    """Greedy k-means++ by direct differences, which scikit-learn's expanded distances cannot stand in for."""
    random = np.random.RandomState(seed)
    seeds = [int(random.random_sample() * len(X))]
    closest = reference.distances(X[seeds], X, "sqeuclidean")[0]
    for _ in range(k - 1):
        cumulative = np.cumsum(closest)
        draws = np.searchsorted(cumulative, random.uniform(size=2 + int(np.log(k))) * cumulative[-1], "right")
        outcomes = np.minimum(reference.distances(X[draws], X, "sqeuclidean"), closest)
        left = outcomes.sum(axis=1)
        best = np.argmax(left <= left.min() + 1e-11 * cumulative[-1])
        seeds.append(draws[best])
        closest = outcomes[best]
    return seeds


@pytest.mark.parametrize(("trials", "d"), cross([None, 1, 9, 16, 17, 35], [9, 2, 70]))
@pytest.mark.parametrize("weighted", [False, True])
def test_the_seeds_are_scikit_learns(device, size, weighted, trials, d):
    X = datasets.blobs(size(270, 5001, 60_001), d, 5)
    weights = np.random.default_rng(0).integers(0, 4, len(X)) * 1.5 if weighted else None
    options = {"sample_weight": weights, "random_state": 7, "n_local_trials": trials}
    centres, rows = kmeans_plusplus(X, size(4, 20, 40), device=device, **options)
    assert_array_equal(rows, cluster.kmeans_plusplus(X, len(rows), **options)[1])
    assert_array_equal(centres, X[rows], strict=True)


@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_seeds_are_scikit_learns(device, size, weighted):
    X = sp.csr_matrix(datasets.sparse(size(100, 2000, 20_000), 30))
    options = {"sample_weight": np.arange(X.shape[0]) % 3.0 if weighted else None, "random_state": 7}
    centres, rows = kmeans_plusplus(X, 6, device=device, **options)
    assert_array_equal(rows, cluster.kmeans_plusplus(X, 6, **options)[1])
    assert_array_equal(centres, X[rows].toarray())


@pytest.mark.parametrize(("kind", "d", "dtype"), cross(datasets.KINDS, [12, 4, 33], ["float32", "float64"]))
def test_awkward_rows_give_the_seeds_of_direct_differences(device, size, kind, d, dtype):
    X, k = datasets.awkward(kind, size(130, 3000, 30_000), d, dtype), size(6, 10, 10)
    assert_array_equal(kmeans_plusplus(X, k, random_state=2, device=device)[1], plain_plusplus(X, k, 2))


def test_a_random_state_is_advanced_as_scikit_learn_advances_it():
    X, ours, theirs = datasets.normal(50, 2), np.random.RandomState(0), np.random.RandomState(0)
    kmeans_plusplus(X, 5, random_state=ours)
    cluster.kmeans_plusplus(X, 5, random_state=theirs)
    assert ours.random_sample() == theirs.random_sample()


@pytest.mark.parametrize(("as_matrix", "d"), [(np.asarray, 2), (np.asarray, 9), (sp.csr_array, 2)])
def test_rows_of_weight_zero_never_seed_even_when_no_other_is_left(device, as_matrix, d):
    weights = np.isin(np.arange(300), [17, 256, 299])
    rows = kmeans_plusplus(as_matrix(datasets.normal(300, d)), 5, sample_weight=weights, device=device)[1]
    assert set(rows) == {17, 256, 299}


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
def test_zero_rows_never_seed_under_cosine(device, init):
    X = np.zeros((60, 3))
    X[[7, 30, 59]] = np.diag([1, 2, 3])
    model = KMeans(3, init=init, n_init=1, max_iter=1, metric="cosine", random_state=0, device=device).fit(X)
    assert_array_equal(model.cluster_centers_[model.labels_[[7, 30, 59]]], np.eye(3))


@pytest.mark.parametrize("as_matrix", [np.asarray, sp.csr_array])
def test_parallel_seeding_finds_every_separate_group(device, size, as_matrix):
    n, k = size(240, 4000, 40_000), size(6, 40, 100)
    X = as_matrix(datasets.blobs(n, 10, k, np.float32, spread=100))
    model = KMeans(k, init="k-means||", max_iter=1, random_state=0, device=device).fit(X)
    assert adjusted_rand_score(np.arange(n) % k, model.labels_) == 1


def test_parallel_seeding_starts_as_well_as_scikit_learns_plusplus():
    X = datasets.blobs(5000, 6, 50, spread=5)
    ours = [KMeans(50, init="k-means||", max_iter=1, random_state=s).fit(X).inertia_ for s in range(5)]
    theirs = [cluster.KMeans(50, max_iter=1, random_state=s).fit(X).inertia_ for s in range(5)]
    assert np.mean(ours) < 1.05 * np.mean(theirs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_clusters": 4}, "n_samples=3 should be >= n_clusters=4"),
        ({"n_local_trials": 0}, "n_local_trials"),
        ({"x_squared_norms": [1.0]}, "x_squared_norms"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        kmeans_plusplus(np.eye(3), **{"n_clusters": 2} | arguments)
