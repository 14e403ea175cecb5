"""Changing the import is the whole migration from scikit-learn."""

import inspect

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import KMeans
from tests import datasets, reference
from tests.support import cross

LAYOUTS = {"dense": np.asarray, "sparse": sp.csr_matrix}


def assert_same_fit(device, X, sample_weight=None, **options):
    ours = KMeans(device=device, **options).fit(X, sample_weight=sample_weight)
    theirs = cluster.KMeans(**options).fit(X, sample_weight=sample_weight)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-11, strict=True)
    assert_allclose(ours.inertia_, theirs.inertia_, rtol=1e-11)
    assert ours.n_iter_ == theirs.n_iter_
    return ours, theirs


def test_parameters_and_defaults_are_scikit_learns():
    assert cluster.KMeans().get_params().items() <= KMeans().get_params().items()
    assert next(iter(inspect.signature(KMeans).parameters)) == "n_clusters"


@pytest.mark.parametrize(("tol", "max_iter"), [(0, 300), (1e-4, 300), (3e-2, 300), (0, 1), (0, 2)])
def test_the_same_start_stops_at_the_same_step(device, size, tol, max_iter):
    X = 5 * datasets.blobs(size(200, 3000, 20_000), 3, 4, spread=1.5)
    assert_same_fit(device, X, n_clusters=5, init=X[:5], tol=tol, max_iter=max_iter)


@pytest.mark.parametrize(("init", "n_init", "layout"), cross(["k-means++", "random"], [1, 3, "auto"], [*LAYOUTS]))
def test_the_same_random_state_gives_the_same_clustering(device, size, init, n_init, layout):
    X = LAYOUTS[layout](datasets.blobs(size(80, 1000, 5000), 9, 7, spread=2))
    assert_same_fit(device, X, n_clusters=4, init=init, n_init=n_init, random_state=3)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_weights_act_as_in_scikit_learn(device, init):
    X, weights = datasets.blobs(200, 3, 5), np.random.default_rng(0).uniform(0, 30, 200)
    assert_same_fit(device, X, weights, n_clusters=4, init=init, n_init=1, tol=0, random_state=0)


def test_real_data_is_clustered_alike(device):
    assert_same_fit(device, load_wine().data, n_clusters=3, random_state=0, algorithm="elkan", copy_x=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_empty_cluster_takes_the_farthest_row(device, layout):
    X = datasets.blobs(150, 3, 3)
    init = np.vstack([X[0], [500, 500, 500], X[1]])
    assert_same_fit(device, LAYOUTS[layout](X), n_clusters=3, init=init, max_iter=1)
    assert_same_fit(device, LAYOUTS[layout](X), n_clusters=3, init=init)


def test_several_empty_clusters_take_the_farthest_rows_that_have_weight(device):
    X = np.array([[0.0], [1], [2], [-30], [20], [900], [10]])
    model = KMeans(3, init=[[1], [5000], [6000]], max_iter=1, device=device)
    model.fit(X, sample_weight=[1, 1, 1, 1, 1, 0, 1])
    assert_array_equal(model.cluster_centers_.ravel(), [13 / 4, -30, 20])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_predict_transform_and_score_match_on_new_rows(device, layout):
    X, new = datasets.blobs(100, 4, 3), LAYOUTS[layout](3 * datasets.normal(40, 4, seed=5))
    ours, theirs = assert_same_fit(device, X, n_clusters=3, init=X[:3])
    assert_array_equal(ours.predict(new), theirs.predict(new), strict=True)
    assert_allclose(ours.transform(new), theirs.transform(new), rtol=1e-10)
    for weights in (None, np.arange(40.0)):
        assert_allclose(ours.score(new, None, weights), theirs.score(new, None, weights), rtol=1e-12)


def test_cosine_transform_and_score_use_directions(device):
    X = datasets.blobs(60, 4, 3)
    model = KMeans(3, metric="cosine", random_state=0, device=device)
    distances = model.fit_transform(X)
    assert_allclose(distances, cdist(X, model.cluster_centers_, "cosine"), atol=1e-14)
    assert_allclose([model.inertia_, -model.score(X)], 2 * distances.min(axis=1).sum(), rtol=1e-11)


def test_fit_predict_and_fit_transform_pass_weights_on():
    X, weights = np.array([[0.0], [4], [9], [100]]), [1, 3, 1, 0]
    model = KMeans(2, init=[[0], [10]])
    assert_array_equal(model.fit_predict(X, sample_weight=weights), [0, 0, 1, 1])
    assert_array_equal(model.fit_transform(X, sample_weight=weights), np.abs(X - [3, 9]))


def test_a_callable_init_is_called_for_every_start(device):
    X, calls = datasets.blobs(60, 2, 3), []

    def pick(rows, k, random_state):
        calls.append(k)
        return rows[random_state.choice(len(rows), k, replace=False)]

    assert_same_fit(device, X, n_clusters=3, init=pick, random_state=0)
    assert calls == [3] * 20


def test_given_centres_are_tried_once_and_left_unchanged():
    X = datasets.normal(30, 2)
    init = X[:3].copy()
    with pytest.warns(RuntimeWarning, match="only one init"):
        KMeans(3, init=init, n_init=4).fit(X)
    assert_array_equal(init, X[:3])


def test_centres_set_by_hand_are_used_by_predict(device):
    X = datasets.normal(50, 2)
    model = KMeans(3, max_iter=1, device=device).fit(X)
    model.cluster_centers_ = X[:5]
    assert_array_equal(model.predict(X), reference.labels(X, X[:5]))


def test_a_grid_search_over_a_pipeline_scores_as_scikit_learns():
    X = load_iris().data + 1e-3 * datasets.normal(150, 4)
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), kind(random_state=0)), {"kmeans__n_clusters": [2, 4]}).fit(X)
        for kind in (KMeans, cluster.KMeans)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=1e-9)


def test_a_clone_keeps_the_parameters_and_drops_the_fit():
    model = KMeans(2, metric="cosine", device="cpu").fit(np.eye(3))
    assert vars(clone(model)) == model.get_params()


def test_set_output_gives_a_table_with_named_columns():
    table = pd.DataFrame(datasets.normal(10, 2), columns=["a", "b"], index=range(5, 15))
    out = KMeans(2, random_state=0).set_output(transform="pandas").fit_transform(table)
    assert list(out.columns) == ["kmeans0", "kmeans1"]
    assert out.index.equals(table.index)


_SEEDS_DIFFER = "Seeds are drawn by row number, so repeating and shuffling the rows changes the start."


@parametrize_with_checks(
    [KMeans(2, n_init=2, max_iter=20)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": _SEEDS_DIFFER,
        "check_sample_weight_equivalence_on_sparse_data": _SEEDS_DIFFER,
    },
)
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)
