"""A Python function as the metric, on the CPU."""

import pickle
import statistics

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.base import clone

import gpuclust
from gpuclust import DBSCAN, HDBSCAN, OPTICS, SNN, FarthestFirst
from tests.support import full

pytestmark = pytest.mark.filterwarnings("error")

ROWS = np.random.default_rng(0).normal(size=(45, 3)) + 5 * (np.arange(45) % 3)[:, None]
X, NEW = ROWS[:36], ROWS[36:]
MATRIX = cdist(X, X, "cityblock")


def city_blocks(a, b):
    total = 0.0
    for column in range(len(a)):
        total += abs(a[column] - b[column])
    return total


def weighted_gap(a, b, weights):
    return weights[0] * abs(a[0] - b[0])


def mean_gap(a, b):
    return statistics.fmean(abs(a - b))


def distances(metric, rows=X, **params):
    return gpuclust.pairwise_distances(rows, metric=metric, device="cpu", **params)


@pytest.mark.parametrize("function", [city_blocks, full(numba.njit(city_blocks))])
def test_a_function_compiles_and_gives_scipys_distances(function):
    assert_allclose(distances(function), MATRIX)
    assert_allclose(distances(function, X.astype(np.float32)), MATRIX, atol=1e-5)
    assert_array_equal(distances(function, [[0, 0], [3, 4]]), [[0, 7], [7, 0]])


def test_functions_agree_with_the_matrix():
    options, labels = {"metric": city_blocks, "device": "cpu"}, np.arange(len(X)) % 3
    assert_array_equal(gpuclust.nearest_neighbors(X, 3, **options)[1], np.argsort(MATRIX)[:, 1:4])
    widths = metrics.silhouette_samples(MATRIX, labels, metric="precomputed")
    assert_allclose(gpuclust.silhouette_samples(X, labels, **options), widths)
    for function in (gpuclust.local_outlier_factor, gpuclust.suggest_eps):
        assert_allclose(function(X, 4, **options), function(MATRIX, 4, metric="precomputed", device="cpu"))


@pytest.mark.parametrize(
    "model",
    [DBSCAN(3), HDBSCAN(), OPTICS(), SNN(8, min_shared=3, min_samples=3), FarthestFirst(3, first=0)],
    ids=lambda model: type(model).__name__,
)
def test_estimators_agree_with_the_matrix_also_after_pickling(model):
    stored = clone(model).set_params(metric="precomputed", device="cpu").fit(MATRIX)
    model = clone(model).set_params(metric=city_blocks, device="cpu").fit(X)
    assert stored.labels_.max() > 0
    assert_array_equal(model.labels_, stored.labels_)
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW), stored.predict(cdist(NEW, X, "cityblock")))


def test_a_function_that_numba_cannot_compile_runs_as_python_with_a_warning():
    with pytest.warns(RuntimeWarning, match="cannot compile the metric 'mean_gap'.*plain Python"):
        assert_allclose(distances(mean_gap), MATRIX / 3)


def test_parameters_count_as_they_are_at_each_call():
    weights, gaps = np.array([2.0]), abs(X[:, :1] - X[:, 0])
    assert_allclose(distances(weighted_gap, weights=weights), 2 * gaps)
    weights[0] = 3
    assert_allclose(distances(weighted_gap, weights=weights), 3 * gaps)
    assert_allclose(distances(weighted_gap, weights=np.array([2.0])), 2 * gaps)


@pytest.mark.parametrize(
    "scaled_by",
    [
        lambda scale: lambda a, b: scale * abs(a[0] - b[0]),
        lambda scale: lambda a, b, *, factor=scale: factor * abs(a[0] - b[0]),
        full(lambda scale: lambda a, b, factor=scale: factor * abs(a[0] - b[0])),
    ],
    ids=["closure", "keyword default", "default"],
)
def test_functions_that_share_their_code_keep_their_own_values(scaled_by):
    for scale in (2.0, 3.0):
        assert_allclose(distances(scaled_by(scale)), scale * abs(X[:, :1] - X[:, 0]))


def test_a_function_that_writes_to_its_rows_leaves_the_input_alone():
    def clamped(a, b):
        a[0], b[0] = max(a[0], 0), max(b[0], 0)
        return abs(a[0] - b[0])

    rows = np.array([[-1.0], [2.0]])
    assert_array_equal(distances(clamped, rows), [[0, 2], [2, 0]])
    assert_array_equal(rows, [[-1], [2]])


def test_a_functions_own_error_reaches_the_caller():
    with pytest.raises(IndexError):
        distances(lambda a, b: abs(a[7] - b[7]))


def test_sparse_rows_are_refused():
    with pytest.raises(TypeError, match="function as the metric"):
        distances(city_blocks, sp.csr_array(X))
