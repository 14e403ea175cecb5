import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import MeanAbsoluteDeviationScaler
from tests.tables.samples import gappy_numbers, mixed_table


def test_new_rows_are_scaled_by_the_learnt_mean_and_deviation(device):
    X, new = gappy_numbers(30), gappy_numbers(5, seed=1)
    mean = np.nanmean(X, axis=0)
    scaler = MeanAbsoluteDeviationScaler(device=device).fit(X)
    assert_allclose(scaler.transform(new), (new - mean) / np.nanmean(abs(X - mean), axis=0))
    assert_allclose(scaler.inverse_transform(scaler.transform(new)), new)
    assert_array_equal(X, gappy_numbers(30))


def test_a_constant_column_becomes_zeros_and_an_empty_one_stays_empty(device):
    X = np.tile([0.1, np.nan], (7, 1))
    scaler = MeanAbsoluteDeviationScaler(device=device)
    assert_array_equal(scaler.fit_transform(X), np.tile([0, np.nan], (7, 1)))
    assert_array_equal(scaler.scale_, [1, 1])


def test_pandas_output_keeps_names_index_and_nulls():
    table = mixed_table(12)[["size", "count"]].iloc[::-1]
    scaled = MeanAbsoluteDeviationScaler().set_output(transform="pandas").fit_transform(table)
    assert scaled.isna().equals(table.isna())


def test_infinity_is_refused():
    with pytest.raises(ValueError, match="infinity"):
        MeanAbsoluteDeviationScaler().fit([[1.0], [np.inf], [np.nan]])


@parametrize_with_checks([MeanAbsoluteDeviationScaler()])
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)
