"""KPrototypes, against a plain oracle and Weka."""

import pickle
from datetime import datetime

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import KPrototypes, choose_k
from tests import datasets
from tests.reference import cases
from tests.reference.mixed import is_category, k_prototypes, mixed_table, recorded_table
from tests.support import cross


@pytest.mark.parametrize("name", ["simple_kmeans_mixed", "simple_kmeans_missing"])
def test_it_matches_weka(device, name):
    case = cases.load("centroid", name)
    table = recorded_table(case)
    model = KPrototypes(case.params["k"], init=case.params["initial_rows"], device=device).fit(table)
    assert_array_equal(model.labels_, case.labels)
    assert model.inertia_ == pytest.approx(case.sse, rel=1e-9)
    for (column, cells), expected in zip(table.items(), case.centres.T, strict=True):
        if is_category(cells):
            assert list(model.cluster_centers_[column]) == list(cells.cat.categories[expected.astype(int)])
        else:
            assert_allclose(model.cluster_centers_[column], expected, rtol=1e-9)


@pytest.mark.parametrize(("gamma", "missing", "is_weighted"), cross([1.0, 0.05, 0.0], [0.0, 0.2], [False, True]))
def test_it_alternates_labels_with_means_and_modes(device, size, gamma, missing, is_weighted):
    table = mixed_table(size(40, 2000, 50_000), missing=missing, apart=1)
    weights = 5 * np.random.default_rng(0).random(len(table)) if is_weighted else None
    labels, inertia = k_prototypes(table, [0, 1, 2], gamma, weights)
    model = KPrototypes(3, init=[0, 1, 2], gamma=gamma, device=device)
    assert_array_equal(model.fit_predict(table, sample_weight=weights), labels)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), labels)
    assert_allclose([model.inertia_, -model.score(table, sample_weight=weights)], inertia)


def test_seeded_starts_find_the_groups(device):
    labels = KPrototypes(3, n_init=2, gamma=0.1, random_state=0, device=device).fit_predict(mixed_table(30))
    assert adjusted_rand_score(np.arange(30) % 3, labels) == 1


def test_labels_belong_to_the_final_prototypes_when_iterations_run_out(device):
    table = mixed_table(40, apart=0)
    model = KPrototypes(4, init=[0, 1, 2, 3], max_iter=1, gamma=0.01, device=device).fit(table)
    assert_array_equal(model.predict(table), model.labels_)
    assert (model.n_iter_, model.inertia_) == (1, pytest.approx(-model.score(table)))


def test_the_first_declared_level_wins_a_tie(device):
    table = pd.DataFrame({"size": pd.Categorical(["m", "s", "m", "s"], ["xs", "s", "m"])})
    model = KPrototypes(1, init=[0], device=device).fit(table)
    assert (list(model.cluster_centers_["size"]), model.inertia_) == (["s"], pytest.approx(2))


def test_an_empty_cluster_takes_the_farthest_row(device):
    model = KPrototypes(2, init=[0, 1], device=device).fit([[0, "a"], [0, "a"], [1, "a"], [9, "b"]])
    assert model.labels_.tolist() == [0, 0, 0, 1]


def test_as_many_clusters_as_rows_leave_no_inertia(device):
    model = KPrototypes(5, n_init=1, random_state=0, device=device).fit(mixed_table(5))
    assert (sorted(model.labels_), model.inertia_) == ([0, 1, 2, 3, 4], pytest.approx(0))


def test_too_few_distinct_rows_give_a_warning_at_once(device):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KPrototypes(3, n_init=1, random_state=0, device=device).fit([[0.1, "a"], [0.7, "b"], [0.7, "b"]] * 3)
    assert model.inertia_ == pytest.approx(0)
    assert model.n_iter_ < 4


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_centres_are_in_the_tables_own_units_and_levels(library):
    cells = {
        "age": [20, 22, 60, 64],
        "town": ["Ely", "Ely", "Rye", "Rye"],
        "member": [True, True, False, False],
        "joined": [datetime(2020, 1, day) for day in (1, 3, 21, 25)],
        "fee": [7.5] * 4,
    }
    centres = KPrototypes(2, init=[0, 2]).fit(library(cells)).cluster_centers_
    assert type(centres) is type(library(cells))
    assert nw.from_native(centres).rows() == [
        (pytest.approx(21), "Ely", True, datetime(2020, 1, 2), 7.5),
        (pytest.approx(62), "Rye", False, datetime(2020, 1, 23), 7.5),
    ]


def test_a_new_level_matches_none_and_a_gap_is_the_training_mean_or_mode(device):
    model = KPrototypes(2, init=[0, 2], gamma=3, device=device).fit([[0, "a"], [0, "a"], [9, "b"]])
    scores = [model.score([row]) for row in ([0, "new"], [None, "a"], [9, None])]
    assert_allclose(scores, [-3, -1 / 9, -1])


def test_device_rows_give_results_there_and_a_pickle_holds_none(gpu):
    X = datasets.blobs(30, 2, 3)
    model, expected = (KPrototypes(3, init=[0, 1, 2]).fit(rows) for rows in (gpu.asarray(X), X))
    assert_allclose(model.cluster_centers_.get(), expected.cluster_centers_)
    assert_array_equal(model.predict(gpu.asarray(X)).get(), expected.labels_)
    assert not any(isinstance(value, gpu.ndarray) for value in vars(pickle.loads(pickle.dumps(model))).values())


def test_choose_k_finds_the_groups():
    table = mixed_table(60, apart=20).drop(columns="colour")
    assert choose_k(KPrototypes(random_state=0), table, range(2, 5)).best_k == 3


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n_clusters", [0, 10, 2.5]),
        ("init", ["random", None, [0], [0, 0], [0, 9]]),
        ("n_init", [0, "many"]),
        ("max_iter", [0, None]),
        ("gamma", [-1, np.nan, np.inf, None]),
        *((name, ["x"]) for name in ("random_state", "device", "verbose")),
    ],
)
def test_bad_parameters_are_named(name, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
            KPrototypes(**{"n_clusters": 2, name: value}).fit(mixed_table(9))


def test_rows_with_nothing_to_measure_are_refused():
    with pytest.raises(ValueError, match="gamma"):
        KPrototypes(2, gamma=0).fit(mixed_table(9)[["colour", "shape"]])
    with pytest.raises(ValueError, match="Every cell"):
        KPrototypes(2).fit(np.full((5, 2), np.nan))


def test_sparse_rows_are_refused():
    with pytest.raises(TypeError, match=r"dense|sparse"):
        KPrototypes(2).fit(sp.eye_array(4).tocsr())


def expected_failures(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": "Weights count in neither the ranges nor the seeds' order."
    }


@parametrize_with_checks([KPrototypes(3, n_init=2)], expected_failed_checks=expected_failures)
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)
