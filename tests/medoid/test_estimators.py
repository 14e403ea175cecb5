"""What KMedoids, CLARA and CLARANS do alike: input, fitted attributes, memory and errors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuclust
from gpuclust import CLARA, CLARANS, KMedoids, choose_k
from tests import datasets
from tests.backend.cpu.test_memory import traced
from tests.reference.mixed import gower, mixed_table
from tests.support import full

MODELS = {
    "fasterpam": KMedoids(3, random_state=0),
    "pam": KMedoids(3, method="pam"),
    "alternate": KMedoids(3, method="alternate", random_state=0),
    "clara": CLARA(3, n_init=2, sample_size=12, random_state=0),
    "clarans": CLARANS(3, n_init=1, max_neighbors=30, random_state=0),
}
X = datasets.blobs(24, 2, 3)


@pytest.fixture(params=["fasterpam", full("pam"), full("alternate"), "clara", "clarans"])
def model(request):
    return clone(MODELS[request.param])


def assert_describes(model, rows, D):
    """Check the fitted attributes and methods against `D`, the distances among the rows."""
    distances = D[:, model.medoid_indices_]
    assert (np.diff(model.medoid_indices_) > 0).all()
    assert_allclose(distances[np.arange(len(D)), model.labels_], distances.min(axis=1), atol=1e-12)
    assert_array_equal(model.predict(rows), model.labels_)
    assert_allclose(model.transform(rows), distances, atol=1e-12)
    assert_allclose([model.inertia_, -model.score(rows)], distances.min(axis=1).sum())


def test_rows_and_their_precomputed_distances_give_the_cpus_medoids(device, model):
    expected, D = clone(model).set_params(device="cpu").fit(X).medoid_indices_, cdist(X, X)
    for rows, metric in ((X, "euclidean"), (D, "precomputed")):
        assert_array_equal(model.set_params(metric=metric, device=device).fit(rows).medoid_indices_, expected)
        assert_array_equal(model.cluster_centers_, rows[expected])
        assert_describes(model, rows, D)


def test_sparse_rows_give_the_medoids_of_dense_ones(device, model):
    rows = datasets.sparse(20, 6, density=0.6)
    dense = clone(model).set_params(device="cpu").fit(rows.toarray())
    assert_array_equal(model.set_params(device=device).fit(rows).cluster_centers_, dense.cluster_centers_)
    assert_describes(model, rows, cdist(rows.toarray(), rows.toarray()))


def test_half_empty_rows_are_labelled_but_are_never_medoids(device, model):
    table = mixed_table(24)
    table.iloc[15:, :3] = np.nan
    table.iloc[-1] = np.nan
    model.set_params(metric="gower", device=device).fit(table)
    assert model.medoid_indices_.max() < 15
    assert_describes(pickle.loads(pickle.dumps(model)), table, gower(table))


@pytest.mark.parametrize("name", MODELS)
def test_the_medoids_do_not_depend_on_room_for_a_matrix(device, size, name):
    rows, model = datasets.awkward("one_decimal", size(64, 500, 1500), 2), clone(MODELS[name]).set_params(device=device)
    expected = clone(model).fit(rows)
    with gpuclust.config(memory_limit=15 * len(rows) ** 2):
        model.fit(rows)
    assert_array_equal(model.medoid_indices_, expected.medoid_indices_)
    assert_array_equal(model.labels_, expected.labels_)


def test_a_fit_stays_within_a_limit_far_below_the_matrix(model):
    rows = datasets.blobs(2000, 2, 3)
    model.set_params(device="cpu").fit(rows[:50])
    with gpuclust.config(memory_limit=4_000_000):
        model.fit(rows)
        assert traced(lambda: model.fit(rows))[1] < 4_000_000


@pytest.mark.parametrize("k", [1, 5])
def test_one_medoid_is_the_most_central_row_and_n_are_all_rows(device, model, k):
    model.set_params(n_clusters=k, device=device).fit([[0], [1], [3], [4], [20]])
    assert (model.medoid_indices_.tolist(), model.inertia_) == (([2], 23) if k == 1 else ([0, 1, 2, 3, 4], 0))


def test_too_few_distinct_rows_give_a_warning_and_no_cost(device, model):
    rows = np.tile([[0.0], [5.0]], (4, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model.set_params(device=device).fit(rows)
    assert_array_equal(model.cluster_centers_[model.labels_], rows)
    assert_describes(model, rows, cdist(rows, rows))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_centres_are_rows_of_the_callers_table(model, library):
    table = library({"age": [20, 21, 22, 60, 61, 62], "town": ["Ely"] * 3 + ["Rye"] * 3})
    centres = model.set_params(n_clusters=2, metric="gower").fit(table).cluster_centers_
    assert type(centres) is type(table)
    assert [np.asarray(centres[name]).tolist() for name in ("age", "town")] == [[21, 61], ["Ely", "Rye"]]
    assert model.predict(library({"age": [None, 58], "town": ["Ely", "Hove"]})).tolist() == [0, 1]
    with pytest.raises(ValueError, match="same order"):
        model.predict(library({"town": ["Ely"], "age": [20]}))


@pytest.mark.parametrize("metric", ["euclidean", "gower", "precomputed"])
def test_device_rows_give_results_there_and_a_pickle_holds_none(gpu, metric):
    rows, model = cdist(X, X) if metric == "precomputed" else X, clone(MODELS["fasterpam"]).set_params(metric=metric)
    expected, there = clone(model).set_params(device="cpu").fit(rows), gpu.asarray(rows)
    model.fit(there)
    results = model.labels_, model.medoid_indices_, model.cluster_centers_, model.predict(there), model.transform(there)
    assert {type(each) for each in results} == {gpu.ndarray}
    loaded = pickle.loads(pickle.dumps(model))
    assert not any(isinstance(value, gpu.ndarray) for value in vars(loaded).values())
    assert_allclose([loaded.transform(rows), model.transform(rows)], [expected.transform(rows)] * 2)


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_input_is_neither_changed_nor_kept(model, metric):
    rows = X.copy()
    before = model.set_params(metric=metric).fit_transform(rows)
    assert_array_equal(rows, X)
    rows[:] = 0
    assert_array_equal(model.transform(X), before)


def test_only_verbose_shows_a_bar(model, capsys):
    model.fit(X)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(X)
    assert "%|" in capsys.readouterr().err


def test_choose_k_finds_the_groups_of_a_table(model):
    assert choose_k(model.set_params(metric="gower"), mixed_table(60, apart=20), range(2, 5)).best_k == 3


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1, "(?i)negative")])
def test_a_matrix_that_defines_no_cost_is_refused(device, model, value, words):
    D = cdist(X, X)
    D[4, 9] = D[9, 4] = value
    with pytest.raises(ValueError, match=words):
        model.set_params(metric="precomputed", device=device).fit(D)
    with pytest.raises(NotFittedError):
        model.predict(D)


def test_precomputed_distances_must_be_dense_and_square(model):
    with pytest.raises(ValueError, match="square"):
        model.set_params(metric="precomputed").fit(np.abs(X))
    with pytest.raises(TypeError, match="dense"):
        model.fit(sp.csr_array(cdist(X, X)))


def test_a_text_column_points_to_gower(model):
    with pytest.raises((TypeError, ValueError), match=r"colour.*gower"):
        model.fit(mixed_table(9))


def test_a_job_beyond_the_memory_limit_is_refused(model):
    with gpuclust.config(memory_limit=100), pytest.raises(MemoryError, match="bytes"):
        model.fit(X)


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        *((kind, "n_clusters", [0, 25, 2.5]) for kind in (KMedoids, CLARA, CLARANS)),
        *(
            (kind, name, ["x"])
            for kind in (KMedoids, CLARA, CLARANS)
            for name in ("metric", "n_jobs", "random_state", "device", "verbose")
        ),
        *((kind, "n_init", [0, "auto"]) for kind in (CLARA, CLARANS)),
        (KMedoids, "method", ["best", None, ["pam"]]),
        (KMedoids, "init", ["best", None, [0], [0, 0], [0, 24], [-1, 0], [0.0, 1.0], X[:2]]),
        (KMedoids, "max_iter", [-1, None]),
        (CLARA, "sample_size", [1, 0.5]),
        (CLARANS, "max_neighbors", [0, 0.5]),
    ],
)
def test_bad_parameters_are_named(kind, name, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
            kind(**{"n_clusters": 2, name: value}).fit(X)


@parametrize_with_checks([KMedoids(3), CLARA(3, n_init=1), CLARANS(3, n_init=1)])
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)
