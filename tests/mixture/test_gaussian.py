"""GaussianMixture against scikit-learn's in float64, and on rows where that one goes wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning

from gpuclust import GaussianMixture
from gpuclust._mixture import em
from tests import datasets
from tests.support import cross, full

pytestmark = pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")

TYPES = ("full", "tied", "diag", "spherical")
STARTS = ("kmeans", "k-means++", "random", "random_from_data")
FITTED = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bound_", "lower_bounds_")
X = datasets.blobs(120, 3, 3, spread=2) @ (np.eye(3) + 0.4 * datasets.normal(3, 3))
each_type = pytest.mark.parametrize("kind", TYPES)


def both(rows, kind, device="cpu", **options):
    options = {"n_components": 3, "covariance_type": kind, "random_state": 0} | options
    ours = GaussianMixture(device=device, **options).fit(rows)
    if kind == "tied" and options.get("init_params") in ("k-means++", "random_from_data"):
        # scikit-learn's own start would sum the squares of all the rows, and divide by the number of seeds.
        options["precisions_init"] = 1e6 * np.eye(rows.shape[1])
    return ours, mixture.GaussianMixture(**options).fit(rows)


def assert_same_fit(ours, theirs):
    for name in FITTED:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-8, err_msg=name)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)


def given_start(kind):
    start = mixture.GaussianMixture(3, covariance_type=kind, max_iter=1, random_state=1).fit(X[:60])
    return {"weights_init": start.weights_, "means_init": start.means_, "precisions_init": start.precisions_}


@pytest.mark.parametrize(("kind", "start"), cross(TYPES, STARTS))
def test_a_seed_leads_through_scikit_learns_iterations(device, size, kind, start):
    rows = datasets.blobs(size(100, 3000, 30_000), 5, 3, spread=2)
    assert_same_fit(*both(rows, kind, device, init_params=start, max_iter=size(3, 30, 30)))


@each_type
@pytest.mark.parametrize("parts", ["weights", "means", "precisions", "weights means precisions"])
def test_any_part_of_the_start_may_be_given(kind, parts):
    given = {name: value for name, value in given_start(kind).items() if name.removesuffix("_init") in parts}
    assert_same_fit(*both(X, kind, **given))


@each_type
def test_every_method_answers_as_scikit_learns(device, kind):
    (ours, theirs), new = both(X, kind, device, max_iter=2), 3 * datasets.normal(50, 3)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, method)(new), getattr(theirs, method)(new), atol=1e-8, err_msg=method)
    for actual, expected in zip(ours.sample(40), theirs.sample(40), strict=True):
        assert_allclose(actual, expected, atol=1e-7)
    assert_array_equal(ours.labels_, theirs.predict(X))


@pytest.mark.parametrize(
    ("kind", "start"), [("tied", "kmeans"), ("diag", "random"), *(("full", each) for each in STARTS)]
)
def test_with_no_iterations_the_start_is_the_model(kind, start):
    assert_same_fit(*both(X, kind, init_params=start, max_iter=0))


@each_type
def test_a_warm_start_goes_on_where_the_last_fit_ended(kind):
    ours, theirs = both(X, kind, warm_start=True, max_iter=2)
    for _ in range(4):
        assert_same_fit(ours.fit(X), theirs.fit(X))
    with pytest.raises(ValueError, match="warm_start"):
        ours.set_params(n_components=2).fit(X)


def test_the_best_of_several_starts_is_kept():
    assert_same_fit(*both(X, "full", n_components=5, n_init=6, init_params="random_from_data"))


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        GaussianMixture(3, max_iter=1).fit(X)


def test_a_start_summed_in_chunks_is_the_same(device, monkeypatch):
    monkeypatch.setattr(em, "GIVEN_SHARES", 150)
    for start in ("kmeans", "random"):
        assert_same_fit(*both(X, "full", device, init_params=start, max_iter=1))


@each_type
def test_a_weight_counts_as_repeated_rows(device, kind):
    counts, options = np.arange(120) % 4, {"covariance_type": kind, "max_iter": 3, **given_start(kind)}
    ours, repeated = GaussianMixture(3, device=device, **options).fit(X, None, counts), np.repeat(X, counts, axis=0)
    theirs = mixture.GaussianMixture(3, **options).fit(repeated)
    assert_same_fit(ours, theirs)
    for method in ("score", "bic", "aic"):
        assert getattr(ours, method)(X, sample_weight=counts) == pytest.approx(getattr(theirs, method)(repeated))


@pytest.mark.parametrize("start", STARTS)
def test_rows_of_no_weight_draw_no_component(start):
    rows = np.vstack([X, 1e9 + X])
    model = GaussianMixture(3, init_params=start, random_state=0).fit(rows, sample_weight=np.arange(240) < 120)
    assert np.abs(model.means_).max() < np.abs(X).max()


@pytest.mark.parametrize("kind", ["full", "diag", full("tied"), full("spherical")])
def test_float32_rows_at_a_large_offset_keep_their_variances(device, kind):
    rows = (0.5 * datasets.normal(200, 1) + [[1e6], [1e6 + 6000]] * 100).astype(np.float32)
    model = GaussianMixture(2, covariance_type=kind, random_state=0, device=device).fit(rows)
    variances = np.array([rows[model.labels_ == j].var(dtype=np.float64) for j in range(2)])
    assert_allclose(model.covariances_.ravel(), variances.mean() if kind == "tied" else variances, rtol=1e-4)
    assert model.covariances_.dtype == model.predict_proba(rows).dtype == np.float32


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_mean_that_starts_far_away_still_gets_its_variance(device, kind):
    ours, _ = both(X, kind, device, n_components=1, means_init=[[1e9, 0, -1e9]], max_iter=1)
    expected = np.cov(X.T, bias=True) if kind == "full" else X.var(axis=0)
    assert_allclose(ours.covariances_[0], expected, atol=2e-6)


@each_type
@pytest.mark.parametrize("start", ["kmeans", "k-means++"])
def test_an_outlier_at_1e15_leaves_the_other_clusters_alone(kind, start):
    rows = datasets.blobs(300, 2, 2, spread=50)
    model = GaussianMixture(3, covariance_type=kind, init_params=start, random_state=0)
    labels = model.fit_predict(np.vstack([rows, [[1e15 + 0.5, -1e15 / 3]]]))
    assert_array_equal(labels[:-1], np.tile(labels[:2], 150))
    assert_allclose(model.means_[labels[:2]], [rows[0::2].mean(axis=0), rows[1::2].mean(axis=0)])
    assert model.score(rows) == pytest.approx(-np.log(2 * 2 * np.pi * np.e), abs=0.2)


@each_type
def test_a_singular_component_is_named(kind):
    with pytest.raises(ValueError, match=r"component \d is singular.*reg_covar"):
        GaussianMixture(2, covariance_type=kind, reg_covar=0, random_state=0).fit(X[np.arange(20) % 2])


@pytest.mark.parametrize("kind", TYPES[:3])
def test_a_constant_column_has_the_regulariser_for_its_variance(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(np.c_[X, np.full(120, 1e12 / 7)])
    assert_allclose(model.covariances_[:, 3] if kind == "diag" else model.covariances_[..., 3, 3], 1e-6)


@each_type
@pytest.mark.parametrize("start", STARTS)
def test_fewer_distinct_rows_than_components_stay_finite(kind, start):
    rows = X[np.arange(20) % 2]
    model = GaussianMixture(5, covariance_type=kind, init_params=start, random_state=0).fit(rows)
    assert all(np.isfinite(getattr(model, name)).all() for name in FITTED)
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


@pytest.mark.parametrize("dtype", [np.float64, full(np.float32)])
@pytest.mark.parametrize("rows_kind", datasets.KINDS)
def test_awkward_rows_give_a_finite_model_or_name_the_cause(rows_kind, dtype):
    rows = datasets.awkward(rows_kind, 150, 3, dtype)
    for kind, start in [(kind, start) for kind in TYPES for start in STARTS]:
        model = GaussianMixture(4, covariance_type=kind, init_params=start, max_iter=10, random_state=0)
        try:
            model.fit(rows)
        except ValueError as error:
            if kind in TYPES[:2] and "is singular" in str(error):
                continue
            raise
        assert all(np.isfinite(getattr(model, name)).all() for name in FITTED), (kind, start)
        assert_allclose(model.predict_proba(rows).sum(axis=1), 1, rtol=1e-6)
        assert np.isfinite(model.score_samples(rows)).all()
        assert_array_equal(model.predict(rows), model.labels_)


@each_type
def test_a_row_beyond_every_component_still_gets_probabilities(device, kind):
    model = GaussianMixture(2, covariance_type=kind, reg_covar=1e-100, max_iter=1, random_state=0, device=device)
    far = [[1e139, -1e139, 1e139]]
    assert_allclose(model.fit(1e-40 * X).predict_proba(far).sum(), 1)
    assert -np.inf < model.score(far) < -1e200


def test_float32_rows_in_a_plane_give_positive_definite_covariances():
    X = datasets.blobs(300, 2, 3, spread=0.5)
    model = GaussianMixture(3, random_state=0).fit((np.column_stack([X, X.sum(axis=1)]) * 1e3).astype(np.float32))
    assert np.linalg.eigvalsh(model.covariances_.astype(np.float64)).min() > 0
