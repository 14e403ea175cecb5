"""HDBSCAN against the definition by level sets, and against scikit-learn where no edges tie."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform
from sklearn import cluster

from gpuclust import HDBSCAN
from tests import datasets, reference
from tests.reference import density
from tests.support import forced_route, full

OPTIONS = [
    {},
    {"min_samples": 1},
    {"min_samples": 2, "min_cluster_size": 2},
    {"min_samples": 15, "min_cluster_size": 3},
    {"cluster_selection_method": "leaf"},
    {"cluster_selection_epsilon": 1.0},
    {"cluster_selection_epsilon": 2.0, "cluster_selection_method": "leaf"},
    {"cluster_selection_epsilon": 9.0, "allow_single_cluster": True},
    {"cluster_selection_epsilon": 9.0},
    {"max_cluster_size": 15},
    {"allow_single_cluster": True},
    {"allow_single_cluster": True, "min_cluster_size": 60},
    {"allow_single_cluster": True, "min_cluster_size": 60, "cluster_selection_method": "leaf"},
    {"alpha": 0.5},
    {"alpha": 1.3},
]

ROWS = {
    "blobs": lambda seed: datasets.uneven_blobs(140, 2, seed=seed),
    "integers": lambda seed: datasets.uneven_blobs(140, 2, seed=seed).round(),
    "one blob": lambda seed: datasets.normal(100, 2, seed=seed).round(1),
}


def assert_is(model, expected):
    assert_array_equal(model.labels_, expected.labels)
    assert_allclose(model.probabilities_, expected.probabilities, atol=1e-12)
    assert_allclose(model.outlier_scores_, expected.outlier_scores, atol=1e-12)


@pytest.mark.parametrize("d", [1, 2, full(7), 40])
def test_the_trees_weights_are_scikit_learns(device, size, route, d):
    X = datasets.uneven_blobs(size(130, 1200, 5000), d, np.float32)
    theirs = cluster.HDBSCAN(copy=True).fit(X.astype(np.float64))._single_linkage_tree_["value"]
    assert_allclose(HDBSCAN(device=device).fit(X).linkage_matrix_[:, 2], np.sort(theirs), 1e-13)


@pytest.mark.parametrize("seed", [0, *map(full, range(1, 6))])
@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_labels_and_scores_are_those_of_the_level_sets(options, rows, seed):
    X, options = ROWS[rows](seed), {"min_cluster_size": 5, **options}
    assert_is(HDBSCAN(**options).fit(X), density.hdbscan(reference.distances(X, X), **options))


@pytest.mark.parametrize("seed", [0, *map(full, range(1, 6))])
@pytest.mark.parametrize(
    "options", [each for each in OPTIONS if not {"min_samples", "cluster_selection_epsilon"} & set(each)], ids=str
)
def test_with_no_ties_labels_and_probabilities_are_scikit_learns(options, seed):
    """Its `cluster_selection_epsilon` raises a TypeError under recent NumPy."""
    X = datasets.uneven_blobs(200, 2, seed=seed)
    model = HDBSCAN(min_samples=1, **options).fit(X)
    theirs = cluster.HDBSCAN(min_samples=1, copy=True, **options).fit(X)
    assert_array_equal(model.labels_, density.renumber(theirs.labels_))
    assert_allclose(model.probabilities_, theirs.probabilities_, 1e-12)


@pytest.mark.parametrize("kind", ["one_decimal", "duplicates", full("grid"), full("normal"), full("far_groups")])
def test_no_route_device_or_precomputing_changes_a_bit(device, size, route, kind):
    X = datasets.awkward(kind, size(140, 900, 2500), 3)
    model = HDBSCAN(6, device=device).fit(X)
    plain = HDBSCAN(6, metric="precomputed", device="cpu", n_jobs=1).fit(reference.distances(X, X))
    for name in ("labels_", "probabilities_", "outlier_scores_", "linkage_matrix_"):
        assert_array_equal(getattr(model, name), getattr(plain, name))


@pytest.mark.parametrize("seed", range(4))
def test_shuffling_rows_with_many_ties_only_shuffles_the_results(route, seed):
    rng = np.random.default_rng(seed)
    X, order = rng.integers(25, size=(300, 2)).astype(np.float32), rng.permutation(300)
    model, shuffled = HDBSCAN(6).fit(X), HDBSCAN(6).fit(X[order])
    assert_array_equal(shuffled.labels_, density.renumber(model.labels_[order]))
    assert_array_equal(shuffled.probabilities_, model.probabilities_[order])
    assert_array_equal(shuffled.outlier_scores_, model.outlier_scores_[order])
    assert_array_equal(shuffled.linkage_matrix_[:, 2], model.linkage_matrix_[:, 2])


@pytest.mark.parametrize("rows", ROWS)
def test_the_linkage_matrix_is_scipys_single_linkage_of_mutual_reachability(rows):
    X = ROWS[rows](0)
    linkage, W = HDBSCAN().fit(X).linkage_matrix_, density.mutual_reachability(reference.distances(X, X), 5)
    assert hierarchy.is_valid_linkage(linkage)
    assert hierarchy.is_monotonic(linkage)
    assert hierarchy.to_tree(linkage).count == len(X)
    assert_array_equal(hierarchy.cophenet(linkage), hierarchy.cophenet(hierarchy.single(squareform(W, checks=False))))


@pytest.mark.parametrize(("min_samples", "alpha"), [(1, 1.0), (2, 0.5), (5, 1.0)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "russellrao"])
def test_many_copies_are_as_far_apart_as_the_metric_says(metric, min_samples, alpha):
    """Under cosine a zero row is at 1 from its copy, and under Russell-Rao most rows are at some distance."""
    X = np.random.default_rng(0).integers(2, size=(600, 3)).astype(np.float32)
    D = cdist(X, X, metric) if metric == "russellrao" else reference.distances(X, X, metric)
    model = HDBSCAN(5, min_samples, metric=metric, alpha=alpha).fit(X)
    assert_array_equal(
        model.linkage_matrix_[:, 2], density.tree_weights(density.mutual_reachability(D, min_samples, alpha))
    )
    assert_is(model, density.hdbscan(D, 5, min_samples, alpha))


def test_copies_in_a_cluster_leave_its_other_rows_some_strength():
    X = datasets.blobs(60, 2, 2, spread=20)
    X[:20:2] = X[0]
    model = HDBSCAN(15, 5).fit(X)
    assert_array_equal(model.labels_, np.arange(60) % 2)
    assert (model.probabilities_ > 0).all()
    assert (model.outlier_scores_ < 1).all()


@pytest.mark.parametrize(("single", "label"), [(False, -1), (True, 0)])
def test_identical_rows_are_one_cluster_only_if_that_is_allowed(device, single, label):
    assert (HDBSCAN(allow_single_cluster=single, device=device).fit_predict(np.ones((99, 2), "f")) == label).all()


def test_min_samples_counts_the_row_itself():
    assert_array_equal(HDBSCAN(4, 4).fit_predict(datasets.blobs(12, 2, 3, spread=99)), np.arange(12) % 3)


@pytest.mark.parametrize("as_graph", [True, full(False)])
def test_parts_that_nothing_connects_are_clustered_apart(device, as_graph):
    X = datasets.blobs(90, 2, 3, spread=50)
    D = reference.distances(X, X)
    D[D > 8] = np.inf
    model = HDBSCAN(metric="precomputed", device=device).fit(datasets.graph(D, np.inf > D) if as_graph else D)
    assert_is(model, density.hdbscan(D, 5))
    assert_array_equal(model.linkage_matrix_[-3:, 2] == np.inf, [False, True, True])


def test_max_distance_is_the_core_distance_of_a_row_with_too_few_edges():
    D = abs(np.subtract.outer(*[np.array([0, 1, 2, 4.0])] * 2))
    graph = datasets.graph(D, (D > 0) & (D <= 2))
    with pytest.raises(ValueError, match=r"Row 3 .*max_distance"):
        HDBSCAN(3, metric="precomputed").fit(graph)
    model = HDBSCAN(3, metric="precomputed", metric_params={"max_distance": 7}).fit(graph)
    assert_array_equal(model.linkage_matrix_[:, 2], [2, 2, 7])


@pytest.mark.parametrize("layout", [np.asarray, full(sp.csr_array)])
def test_rows_with_infinity_or_nan_are_marked_and_change_nothing_else(device, layout):
    X = datasets.uneven_blobs(80, 2, np.float32)
    X[[0, 40, 79]] = [[np.inf, 0], [np.nan, -np.inf], [1, np.nan]]
    is_finite = np.isfinite(X).all(axis=1)
    model = HDBSCAN(store_centers="centroid", device=device).fit(layout(X))
    expected = density.hdbscan(reference.distances(X[is_finite], X[is_finite]), 5)
    assert_array_equal(model.labels_[is_finite], expected.labels)
    assert_array_equal(model.labels_[~is_finite], [-2, -3, -3])
    assert_array_equal(model.probabilities_[~is_finite], [0, np.nan, np.nan])
    assert_array_equal(model.outlier_scores_[~is_finite], [1, np.nan, np.nan])
    assert_array_equal(model.predict(layout(X)), model.labels_)
    assert_array_equal(model.predict(layout(X[~is_finite])), [-2, -3, -3])
    assert_array_equal(model.dbscan_clustering(np.inf), np.where(is_finite, 0, model.labels_))
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    assert_allclose(model.centroids_[0], np.average(X[is_finite], 0, expected.probabilities * (expected.labels == 0)))


@pytest.mark.parametrize("layout", [np.asarray, full(sp.csr_array)])
def test_centres_are_scikit_learns(device, monkeypatch, layout):
    monkeypatch.setattr("gpuclust._density.centres.BLOCK_PAIRS", 200)
    X = datasets.uneven_blobs(120, 2, np.float32)
    model = HDBSCAN(8, 1, store_centers="both", device=device).fit(layout(X))
    theirs = cluster.HDBSCAN(8, 1, store_centers="both", copy=True).fit(X.astype(np.float64))
    order = [theirs.labels_[model.labels_ == label][0] for label in range(theirs.labels_.max() + 1)]
    assert_allclose(model.centroids_, theirs.centroids_[order])
    assert_array_equal(model.medoids_, theirs.medoids_[order])


def test_with_no_cluster_there_are_no_centres_and_a_refit_drops_the_old_ones(device):
    X = datasets.normal(12, 2, np.float32)
    model = HDBSCAN(9, store_centers="both", device=device).fit(X)
    assert model.centroids_.shape == model.medoids_.shape == (0, 2)
    assert not {"centroids_", "medoids_"} & set(vars(model.set_params(store_centers=None).fit(X)))


@pytest.mark.parametrize("height", [0, 1, 2**0.5, 3])
def test_a_cut_keeps_the_large_components_of_shorter_edges(height):
    X = ROWS["integers"](0)
    parts = density.components(density.mutual_reachability(reference.distances(X, X), 5) < height)
    expected = density.renumber(np.where(np.bincount(parts)[parts] >= 4, parts, -1))
    with forced_route("tree"):
        assert_array_equal(HDBSCAN().fit(X).dbscan_clustering(height, 4), expected)
