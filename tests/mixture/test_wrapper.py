"""DensityBasedClusterer, against the definition of its model and Weka."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import DBSCAN, DensityBasedClusterer, KMeans, KMedoids, KPrototypes
from tests import datasets
from tests.reference import cases
from tests.reference.mixed import imputed, log_densities, maximise, mixed_table, recorded_table


class Given:
    """The least that can be wrapped."""

    def __init__(self, labels):
        self.labels = labels

    def fit(self, X):
        self.labels_ = self.labels


def assert_matches_weka(case, device):
    table = imputed(recorded_table(case))
    model = DensityBasedClusterer(Given(case.params["base_labels"]), device=device).fit(table)
    assert_array_equal(model.labels_, case.labels)
    pairs = [
        (model.weights_, case.priors),
        (model.means_.T, [column["mean"] for column in case.numeric.values()]),
        (model.stds_.T, [column["std"] for column in case.numeric.values()]),
        *((model.category_probabilities_[name], expected) for name, expected in case.nominal.items()),
        (model.score_samples(table), case.log_density),
        (model.predict_proba(table), case.posterior),
        (model.score(table), case.mean_log_likelihood),
    ]
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", ["mixed", "missing", "zero_variance"])
def test_it_matches_weka(device, name):
    assert_matches_weka(cases.load("mixture", f"density_wrapper_{name}"), device)


def test_it_is_one_step_on_the_labels_without_noise_rows_or_missing_cells(device, size):
    table = mixed_table(size(48, 3000, 60_000), missing=0.15)
    labels = np.resize([7, 2, 40, 7, 2, 40, -1, -1, -1], len(table))
    model, shares = (
        DensityBasedClusterer(Given(labels), device=device).fit(table),
        1.0 * (labels[:, None] == [2, 7, 40]),
    )
    means, stds, probabilities = maximise(table, shares)
    assert_allclose(model.weights_, (shares.sum(axis=0) + 1) / (shares.sum() + 3))
    assert_allclose([model.means_, model.stds_], [means, stds])
    for name, expected in probabilities.items():
        assert_allclose(model.category_probabilities_[name], expected)
    expected = log_densities(model, table)[1].argmax(axis=1)
    assert_array_equal([model.labels_, pickle.loads(pickle.dumps(model)).predict(table)], [expected] * 2)


@pytest.mark.parametrize("noise", [50.0, 1e15, -1e15])
def test_a_flat_cluster_takes_the_deviation_of_all_rows_but_noise(device, noise):
    values = [0.1, 0.1, 0.1, 4.0, 6.0]
    model = DensityBasedClusterer(Given([0, 0, 0, 1, 1, -1]), device=device).fit(np.array([*values, noise])[:, None])
    assert_allclose([model.means_[:, 0], model.stds_[:, 0]], [[0.1, 5], [np.std(values, ddof=1), 1]])


def test_a_cluster_that_lacks_a_column_takes_the_whole_columns_mean_and_deviation(device):
    model = DensityBasedClusterer(Given([0, 0, 1, 1]), device=device).fit([[0, 1], [1, 5], [8, None], [9, None]])
    assert_allclose([model.means_[1, 1], model.stds_[1, 1]], [3, np.std([1, 5], ddof=1)])


@pytest.mark.parametrize(
    "estimator",
    [
        DBSCAN(3, min_samples=2),
        KMedoids(2, metric="gower", random_state=0),
        cluster.AgglomerativeClustering(2),
        make_pipeline(StandardScaler(), KMeans(2, random_state=0)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_it_fits_a_copy_of_any_clusterer(estimator):
    model = DensityBasedClusterer(estimator).fit([[0], [2], [10], [12]])
    assert sorted(model.cluster_centers_.tolist()) == [[1], [11]]
    assert_allclose(model.predict_proba([[6]]), [[0.5, 0.5]])
    assert not hasattr(estimator, "n_features_in_")


def test_device_rows_give_results_there_and_a_pickle_loads_with_none(gpu):
    X = datasets.blobs(30, 2, 2, spread=20)
    model = DensityBasedClusterer(KPrototypes(2, init=[0, 1])).fit(gpu.asarray(X))
    assert_array_equal(model.labels_.get(), np.arange(30) % 2)
    loaded = pickle.loads(pickle.dumps(model))
    assert {type(each) for each in (loaded.means_, loaded.estimator_.labels_, loaded.predict(X))} == {np.ndarray}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"estimator": "kmeans"}, "must have fit"),
        ({"estimator": KMeans}, "instance"),
        ({"estimator": StandardScaler()}, "labels_"),
        ({"estimator": Given([0, 1])}, "3 integers"),
        ({"estimator": Given(["a", "b", "a"])}, "3 integers"),
        ({"estimator": Given([-1, -1, -1])}, "every row noise"),
        ({"estimator": DBSCAN(metric="precomputed")}, "precomputed"),
        ({"estimator": Given([0, 0, 1]), "min_std": 0}, "min_std"),
    ],
)
def test_what_cannot_be_modelled_is_refused_and_leaves_it_unfitted(options, words):
    model = DensityBasedClusterer(**options)
    with pytest.raises((ValueError, TypeError), match=words):
        model.fit(1 - np.eye(3))
    with pytest.raises(NotFittedError):
        model.predict(np.eye(3))


def expected_failures(model):
    reason = "The density model predicts rows with missing cells, though KMeans cannot be fitted to them."
    return {"check_estimators_nan_inf": reason} if isinstance(model.estimator, KMeans) else {}


@parametrize_with_checks(
    [DensityBasedClusterer(kind(3, n_init=1, random_state=0)) for kind in (KMeans, KPrototypes)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)
