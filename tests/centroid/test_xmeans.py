"""X-means finds the clusters that generated the rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gpuclust import XMeans
from tests import datasets, reference
from tests.reference import cases
from tests.support import full

pytestmark = pytest.mark.filterwarnings("error", "ignore:XMeans reached")


def around(centres, sizes=100, spreads=1.0):
    centres = np.asarray(centres, float)
    truth = np.repeat(np.arange(len(centres)), sizes)
    return centres[truth] + np.broadcast_to(spreads, centres.shape)[truth] * datasets.normal(
        *centres[truth].shape
    ), truth


def grid(*sides):
    return 9 * np.indices(sides).reshape(len(sides), -1).T


PROBLEMS = {
    "grid": around(grid(6, 6)),
    "cube": around(grid(3, 3, 3)),
    "line": around(grid(12)),
    "unequal spreads": around([[0, 0], [3, 0], [30, 0], [0, 90]], spreads=[[0.05], [0.3], [3], [10]]),
    "unequal sizes": around(grid(2, 2), [3000, 40, 40, 500]),
    "elongated": around([[0, 0], [0, 40], [60, 0]], 600, [4, 1]),
    "many columns": around(3 * datasets.normal(7, 60, seed=1)),
    "large offset": around(1e12 + grid(2, 3)),
    "repeated values": around([[0], [3], [40], [43]], 25, 0),
}
X, TRUTH = around(grid(3, 1), 40)


def assert_found(model, truth):
    assert model.n_clusters_ == len(model.cluster_centers_) == len(set(truth))
    assert adjusted_rand_score(truth, model.labels_) > 0.99


@pytest.mark.parametrize("seed", [0, *map(full, range(1, 5))])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_generating_clusters_are_found(name, seed):
    rows, truth = PROBLEMS[name]
    assert_found(XMeans(random_state=seed).fit(rows), truth)


@pytest.mark.parametrize(
    ("layout", "metric"), [(np.asarray, "euclidean"), full(sp.csr_array, "euclidean"), full(np.asarray, "cosine")]
)
def test_every_device_finds_them(device, size, layout, metric):
    rows, truth = around(12 * np.eye(3), size(30, 300, 30_000))
    model = XMeans(max_clusters=size(4, 30, 30), metric=metric, random_state=0, device=device).fit(layout(rows))
    assert_found(model, truth)
    assert_array_equal(model.labels_, reference.labels(rows, model.cluster_centers_, metric))


@pytest.mark.parametrize("name", ["xmeans_floor_2d", "xmeans_floor_6d"])
def test_it_matches_the_best_of_weka_elki_and_pyclustering(name):
    case = cases.load("centroid", name)
    limits = {"min_clusters": case.params["k_min"], "max_clusters": case.params["k_max"]}
    scores = [
        adjusted_rand_score(case.truth, XMeans(**limits, random_state=s).fit_predict(case.rows)) for s in range(5)
    ]
    assert np.median(scores) >= case.best_median_ari


@pytest.mark.parametrize(("n", "d"), [(30, 2), (500, 1), (3000, 2), (300, 10), (100, 200)])
def test_one_gaussian_is_one_cluster(n, d):
    assert [XMeans(random_state=s).fit(datasets.normal(n, d, seed=s)).n_clusters_ for s in range(4)] == [1] * 4


def test_the_criterion_is_the_penalised_likelihood():
    model = XMeans(random_state=0).fit(X)
    likelihood = 0
    for rows in X.reshape(3, 40, 2):
        likelihood += norm(rows.mean(axis=0), rows.var(axis=0, ddof=1).mean() ** 0.5).logpdf(rows).sum() - 40 * np.log(
            3
        )
    assert model.bic_ == pytest.approx(likelihood - (3 * 4 - 1) / 2 * np.log(120))
    assert model.inertia_ == pytest.approx(40 * X.reshape(3, 40, 2).var(axis=1).sum())


@pytest.mark.parametrize(("fewest", "most", "expected"), [(1, 1, 1), (1, 5, 5), (7, 7, 7), (12, 40, 12)])
def test_the_limits_bind(fewest, most, expected):
    rows, _ = around(4.0 ** np.arange(9)[:, None], 50, 0.05)
    model = XMeans(min_clusters=fewest, max_clusters=most, random_state=0).fit(rows)
    assert len(model.cluster_centers_) == len(set(model.labels_)) == expected


@pytest.mark.parametrize("far", [1e3, 1e15])
@pytest.mark.parametrize("seed", range(3))
def test_outliers_do_not_hide_the_clusters(far, seed):
    rows, truth = around(grid(3, 2))
    labels = XMeans(random_state=seed).fit_predict(np.vstack([rows, far * datasets.normal(3, 2)]))
    assert adjusted_rand_score(truth, labels[:-3]) > 0.99


def test_a_start_from_an_outlier_does_not_hide_the_clusters():
    for at in range(0, 117, 3):
        rows = X.copy()
        rows[at + np.arange(3)] = 1e15
        labels = XMeans(max_clusters=8, random_state=0).fit_predict(rows)
        assert adjusted_rand_score(TRUTH[rows[:, 0] < 99], labels[rows[:, 0] < 99]) > 0.99


@pytest.mark.parametrize(("layout", "value"), [(np.asarray, 0.7), (sp.csr_array, 0)])
def test_constant_columns_change_nothing(layout, value):
    padded = XMeans(random_state=0).fit(layout(np.c_[X, np.full((120, 10), value)]))
    assert_found(padded, TRUTH)
    assert padded.bic_ == pytest.approx(XMeans(random_state=0).fit(X).bic_)


def test_a_weight_counts_as_repeated_rows():
    counts = np.where(TRUTH == 2, 0, 1 + np.arange(120) % 2)
    weighted = XMeans(random_state=0).fit(X, sample_weight=counts)
    repeated = XMeans(random_state=0).fit(np.repeat(X, counts, axis=0))
    assert_allclose(*(np.sort(each.cluster_centers_, axis=0) for each in (weighted, repeated)))
    assert (weighted.n_clusters_, weighted.bic_) == pytest.approx((2, repeated.bic_))


def test_weights_that_sum_to_too_few_rows_are_reported():
    with pytest.warns(UserWarning, match="sample_weight sums to 1"):
        XMeans(random_state=0).fit(X, sample_weight=np.full(120, 1 / 120))


def test_under_cosine_opposite_directions_are_parted_and_zero_rows_make_no_centre():
    rows = np.repeat([[1.0, 0], [-1, 0], [0, 0]], [20, 20, 5], axis=0)
    model = XMeans(metric="cosine", random_state=0).fit(rows)
    assert_allclose(np.sort(model.cluster_centers_, axis=0), [[-1, 0], [1, 0]])


def test_under_cosine_zero_rows_do_not_change_the_centres():
    rows, _ = around(12 * np.eye(3))
    plain, padded = (XMeans(metric="cosine", random_state=0).fit(each) for each in (rows, np.vstack([rows, 0 * rows])))
    assert_allclose(*(np.sort(each.cluster_centers_, axis=0) for each in (plain, padded)))
    assert plain.n_clusters_ == 3
    assert padded.inertia_ == pytest.approx(plain.inertia_ + len(rows))


@pytest.mark.parametrize("rows", [X[:1], X[:2], X[:4], np.zeros((9, 2)), np.full((9, 2), 0.1)])
def test_too_few_distinct_rows_are_one_cluster(rows):
    model = XMeans(random_state=0).fit(rows)
    assert_allclose(model.cluster_centers_, [rows.mean(axis=0)])
    assert np.isfinite(model.bic_)


def test_a_lower_limit_that_the_rows_cannot_fill_is_reported():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = XMeans(min_clusters=4, random_state=0).fit(X[np.arange(20) % 2])
    assert np.isfinite([*model.cluster_centers_.ravel(), model.bic_]).all()


@pytest.mark.parametrize("dtype", [np.float64, full(np.float32)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", datasets.KINDS)
def test_awkward_rows_get_their_nearest_centres(kind, metric, dtype):
    rows = datasets.awkward(kind, 200, 4, dtype)
    model = XMeans(max_clusters=20, metric=metric, random_state=0).fit(rows)
    assert_array_equal(model.labels_, reference.labels(rows, model.cluster_centers_, metric))
    assert np.isfinite(model.bic_)


@pytest.mark.parametrize("copies", [3, 10, "random"])
def test_copies_of_a_row_are_no_cluster(device, copies):
    X, truth = around([[0, 0], [10, 0], [0, 10]], 60)
    copies = np.random.default_rng(0).integers(1, 6, len(X)) if copies == "random" else np.full(len(X), copies)
    model = XMeans(max_clusters=30, random_state=0, device=device)
    assert adjusted_rand_score(truth, model.fit(X, sample_weight=copies).labels_) == 1
    assert model.fit(np.repeat(X, copies, axis=0)).n_clusters_ == 3


def test_rounded_values_are_no_clusters():
    X, truth = around([[0, 0], [20, 0], [0, 20]], 1000, 2.0)
    assert adjusted_rand_score(truth, XMeans(random_state=0).fit(X.round()).labels_) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_more_clusters_than_the_limit_give_the_limit_and_a_warning(seed):
    X, _ = around([(12 * i, 12 * j) for i in range(12) for j in range(12)])
    with pytest.warns(ConvergenceWarning, match="max_clusters=100"):
        assert XMeans(random_state=seed).fit(X).n_clusters_ == 100
