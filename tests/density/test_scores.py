"""`local_outlier_factor` and `suggest_eps`."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import LocalOutlierFactor

from gpuclust import DBSCAN, local_outlier_factor, suggest_eps
from tests import datasets, reference
from tests.support import full


@pytest.mark.parametrize(("k", "metric"), [(20, "euclidean"), (1, "euclidean"), full(40, "manhattan")])
def test_outlier_factors_are_scikit_learns(device, size, route, k, metric):
    X = datasets.uneven_blobs(size(130, 900, 5000), 3, np.float32)
    theirs = -LocalOutlierFactor(k, metric=metric).fit(X.astype(np.float64)).negative_outlier_factor_
    assert_allclose(local_outlier_factor(X, k, metric=metric, device=device), theirs, 1e-6)


def test_outlier_factors_ignore_the_form_and_the_scale_of_the_rows():
    X = datasets.uneven_blobs(100, 3)
    D, theirs = reference.distances(X, X), -LocalOutlierFactor().fit(X).negative_outlier_factor_
    for given in (X * 1e-30, sp.csr_array(X)):
        assert_allclose(local_outlier_factor(given), theirs)
    for given in (D, datasets.graph(D, D > 0)):
        assert_allclose(local_outlier_factor(given, metric="precomputed"), theirs)


def test_copies_leave_their_neighbours_modest_factors(device):
    X = np.array([[0]] * 5 + [[1], [9]], np.float32)
    assert_allclose(local_outlier_factor(X, 2, device=device), [1] * 6 + [8.5])
    assert_allclose(local_outlier_factor(X[:5], 2, device=device), 1)


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_the_suggested_eps_lets_dbscan_find_blobs_among_noise(device, size, route, scale):
    n, rng = size(200, 2000, 8000), np.random.default_rng(0)
    truth = np.where(np.arange(n) % 25 == 0, -1, np.arange(n) % 3)
    X = np.array([[0, 0], [20, 0], [0, 20]])[truth] + rng.standard_normal((n, 2))
    X = (scale * np.where(truth[:, None] < 0, rng.uniform(-60, 80, (n, 2)), X)).astype(np.float32)
    assert adjusted_rand_score(truth, DBSCAN(suggest_eps(X, device=device)).fit_predict(X)) > 0.95


def test_the_suggested_eps_is_the_last_radius_before_the_curve_turns_up(device):
    X = np.cumsum([0] + [2] * 30 + [40, 50, 60], dtype=np.float32)[:, None]
    assert suggest_eps(X, 2, device=device) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: suggest_eps(np.ones((9, 2))), "identical copies"),
        (lambda: suggest_eps(np.eye(3)), "min_samples=5 is more than the 3 rows"),
        (lambda: suggest_eps(np.eye(3), 1), "min_samples must be at least 2"),
        (lambda: local_outlier_factor(np.eye(3)), "n_neighbors=20 is more than the 2 other rows"),
        (lambda: local_outlier_factor(np.full((3, 3), np.inf), 1, metric="precomputed"), "Row 0 .*fewer than 1"),
    ],
)
def test_what_cannot_be_scored_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_stray_rows_do_not_set_eps_for_repeated_ones(device):
    X = np.vstack([np.repeat([[0.0, 0], [1, 0], [9, 0], [9, 1]], 20, axis=0), 40 * np.eye(2), -50 * np.eye(2)])
    assert suggest_eps(X, device=device) == 1
