"""Fuzzy c-means against R's e1071 and its definition."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from gpuclust import FuzzyCMeans
from tests import datasets, reference
from tests.reference import cases, soft
from tests.reference.means import unit

pytestmark = pytest.mark.filterwarnings("error")

X = datasets.blobs(90, 3, 3)


@pytest.mark.parametrize("name", ["fuzzy_m1_5", "fuzzy_m2", "fuzzy_m3"])
def test_the_fixed_point_is_that_of_rs_cmeans(device, name):
    case = cases.load("centroid", name)
    k, m, init = (case.params[key] for key in ("k", "m", "initial_centres"))
    model = FuzzyCMeans(k, m=m, init=init, tol=1e-16, device=device).fit(case.rows)
    assert_allclose(model.cluster_centers_, case.centres, atol=1e-5)
    assert_allclose(model.predict_proba(case.rows), case.membership, atol=1e-5)
    assert model.objective_ == pytest.approx(case.objective, rel=1e-8)
    assert_array_equal(model.labels_, case.membership.argmax(axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_each_step_takes_the_means_under_raised_memberships(device, metric):
    weights, place = np.random.default_rng(0).uniform(0, 900, 90), unit if metric == "cosine" else np.asarray
    model = FuzzyCMeans(3, m=1.7, metric=metric, init=X[:3] + 1, max_iter=3, tol=0, device=device).fit(X, None, weights)
    points, centres = place(X), place(X[:3] + 1)
    for _ in range(3):
        masses = soft.memberships(points, centres, 1.7)[0].T ** 1.7 * weights
        centres = place(masses @ points / masses.sum(axis=1, keepdims=True))
    shares, squares = soft.memberships(points, centres, 1.7)
    assert_allclose(model.cluster_centers_, centres, rtol=1e-10)
    assert_allclose(model.predict_proba(X), shares, atol=1e-10)
    assert model.objective_ == pytest.approx(weights @ (shares**1.7 * squares).sum(axis=1))
    assert model.n_iter_ == 3


def test_with_m_near_one_it_is_k_means(device):
    model = FuzzyCMeans(4, m=1 + 1e-12, init=X[:4], max_iter=3, tol=0, device=device).fit(X)
    assert_allclose(model.cluster_centers_, reference.lloyd(X, X[:4], 3))
    assert_array_equal(model.predict_proba(X), np.eye(4)[model.labels_])


@pytest.mark.parametrize("m", [50, 1e4, 1e300])
def test_a_huge_m_stays_finite(device, m):
    with pytest.warns(ConvergenceWarning, match="smaller m"):
        model = FuzzyCMeans(3, m=m, init=X[:3] + 0.1, max_iter=3, device=device).fit(X)
    assert np.isfinite([*model.cluster_centers_.ravel(), model.objective_]).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("m", [1.001, 2.0])
def test_rows_on_a_centre_belong_to_it_wholly(device, m):
    rows = np.repeat([[0.0, 0], [0.01, 0.02]], 10, axis=0)
    model = FuzzyCMeans(2, m=m, init=rows[[0, -1]], device=device).fit(rows)
    assert_array_equal(model.predict_proba(rows), np.repeat(np.eye(2), 10, axis=0))
    assert model.objective_ == 0


@pytest.mark.parametrize("distinct", [1, 2])
def test_fewer_distinct_rows_than_clusters_are_reported(device, distinct):
    rows = X[np.arange(20) % distinct]
    with pytest.warns(ConvergenceWarning, match=rf"distinct clusters \({distinct}\)"):
        model = FuzzyCMeans(4, random_state=0, device=device).fit(rows)
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


def test_a_weight_counts_as_repeated_rows():
    counts = np.arange(90) % 4
    weighted = FuzzyCMeans(3, init=X[:3]).fit(X, sample_weight=counts)
    repeated = FuzzyCMeans(3, init=X[:3]).fit(np.repeat(X, counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert (weighted.objective_, weighted.n_iter_) == pytest.approx((repeated.objective_, repeated.n_iter_))


@pytest.mark.parametrize(
    ("rows", "k"),
    [(load_digits().data, 10), (datasets.normal(500, 50), 2), (datasets.normal(900, 50), 40)],
    ids=["digits", "two", "forty"],
)
def test_collapsed_memberships_are_reported_with_an_m_that_helps(rows, k):
    with pytest.warns(ConvergenceWarning, match="smaller m") as caught:
        FuzzyCMeans(k, random_state=0).fit(rows)
    FuzzyCMeans(k, m=float(str(caught[0].message).split("m=")[-1].rstrip(".")), random_state=0).fit(rows)


@pytest.mark.parametrize(
    ("rows", "k"),
    [
        (load_iris().data, 3),
        (load_iris().data, 20),
        (scale(load_wine().data), 3),
        (datasets.normal(2000, 2), 200),
        (X, 1),
    ],
    ids=["iris", "iris in 20", "wine", "no structure", "one"],
)
def test_ordinary_data_raises_no_warning(rows, k):
    FuzzyCMeans(k, random_state=0).fit(rows)


def test_rows_of_no_weight_raise_no_warning():
    rows = np.vstack([X, 1e4 + datasets.normal(900, 3)])
    FuzzyCMeans(3, random_state=0).fit(rows, sample_weight=np.arange(990) < 90)


@pytest.mark.parametrize(("k", "d"), [(15, 60), (100, 10)])
def test_many_tight_clusters_each_get_a_centre(k, d):
    labels = FuzzyCMeans(k, random_state=0).fit_predict(datasets.blobs(20 * k, d, k, spread=50))
    assert adjusted_rand_score(np.arange(20 * k) % k, labels) == 1


def test_more_starts_keep_the_least_objective():
    rows, random = datasets.blobs(200, 2, 9, spread=20), np.random.RandomState(0)
    singles = [FuzzyCMeans(9, init="random", n_init=1, random_state=random).fit(rows).objective_ for _ in range(5)]
    assert FuzzyCMeans(9, init="random", n_init=5, random_state=0).fit(rows).objective_ == pytest.approx(min(singles))
    assert min(singles) < 0.9 * max(singles)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", datasets.KINDS)
def test_awkward_rows_get_memberships_that_sum_to_one(kind, metric):
    rows = datasets.awkward(kind, 200, 4, np.float64)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = FuzzyCMeans(5, m=1.6, metric=metric, random_state=0).fit(rows)
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
    assert_array_equal(model.labels_, reference.labels(rows, model.cluster_centers_, metric))
    assert np.isfinite(model.objective_)


def test_the_score_is_minus_the_objective(device):
    X, weights = datasets.blobs(90, 3, 3, spread=0.5).astype(np.float64), np.arange(90) % 3
    model = FuzzyCMeans(3, random_state=0, device=device).fit(X)
    squares = ((X[:, None] - model.cluster_centers_) ** 2).sum(axis=2)
    assert_allclose(model.score(X, sample_weight=weights), -weights @ (1 / (1 / squares).sum(axis=1)))
