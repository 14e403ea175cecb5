"""MixedTypeMixture, against the definition of its model and Weka."""

import pickle
from datetime import datetime

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import MixedTypeMixture, choose_k
from tests import datasets
from tests.reference import cases
from tests.reference.mixed import imputed, log_densities, maximise, mixed_table, recorded_table
from tests.support import full


def assert_matches_weka(case, device):
    table, k = imputed(recorded_table(case)), case.params["k"]
    model = MixedTypeMixture("auto" if k == "cross_validated" else k, random_state=0, device=device).fit(table)
    assert model.n_components_ == case.k
    assert model.score(table) == pytest.approx(case.mean_log_likelihood, abs=1e-3)
    assert adjusted_rand_score(case.labels, model.labels_) >= 0.97
    order = [np.bincount(model.labels_[case.labels == label]).argmax() for label in range(case.k)]
    assert_allclose(model.weights_[order], case.priors, atol=5e-3)
    for at, name in enumerate(model.numeric_columns_):
        mean, std = np.array([case.numeric[name][part] for part in ("mean", "std")])
        assert_allclose([model.means_[order, at], model.stds_[order, at]] / std, [mean, std] / std, rtol=0, atol=0.02)
    for name, probabilities in case.nominal.items():
        assert_allclose(model.category_probabilities_[name][order], probabilities, atol=5e-3)


@pytest.mark.parametrize("name", ["em_mixed", full("em_mixed_missing"), full("em_mixed_overlapping")])
def test_it_matches_weka(device, name):
    assert_matches_weka(cases.load("mixture", name), device)


@pytest.mark.targets("cpu", "cuda")
def test_it_chooses_wekas_number_of_components(device):
    assert_matches_weka(cases.load("mixture", "em_choose_k"), device)


@pytest.mark.full
def test_the_emulator_chooses_it_too(emulator, device):
    assert_matches_weka(cases.load("mixture", "em_choose_k"), device)


@pytest.mark.parametrize("missing", [0.2, full(0.0)])
def test_a_fit_is_a_fixed_point_of_em_over_the_cells_that_are_present(device, size, missing):
    table = mixed_table(size(45, 900, 20_000), missing=missing)
    model = MixedTypeMixture(3, n_init=1, tol=1e-10, random_state=0, device=device).fit(table)
    scores, shares = log_densities(model, table)
    means, stds, probabilities = maximise(table, shares)
    assert_allclose(model.weights_, shares.mean(axis=0), atol=1e-5)
    assert_allclose([model.means_, model.stds_], [means, stds], rtol=1e-4, atol=1e-4)
    for name, expected in probabilities.items():
        assert_allclose(model.category_probabilities_[name], expected, atol=1e-5)
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(model.score_samples(table), scores, atol=1e-9)
    assert_allclose(model.predict_proba(table), shares, atol=1e-9)
    assert_array_equal([model.labels_, loaded.predict(table)], [shares.argmax(axis=1)] * 2)
    free = 2 + 3 * (2 * 2 + 2 + 1)
    assert_allclose([model.bic(table), model.aic(table)], free * np.array([np.log(len(table)), 2]) - 2 * scores.sum())


def test_an_empty_row_or_a_new_level_says_nothing(device):
    model = MixedTypeMixture(2, n_init=1, random_state=0, device=device)
    model.fit([[0, "a"], [1, "a"], [2, "a"], [30, "b"], [31, "b"]])
    assert_allclose(model.predict_proba([[None, None], [None, "new"]]), [model.weights_] * 2)
    assert_allclose(model.score_samples([[None, "new"]]), 0, atol=1e-12)


def test_a_column_that_was_constant_does_not_drown_the_others(device):
    table = mixed_table(30).assign(year=2020.0, notes=np.nan)
    model = MixedTypeMixture(3, n_init=1, random_state=0, device=device).fit(table)
    later = table.assign(year=9999.0, notes=1.0)
    assert adjusted_rand_score(np.arange(30) % 3, model.labels_) == 1
    assert_allclose(model.predict_proba(later), model.predict_proba(table), atol=1e-12)
    assert_allclose(model.score_samples(table), log_densities(model, table)[0])
    assert_allclose(model.score_samples(later), norm.logpdf(9999, 2020, 1e-6))


def test_nor_does_one_odd_cell_in_it_hide_the_groups():
    table = mixed_table(60, k=2).assign(refund=[5000.0] + [0.0] * 59)
    assert MixedTypeMixture(random_state=0).fit(table).n_components_ >= 2


