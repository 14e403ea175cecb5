"""DBSCAN against scikit-learn, and against its definition where scikit-learn's arithmetic is not exact."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.neighbors import radius_neighbors_graph

from gpuclust import DBSCAN
from tests import datasets, reference
from tests.reference import density
from tests.support import full


def eps_between_distances(D, count=5, share=0.6):
    return np.quantile(density.core_distances(D, count), share) * (1 + 1e-4)


def assert_same(model, theirs):
    assert_array_equal(model.labels_, theirs.labels_)
    assert_array_equal(model.core_sample_indices_, theirs.core_sample_indices_)


@pytest.mark.parametrize("d", [1, 2, full(3), full(5), 8, full(17), full(64), full(65), 256])
@pytest.mark.parametrize("dtype", [np.float32, full(np.float64)])
def test_labels_and_core_rows_are_scikit_learns(device, size, route, dtype, d):
    X = datasets.uneven_blobs(size(130, 1500, 4000), d, dtype, seed=d)
    eps = eps_between_distances(cdist(X, X))
    model, theirs = DBSCAN(eps, device=device).fit(X), cluster.DBSCAN(eps).fit(X.astype(np.float64))
    assert theirs.labels_.max() > 0 > theirs.labels_.min()
    assert_same(model, theirs)
    assert_array_equal(model.components_, theirs.components_)


@pytest.mark.targets("cpu", "cuda")
@pytest.mark.parametrize(("d", "eps"), [(2, 0.04), (3, 0.2)])
def test_many_rows_get_scikit_learns_labels_by_the_automatic_route(device, size, d, eps):
    X = datasets.uneven_blobs(size(0, 40_000, 150_000), d, np.float32)
    assert_same(DBSCAN(eps, device=device).fit(X), cluster.DBSCAN(eps).fit(X.astype(np.float64)))


@pytest.mark.targets("cpu", "cuda")
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("cosine", {}),
        full("cityblock", {}),
        full("chebyshev", {}),
        full("correlation", {}),
        full("minkowski", {"p": 1.5}),
        full("minkowski", {"p": 0.5}),
    ],
)
@pytest.mark.filterwarnings("ignore:Mind that for 0 < p < 1")
def test_other_metrics_give_scikit_learns_labels(device, route, metric, options):
    X = datasets.uneven_blobs(600, 4)
    eps = eps_between_distances(cdist(X, X, metric, **options))
    theirs = cluster.DBSCAN(eps, metric=metric, **options).fit(X)
    assert_same(DBSCAN(eps, metric=metric, device=device, **options).fit(X), theirs)


@pytest.mark.parametrize("metric", ["canberra", "seuclidean", lambda a, b: abs(a - b).max()])
def test_a_metric_from_scipy_or_a_function_gives_the_definitions_labels(metric):
    X = datasets.uneven_blobs(120, 3)
    D = cdist(X, X, metric, **({"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {}))
    eps = eps_between_distances(D)
    assert_array_equal(DBSCAN(eps, metric=metric).fit_predict(X), density.dbscan(D, eps, 5)[0])


def test_mahalanobis_takes_a_covariance_as_in_scikit_learns_trees():
    X = datasets.uneven_blobs(200, 2)
    options = {"eps": 0.1, "metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}, "algorithm": "ball_tree"}
    assert_same(DBSCAN(**options).fit(X), cluster.DBSCAN(**options).fit(X))


LINE = np.array([0, 1, 2, 3, 4, 10, 11, 12, 13, 30.0])


@pytest.mark.parametrize(
    ("labels", "violation"),
    [
        ([0, 0, 0, 0, 0, 1, 1, 1, 1, -1], None),
        ([7, 7, 7, 7, 7, 2, 2, 2, 2, -1], None),
        ([-1, 0, 0, 0, 0, 1, 1, 1, 1, -1], "a reachable row is noise"),
        ([0, 0, 0, 2, 2, 1, 1, 1, 1, -1], "a cluster is split"),
        ([0, 0, 0, 0, 1, 1, 1, 1, 1, -1], "a row is out of its cluster's reach"),
        ([0, 0, 0, 0, 0, 1, 1, 1, 1, 2], "a row is out of its cluster's reach"),
        ([0, 0, 0, 0, 0, 0, 0, 0, 0, -1], "two clusters are merged"),
    ],
)
def test_the_verifier_rejects_each_kind_of_wrong_labelling(labels, violation):
    assert density.dbscan_violation(abs(LINE[:, None] - LINE), 1, 3, np.array(labels)) == violation


@pytest.mark.parametrize("d", [1, 20])
def test_bursts_of_unix_times_stay_apart(device, route, d):
    X = np.zeros((80, d))
    X[:, 0] = 1.7e9 + np.arange(80) + 7 * (np.arange(80) // 10)
    labels = DBSCAN(2, min_samples=2, device=device).fit_predict(X)
    assert density.dbscan_violation(reference.distances(X, X), 2, 2, labels) is None
    assert_array_equal(labels, np.arange(80) // 10)


@pytest.mark.parametrize("d", [2, 20])
def test_a_pair_at_exactly_eps_is_a_cluster_and_just_beyond_it_is_not(device, size, route, d):
    n = size(40, 400, 400)
    X = np.tile(np.random.default_rng(0).uniform(16, 31, (n, d)), (2, 1))
    X[:, 1] += np.tile(np.arange(n), 2) * 20
    X[n:, 0] += 0.25
    labels = DBSCAN(0.25, min_samples=2, device=device).fit_predict(X)
    assert density.dbscan_violation(reference.distances(X, X), 0.25, 2, labels) is None
    assert_array_equal(labels, np.tile(np.arange(n), 2))
    assert (DBSCAN(np.nextafter(0.25, 0), min_samples=2, device=device).fit_predict(X) == -1).all()


def test_a_border_row_takes_the_lowest_label_not_the_nearest(device):
    X = np.array([[12.0], [12.5], [13], [13.5], [3.1], [2], [1.5], [1], [7.4]], np.float32)
    assert_array_equal(DBSCAN(4.7, min_samples=4, device=device).fit_predict(X), [0, 0, 0, 0, 1, 1, 1, 1, 0])


@pytest.mark.parametrize(("low", "high", "step"), [(0, 3, 1), (-2, 5, 1), (1, 12, 0.125)])
def test_zero_negative_and_fractional_weights_count_as_in_scikit_learn(device, size, route, low, high, step):
    X = datasets.uneven_blobs(size(130, 800, 3000), 2, np.float32)
    weights, eps = np.random.default_rng(0).integers(low, high, len(X)) * step, eps_between_distances(cdist(X, X))
    theirs = cluster.DBSCAN(eps).fit(X.astype(np.float64), sample_weight=weights)
    assert_same(DBSCAN(eps, device=device).fit(X, sample_weight=weights), theirs)


def test_a_weight_is_as_good_as_repeating_the_row(device, route):
    X, weights = datasets.uneven_blobs(90, 2, np.float32), np.random.default_rng(0).integers(1, 4, 90)
    model = DBSCAN(0.6, min_samples=7, device=device)
    weighted = model.fit_predict(X, sample_weight=weights)
    assert_array_equal(weighted.repeat(weights), model.fit_predict(X.repeat(weights, axis=0)))


def test_ten_weights_of_a_tenth_make_one(device):
    assert not DBSCAN(min_samples=1, device=device).fit_predict(np.ones((10, 1), "f"), sample_weight=[0.1] * 10).any()


@pytest.mark.parametrize("form", ["graph", full("matrix"), full("sparse rows")])
def test_precomputed_and_sparse_input_get_scikit_learns_labels(device, size, form):
    X = datasets.uneven_blobs(size(130, 800, 3000), 3)
    X[abs(X) < 1] = 0
    eps = eps_between_distances(cdist(X, X))
    given, metric = {
        "matrix": (cdist(X, X), "precomputed"),
        "graph": (radius_neighbors_graph(X, 2 * eps, mode="distance"), "precomputed"),
        "sparse rows": (sp.csc_matrix(X), "euclidean"),
    }[form]
    assert_same(DBSCAN(eps, metric=metric, device=device).fit(given), cluster.DBSCAN(eps).fit(X))


@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.coo_array, sp.csc_array])
def test_in_a_graph_a_stored_zero_is_near_and_an_empty_row_is_far(device, layout):
    graph = layout(([0.0, 0.0, 0.3, 0.3], ([0, 3, 1, 4], [3, 0, 4, 1])), shape=(5, 5))
    assert_array_equal(DBSCAN(min_samples=2, metric="precomputed", device=device).fit_predict(graph), [0, 1, -1, 0, 1])
    assert graph.nnz == 4


def test_a_graph_with_no_edges_has_only_single_rows(device):
    model = DBSCAN(min_samples=1, metric="precomputed", device=device)
    assert_array_equal(model.fit_predict(sp.csr_array((3, 3))), [0, 1, 2])
