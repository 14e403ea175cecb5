"""Neighbours come in the reference's order: by float64 distance, then by row number."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust import nearest_neighbors
from tests import datasets, reference
from tests.support import cross, full

DTYPES = ("float32", "float64")
METRICS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "hamming", "jaccard")


def check(device, X, k, queries=None, metric="euclidean"):
    with np.errstate(over="ignore"):
        distances, indices = nearest_neighbors(X, k, queries=queries, metric=metric, device=device)
        true_distances, true_indices = reference.neighbors(X, k, queries, metric)
        assert_array_equal(indices, true_indices)
        assert_array_equal(distances, true_distances.astype(X.dtype))
    assert indices.dtype == np.int64


@pytest.mark.parametrize(("metric", "dtype"), cross(METRICS, DTYPES))
def test_ties_go_to_the_lower_row(device, size, metric, dtype):
    X = datasets.awkward("one_decimal", size(140, 600, 2500), 5, dtype) - np.dtype(dtype).type(0.1)
    check(device, X, 7, metric=metric)


@pytest.mark.parametrize(("metric", "dtype"), cross(METRICS, DTYPES[::-1]))
def test_sparse_rows_have_the_same_neighbours(device, size, metric, dtype):
    X = datasets.sparse(size(140, 600, 2500), 14, dtype)
    X.data = X.data.round(1)
    check(device, X, 7, metric=metric)


@pytest.mark.parametrize(("kind", "d", "dtype"), cross(datasets.KINDS, [2, 19, 7], ["float32", "float64"]))
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_awkward_rows_have_the_reference_neighbours(device, size, metric, kind, d, dtype):
    X = datasets.awkward(kind, size(270, 700, 9000), d, dtype)
    check(device, X, 5, X[: size(12, 100, 200)], metric)


@pytest.mark.parametrize("k", [1, 31, 32, 33, 65, full(200), 529])
def test_any_number_of_neighbours_comes_sorted(device, size, k):
    X = datasets.awkward("grid", 530, 4)
    check(device, X, k, X[: size(2, 100, 300)])


def test_all_other_rows_can_be_asked_for(device, size):
    X = datasets.normal(size(35, 520, 700), 3, np.float32)
    check(device, X, len(X) - 1)


@pytest.mark.parametrize("direction", [1, -1])
def test_sorted_rows_are_searched_like_any_others(device, size, direction):
    X = np.sort(datasets.normal(size(300, 2000, 4200), 2, np.float32), axis=0)[::direction]
    check(device, X, 3)


def test_a_row_is_not_its_own_neighbour_but_its_copies_are(device, size):
    n = size(130, 600, 5000)
    _, indices = nearest_neighbors(np.ones((n, 3), np.float32), 2, device=device)
    assert_array_equal(indices, [[1, 2], [0, 2], *[[0, 1]] * (n - 2)])


@pytest.mark.parametrize("kind", ["normal", "grid"])
@pytest.mark.parametrize("n_queries", [1, 17])
def test_few_queries_among_many_rows(device, size, n_queries, kind):
    """A GPU shares the rows out in slices, whose lists are then merged."""
    X = datasets.awkward(kind, size(6301, 30_001, 300_001), 3)
    check(device, X, 9, X[-n_queries:])


def test_queries_far_from_every_row(device, size):
    X = datasets.normal(size(200, 900, 9000), 6, np.float32)
    check(device, X, 4, (datasets.normal(40, 6, seed=1) * np.logspace(0, 37, 40)[:, None]).astype(np.float32))


@pytest.mark.parametrize(("metric", "params"), [("minkowski", {"p": 3}), ("correlation", {})])
def test_powers_and_correlation_agree_with_scipy(device, metric, params):
    X, queries = datasets.normal(600, 6), datasets.normal(20, 6, seed=1)
    matrix = cdist(queries, X, metric, **params)
    distances, indices = nearest_neighbors(X, 4, queries=queries, metric=metric, device=device, **params)
    assert_array_equal(indices, np.argsort(matrix)[:, :4])
    assert_allclose(distances, np.sort(matrix)[:, :4], rtol=1e-12)


def test_a_metric_that_only_scipy_has_finds_neighbours():
    X = datasets.normal(700, 4)
    assert_array_equal(nearest_neighbors(X, 3, metric="canberra")[1], np.argsort(cdist(X, X, "canberra"))[:, 1:4])


@pytest.mark.parametrize("dtype", ["float64", full("float32")])
def test_precomputed_distances_give_the_neighbours_of_their_rows(device, size, dtype):
    X = datasets.awkward("grid", size(140, 600, 1500), 4)
    matrix = cdist(X, X, "cityblock").astype(dtype)
    for queries, rows in ((None, None), (matrix[5:9], X[5:9])):
        found = nearest_neighbors(matrix, 6, queries=queries, metric="precomputed", device=device)
        assert_array_equal(found, reference.neighbors(X, 6, rows, "manhattan"))


def test_dense_queries_search_sparse_rows(device):
    X = datasets.sparse(50, 8)
    check(device, X, 3, datasets.normal(5, 8))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"n_neighbors": 0}, ValueError, "n_neighbors must be at least 1"),
        ({"n_neighbors": 1.5}, TypeError, "n_neighbors must be an integer"),
        ({"n_neighbors": 4}, ValueError, "3 other rows"),
        ({"n_neighbors": 5, "queries": np.eye(4)}, ValueError, "4 rows"),
        ({"queries": np.eye(3)}, ValueError, "queries has 3 columns, but X has 4"),
        ({"queries": np.eye(3), "metric": "precomputed"}, ValueError, "one column for each"),
        ({"X": sp.eye_array(4), "metric": "precomputed"}, ValueError, "Row 0 .* fewer than 1 neighbors"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        nearest_neighbors(**{"X": np.eye(4), "n_neighbors": 1} | arguments)
