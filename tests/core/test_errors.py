"""Bad input is refused with its cause, and leaves the estimator as it was."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import gpuclust
from gpuclust import KMeans, kmeans_plusplus, nearest_neighbors, pairwise_distances
from tests import datasets
from tests.support import cross

X = datasets.normal(12, 3)


@pytest.mark.parametrize(
    ("value", "word", "dtype", "as_matrix"),
    [
        (np.nan, "NaN", np.float32, np.asarray),
        (np.nan, "NaN", np.float64, sp.csr_array),
        (-np.nan, "NaN", np.float64, np.asarray),
        (np.inf, "infinity", np.float64, np.asarray),
        (-np.inf, "infinity", np.float32, np.asarray),
        (-np.inf, "infinity", np.float32, sp.csc_array),
        (-1e200, r"-1e\+200", np.float64, np.asarray),
    ],
)
def test_a_bad_value_is_located(device, value, word, dtype, as_matrix):
    rows = X.astype(dtype)
    rows[:2], rows[7, 2], rows[9, 0] = 0, value, value
    model = KMeans(2, max_iter=1, device=device).fit(X)
    for call in (
        model.fit,
        model.predict,
        model.transform,
        model.score,
        lambda rows: kmeans_plusplus(rows, 2, device=device),
        lambda rows: pairwise_distances(rows, device=device),
        lambda rows: nearest_neighbors(rows, 1, device=device),
    ):
        with pytest.raises(ValueError, match=f"X contains {word}.* column 2, first at row 7"):
            call(as_matrix(rows))


@pytest.mark.parametrize(("place", "dtype"), cross([0, 0.5, 1], ["float32", "float64"]))
def test_one_nan_among_many_values_is_found(device, size, place, dtype):
    rows = np.ones((size(3001, 2_000_001, 2_000_001), 3), dtype)
    row, column = int(place * (len(rows) - 1)), int(place * 2)
    rows[row, column] = np.nan
    with pytest.raises(ValueError, match=f"column {column}, first at row {row}\\."):
        KMeans(2, device=device).fit(rows)


def polars_table(columns):
    import polars

    return polars.DataFrame(columns)


TABLES = [pd.DataFrame, lambda columns: pd.DataFrame(columns).convert_dtypes(), pa.table, polars_table]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("cells", [[1.5, None, 2.5], [1, None, 2], [True, None, False]])
def test_a_missing_cell_is_named_by_its_column(table, cells):
    with pytest.raises(ValueError, match=r"NaN.* column 'age', first at row 1"):
        KMeans(2).fit(table({"height": [0.5, 1.5, 2.5], "age": cells}))


@pytest.mark.parametrize("table", TABLES)
def test_a_text_column_is_named(table):
    with pytest.raises(ValueError, match=r"'town'.*'Oslo' at row 0"):
        KMeans(2).fit(table({"height": [0.5, 1.5], "town": ["Oslo", "Lima"]}))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.empty((0, 3)), "0 sample"),
        (np.empty((3, 0)), "0 feature"),
        (sp.csr_array((0, 3)), "0 sample"),
        (pd.DataFrame({"a": []}), "0 sample"),
        ([], "2D"),
        (np.arange(5.0), "2D"),
        (pd.Series([1.0, 2.0]), "2-dimensional|2D"),
        (np.ones((2, 2, 2)), "dim 3"),
        ([[1, 2], [3]], "inhomogeneous"),
        ([[1, 2], [3, "four"]], "Column 1 .*'four' at row 1"),
        ([[1, 2], [None, 3]], "NaN.* column 0, first at row 1"),
        (X + 1j, "[Cc]omplex"),
        (pd.DataFrame({"a": [1, 2], "z": [1j, 2]}), "'z'"),
        (pd.DataFrame({"a": [1, 2], "when": pd.to_datetime(["2020-01-01", "2021-01-01"])}), "'when'"),
        (pd.DataFrame({"a": [1, 2], "size": pd.Categorical(["s", "m"])}), "'size'"),
        (np.array([[1], [2]], "datetime64[s]"), "dates"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "NaN.* column 0, first at row 1"),
        (X * 1e-200, "too small"),
    ],
)
def test_rows_that_are_no_matrix_of_numbers_are_refused(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KMeans(1).fit(rows)


def test_a_lazy_table_is_refused():
    with pytest.raises(TypeError, match="Collect"):
        KMeans(1).fit(polars_table({"a": [1.0]}).lazy())


@pytest.mark.parametrize(
    ("rows", "message"),
    [(np.empty((0, 3)), "1 sample"), (np.ones(3), "2D"), (X + 1j, "real"), (X * [1, np.inf, 1], "infinity")],
)
def test_bad_rows_on_a_gpu_are_refused(gpu, rows, message):
    with pytest.raises(ValueError, match=message):
        KMeans(1).fit(gpu.asarray(rows))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_clusters", value) for value in (0, 13, 2.0, "2", None)],
        *[("init", value) for value in ("kmeans++", X[:3], X[:2, :2], X[:2] * np.nan, lambda *_, **__: X, None, 5)],
        *[("n_init", value) for value in (0, "many", 1.5)],
        *[("tol", value) for value in (-1, np.nan, np.inf, "small")],
        *[("device", value) for value in ("gpu", "cuda:", "cuda:-1", 0, None)],
        ("max_iter", 0),
        ("verbose", -1),
        ("algorithm", "hartigan"),
        ("metric", "manhattan"),
        ("random_state", "seed"),
        ("random_state", -1),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        KMeans(**{"n_clusters": 2, name: value}).fit(X)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(11), r"sample_weight.*\(12,\)"),
        (np.ones((12, 1)), r"sample_weight.*\(12,\)"),
        (5 - np.arange(12), "sample_weight is negative, first at row 6"),
        ([1, 1, np.nan] * 4, "sample_weight contains NaN.* row 2"),
        (np.ma.masked_equal(np.arange(12), 3), "sample_weight contains NaN.* row 3"),
        (["heavy"] * 12, "sample_weight"),
        (np.ones(12) + 1j, "sample_weight"),
        (np.zeros(12), "non-zero"),
    ],
)
def test_bad_weights_are_refused(device, weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2, device=device).fit(X, sample_weight=weights)


def test_cosine_needs_directions(device):
    with pytest.raises(ValueError, match="direction"):
        KMeans(2, metric="cosine", device=device).fit(X * 0)
    for length in (0, 1e-200):
        with pytest.raises(ValueError, match="init needs a direction"):
            KMeans(2, metric="cosine", init=X[:2] * [[1], [length]], device=device).fit(X)
    model = KMeans(2, metric="cosine", device=device).fit(X)
    model.cluster_centers_[1] = 0
    with pytest.raises(ValueError, match="cluster_centers_ needs a direction"):
        model.predict(X)


def test_centres_that_float32_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="too large for float32"):
        KMeans(2, init=X[:2] * 1e60).fit(X.astype(np.float32))


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_new_rows_need_a_fit_of_their_width(method):
    with pytest.raises(NotFittedError):
        getattr(KMeans(), method)(X)
    with pytest.raises(ValueError, match="X has 2 features, but KMeans is expecting 3"):
        getattr(KMeans(2).fit(X), method)(X[:, :2])


def test_a_matrix_larger_than_memory_is_refused_at_once(device):
    with pytest.raises(MemoryError, match=r"8,000,00[08],000,000 bytes.*nearest_neighbors"):
        pairwise_distances(np.ones((1_000_000, 1)), device=device)


def test_the_memory_limit_binds_every_call(device):
    rows = datasets.normal(1000, 3)
    model = KMeans(2, max_iter=1, device=device).fit(X)
    for call in (model.fit, model.predict, model.transform, lambda rows: nearest_neighbors(rows, 5, device=device)):
        with gpuclust.config(memory_limit=10_000), pytest.raises(MemoryError, match="memory_limit is 10,000"):
            call(rows)


def interrupt(*args, **kwargs):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("rows", "init", "error"), [(X[:, :2] * np.nan, "random", ValueError), (X[:, :2], interrupt, KeyboardInterrupt)]
)
def test_a_fit_that_does_not_finish_changes_nothing(rows, init, error):
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    fresh, fitted = KMeans(2, init=init), KMeans(2).fit(table).set_params(init=init)
    for model in (fresh, fitted):
        before = dict(vars(model))
        with pytest.raises(error):
            model.fit(rows)
        assert vars(model).keys() == before.keys()
        assert all(value is before[name] for name, value in vars(model).items())
    assert_array_equal(fitted.predict(table), fitted.labels_)