def test_a_column_of_few_values_does_not_keep_em_from_converging(device):
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.normal(size=40), rng.poisson(0.5, 40)])
    model = MixedTypeMixture(2, n_init=1, random_state=0, device=device).fit(X)
    assert model.converged_
    assert model.stds_.min() > 0.01


def test_a_far_origin_costs_no_precision(device):
    X = datasets.blobs(30, 2, 2, spread=20).round(2)
    near, far = (MixedTypeMixture(2, n_init=1, random_state=0, device=device).fit(X + shift) for shift in (0, 1e10))
    assert_allclose([far.means_ - 1e10, far.stds_], [near.means_, near.stds_], atol=1e-4)


@pytest.mark.parametrize("rows", [[[1.5]], [[1.5], [4.0]], [[1.5, "a"]] * 12, datasets.normal(200, 2)], ids=len)
def test_rows_without_groups_get_one_component(rows):
    assert MixedTypeMixture(random_state=0).fit(rows).n_components_ == 1


@pytest.mark.parametrize("rows", [mixed_table(4), [[0.1, "a"], [0.7, "b"]] * 3], ids=["own rows", "duplicates"])
def test_components_of_one_distinct_row_or_none_stay_finite(device, rows):
    model = MixedTypeMixture(4, n_init=1, tol=1e-2, random_state=0, device=device).fit(rows)
    assert all(np.isfinite(each).all() for each in (model.means_, model.score_samples(rows)))
    assert (model.stds_ > 1e-6).all()
    assert model.weights_.sum() == pytest.approx(1)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_centres_are_in_the_tables_own_units_and_levels(library):
    cells = {
        "age": [20, 22, 60, 64],
        "town": ["Ely", "Ely", "Rye", "Rye"],
        "joined": [datetime(2020, 1, day) for day in (1, 3, 21, 25)],
    }
    model = MixedTypeMixture(2, random_state=0).fit(library(cells))
    assert type(model.cluster_centers_) is type(library(cells))
    assert sorted(nw.from_native(model.cluster_centers_).rows()) == [
        (pytest.approx(21), "Ely", datetime(2020, 1, 2)),
        (pytest.approx(62), "Rye", datetime(2020, 1, 23)),
    ]
    with pytest.raises(ValueError, match="same order"):
        model.predict(library(dict(reversed(cells.items()))))


def test_device_rows_give_results_there_and_a_pickle_holds_none(gpu):
    X = datasets.blobs(30, 2, 2, spread=20)
    model, expected = (MixedTypeMixture(2, n_init=1, random_state=0).fit(rows) for rows in (gpu.asarray(X), X))
    assert_allclose([model.means_.get(), model.cluster_centers_.get()], [expected.means_] * 2)
    assert_allclose(model.predict_proba(gpu.asarray(X)).get(), expected.predict_proba(X), atol=1e-12)
    assert not any(isinstance(value, gpu.ndarray) for value in vars(pickle.loads(pickle.dumps(model))).values())


@pytest.mark.parametrize("criterion", ["bic", "silhouette"])
def test_choose_k_finds_the_groups(criterion):
    assert choose_k(MixedTypeMixture(random_state=0), mixed_table(90), range(1, 5), criterion=criterion).best_k == 3


def test_too_few_iterations_give_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not MixedTypeMixture(2, max_iter=1, random_state=0).fit(mixed_table(30)).converged_


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n_components", [0, 10, 2.5, "many", None]),
        ("min_std", [0, -1, np.nan, 1e-200, 1e200]),
        ("n_init", [0, "auto"]),
        ("max_iter", [0, None]),
        ("tol", [-1, None]),
        *((name, ["x"]) for name in ("random_state", "device", "verbose")),
    ],
)
def test_bad_parameters_are_named(name, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
            MixedTypeMixture(**{name: value}).fit(mixed_table(9))


@pytest.mark.parametrize(("cell", "words"), [(np.nan, "Every cell"), (np.inf, "infinity")])
def test_useless_cells_are_refused_and_leave_the_model_unfitted(cell, words):
    model = MixedTypeMixture(2)
    with pytest.raises(ValueError, match=words):
        model.fit(np.full((5, 2), cell))
    with pytest.raises(NotFittedError):
        model.predict([[0, 0]])


@parametrize_with_checks([MixedTypeMixture(3, n_init=1, tol=1e-3)])
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)
