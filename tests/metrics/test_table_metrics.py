"""Gower's, Weka's and the NaN-aware distances, in every function and estimator that takes a metric."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone

import gpuclust
from gpuclust import DBSCAN, HDBSCAN, OPTICS, SNN, FarthestFirst, nearest_neighbors, pairwise_distances
from tests.reference import gower as oracle
from tests.support import cross, full
from tests.tables.samples import gappy_numbers, mixed_table

METRICS = {
    "gower": (mixed_table, oracle.gower),
    "mixed_euclidean": (mixed_table, oracle.mixed_euclidean),
    "nan_euclidean": (gappy_numbers, lambda X, Y: oracle.nan_minkowski(X, Y, 2)),
    "nan_manhattan": (gappy_numbers, lambda X, Y: oracle.nan_minkowski(X, Y, 1)),
}

MODELS = {
    "dbscan": DBSCAN(min_samples=3),
    "hdbscan": HDBSCAN(4),
    "optics": OPTICS(min_samples=3),
    "snn": SNN(6, min_shared=3, min_samples=3),
    "farthest_first": FarthestFirst(3, first=0),
}


@pytest.mark.parametrize("metric", METRICS)
def test_distances_follow_the_definition(device, size, metric):
    build, expected = METRICS[metric]
    X, Y = build(size(11, 70, 300)), build(size(5, 37, 150), seed=1)
    assert_allclose(pairwise_distances(X, Y, metric, device=device), expected(X, Y), atol=1e-7)


@pytest.mark.parametrize("seed", [*range(4), *map(full, range(4, 40))])
def test_gower_follows_the_definition_for_any_columns_and_parameters(device, seed):
    random = np.random.default_rng(seed)
    X = mixed_table(random.integers(1, 20), seed, missing=random.uniform(0, 0.7), complete=())
    X = X[random.permutation(X.columns)[: random.integers(2, 8)]]
    options = {"asymmetric": "flag", "log_ratio": "size", "nominal": random.choice(["count", "grade", "day"])}
    params = {key: [name] for key, name in options.items() if name in X and random.random() < 0.6}
    params["weights"] = dict(zip(X.columns[1:], random.choice([0, 0.3, 2], X.shape[1] - 1), strict=True))
    distances = pairwise_distances(X, metric="gower", device=device, **params)
    assert_allclose(distances, oracle.gower(X, **params), atol=1e-12)
    assert_array_equal(distances, distances.T)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_euclidean_matches_scikit_learn(device, dtype):
    X = np.vstack([gappy_numbers(9), [np.nan, 1, np.nan, np.nan], np.full(4, np.nan)]).astype(dtype)
    distances = pairwise_distances(X, metric="nan_euclidean", device=device)
    assert distances.dtype == dtype
    assert_allclose(distances, metrics.pairwise.nan_euclidean_distances(X.astype(float)), rtol=1e-5)


def test_gower_takes_integers_as_numbers(device):
    distances = pairwise_distances(np.array([[0, 100], [3, 150], [12, 100]]), metric="gower", device=device)
    assert distances[0, 1] == pytest.approx((3 / 12 + 50 / 50) / 2)


def test_gower_averages_over_the_columns_that_both_rows_have(device):
    distances = pairwise_distances([[0, np.nan], [3, 1], [12, 2]], metric="gower", device=device)
    assert distances[0, 1] == pytest.approx(3 / 12)


def test_weights_may_come_by_name_by_position_or_in_order():
    table = pd.DataFrame({"a": [0, 1], "b": [5, 5]})
    for weights in ({"b": 3}, {1: 3}, [1, 3], pd.Series({"b": 3, "a": 1})):
        assert pairwise_distances(table, metric="gower", weights=weights)[0, 1] == 0.25


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"weights": [1, 2]}, "each of the 7 columns"),
        ({"weights": {"size": -1}}, "weight of column 'size'"),
        ({"weights": [0] * 7}, "not zero"),
        ({"nominal": ["sise"]}, "nominal names the column 'sise'"),
        ({"nominal": [True] * 7}, "mask"),
        ({"asymmetric": ["count"]}, "'count' of X is asymmetric"),
        ({"asymmetric": ["town"]}, "'town' is asymmetric"),
        ({"log_ratio": ["town"]}, "'town' is log_ratio"),
        ({"log_ratio": ["count"]}, "'count' of X is log_ratio.*row"),
        ({"log_ratio": ["size"], "nominal": [0]}, "'size' is in more than one"),
        ({"weight": [1] * 7}, "no parameter 'weight'"),
    ],
)
def test_bad_gower_parameters_are_named(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pairwise_distances(mixed_table(9).assign(count=range(9)), metric="gower", **params)


@pytest.mark.parametrize("cell", [-1, 0.5, 2])
def test_an_asymmetric_column_stays_binary_in_new_rows(cell):
    with pytest.raises(ValueError, match=r"Column 0 of Y is asymmetric.*row 1"):
        pairwise_distances([[0], [1]], [[1], [cell]], metric="gower", asymmetric=[0])


@pytest.mark.parametrize("metric", METRICS)
def test_functions_agree_with_the_matrix(device, size, metric):
    build, expected = METRICS[metric]
    X, queries = build(size(15, 45, 300)), build(4, seed=1)
    matrix, labels, options = expected(X, X), np.arange(len(X)) % 3, {"metric": metric, "device": device}
    distances, indices = nearest_neighbors(X, 3, queries=queries, **options)
    assert_allclose(distances, np.sort(expected(X, queries).T)[:, :3], atol=1e-7)
    assert_array_equal(indices, np.argsort(expected(X, queries).T)[:, :3])
    widths = metrics.silhouette_samples(matrix, labels, metric="precomputed")
    assert_allclose(gpuclust.silhouette_samples(X, labels, **options), widths, atol=1e-7)
    for function in (gpuclust.local_outlier_factor, gpuclust.suggest_eps):
        assert_allclose(function(X, 4, **options), function(matrix, 4, metric="precomputed", device="cpu"), atol=1e-7)


@pytest.mark.parametrize(("name", "metric"), cross(list(MODELS), list(METRICS)))
def test_estimators_agree_with_the_matrix(device, size, name, metric):
    build, expected = METRICS[metric]
    X, new = build(size(21, 45, 300)), build(6, seed=1)
    matrix, model = pairwise_distances(X, metric=metric, device="cpu"), clone(MODELS[name])
    if name == "dbscan":
        model.set_params(eps=1.001 * np.quantile(matrix, 0.15))
    stored = clone(model).set_params(metric="precomputed", device="cpu").fit(matrix)
    model.set_params(metric=metric, device=device).fit(X)
    assert stored.labels_.max() > 0
    assert_array_equal(model.labels_, stored.labels_)
    assert_array_equal(model.predict(X), model.labels_)
    labels = stored.predict(expected(X, new).T)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), labels)
    assert_array_equal([model.predict(new[row : row + 1])[0] for row in range(2)], labels[:2])
    assert pd.DataFrame(X).equals(pd.DataFrame(build(len(X))))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_keeps_its_own_copy_of_the_rows(name):
    X = gappy_numbers(30)
    model = clone(MODELS[name]).set_params(metric="gower", device="cpu").fit(X)
    X[:] = 0
    assert_array_equal(model.predict(gappy_numbers(30)), model.labels_)


def test_a_row_is_predicted_as_the_first_at_distance_zero_from_it():
    X = mixed_table(60, seed=24, missing=0.3, complete=["colour"])
    model, firsts = OPTICS(metric="gower", device="cpu").fit(X), (oracle.gower(X) == 0).argmax(axis=1)
    assert (model.labels_[firsts] != model.labels_).any()
    assert_array_equal(model.predict(X), model.labels_[firsts])


UNDEFINED = np.array([[0, np.nan], [1, np.nan], [4, np.nan], [np.nan, 0], [np.nan, 1], [np.nan, 4], [np.nan, np.nan]])


def test_rows_that_share_no_column_are_nan_in_the_matrix_and_one_elsewhere(device):
    assert np.isnan(pairwise_distances(UNDEFINED, metric="gower", device=device)[0, 3:]).all()
    distances, _ = nearest_neighbors(UNDEFINED, 3, metric="gower", device=device)
    assert_array_equal(distances[[0, 6]], [[0.25, 1, 1], [1, 1, 1]])


def test_an_empty_row_is_at_distance_zero_from_itself_in_the_silhouette(device):
    matrix, labels = np.nan_to_num(oracle.gower(pd.DataFrame(UNDEFINED)), nan=1), [0, 0, 0, 1, 1, 1, 1]
    widths = gpuclust.silhouette_samples(UNDEFINED, labels, metric="gower", device=device)
    assert_allclose(widths, metrics.silhouette_samples(matrix, labels, metric="precomputed"), atol=1e-12)


@pytest.mark.parametrize("name", ["dbscan", "hdbscan", "optics", "snn"])
def test_density_methods_put_an_empty_row_at_one_from_the_others(name):
    X = np.vstack([np.full(4, np.nan), gappy_numbers(24), np.full(4, np.nan)])
    model = clone(MODELS[name]).set_params(metric="precomputed", device="cpu")
    labels = model.fit_predict(np.nan_to_num(oracle.gower(pd.DataFrame(X)), nan=1))
    assert_array_equal(model.set_params(metric="gower").fit_predict(X), labels)
    assert_array_equal(model.predict(X), labels)
