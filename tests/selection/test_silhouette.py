"""The silhouette against R's cluster package, scikit-learn and a whole-matrix oracle."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import metrics

from gpuclust import silhouette_samples, silhouette_score
from gpuclust._selection import silhouette
from tests import datasets, reference
from tests.reference import cases
from tests.reference.soft import silhouettes
from tests.support import full

pytestmark = pytest.mark.filterwarnings("error")

X, LABELS = datasets.blobs(90, 3, 4), np.arange(90) % 4
D = reference.distances(X, X)
EXPECTED = silhouettes(D, LABELS)


@pytest.mark.parametrize("name", ["silhouette_singleton", "silhouette_unbalanced"])
def test_widths_and_both_averages_are_rs(device, name):
    case = cases.load("selection", name)
    options = {"metric": case.params["metric"], "device": device}
    assert_allclose(silhouette_samples(case.rows, case.truth, **options), case.widths, atol=1e-9)
    for average in ("points", "clusters"):
        score = silhouette_score(case.rows, case.truth, average=average, **options)
        assert score == pytest.approx(getattr(case, f"mean_over_{average}"), abs=1e-9)


@pytest.mark.parametrize(
    "metric",
    [
        "cosine",
        *map(full, ["sqeuclidean", "chebyshev", "minkowski", "hamming", "jaccard", "haversine", "great_circle"]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, full(np.float32)])
def test_each_metric_gives_the_definitions_widths(device, size, metric, dtype):
    n = size(140, 700, 3000)
    rows, labels = (
        datasets.awkward("grid", n, 2 if metric in ("haversine", "great_circle") else 7, dtype) / 2,
        np.arange(n) % 5,
    )
    found = silhouette_samples(rows, labels, metric=metric, device=device, **{"p": 3} if metric == "minkowski" else {})
    expected = silhouettes(reference.distances(rows, rows, metric), labels)
    assert_allclose(found, expected, atol=1e-11 if dtype == np.float64 else 1e-6)
    assert found.dtype == dtype


@pytest.mark.parametrize("metric", [full("correlation"), "canberra", "seuclidean", "mahalanobis"])
def test_scipys_metrics_give_scikit_learns_widths(metric):
    assert_allclose(silhouette_samples(X, LABELS, metric=metric), metrics.silhouette_samples(X, LABELS, metric=metric))


@pytest.mark.parametrize(
    "sizes",
    [[1, 2], [127, 1, 128, 3], [2] * 70 + [1] * 9, full([512, 511, 2, 600]), full([1] * 600 + [2]), full([33] * 40)],
    ids=["least", "tile edges", "tiny", "large", "singletons", "straddling"],
)
def test_clusters_of_any_size_give_the_definitions_widths(device, sizes):
    labels = np.random.default_rng(0).permutation(np.repeat(7 * np.arange(len(sizes)), sizes))
    rows = datasets.normal(len(labels), 3)
    expected = silhouettes(reference.distances(rows, rows), labels)
    assert_allclose(silhouette_samples(rows, labels, device=device), expected, atol=1e-12)


@pytest.mark.full
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", datasets.KINDS)
def test_awkward_rows_keep_their_widths(device, size, kind, dtype):
    rows = datasets.awkward(kind, size(70, 600, 2000), 5, dtype)
    labels = reference.labels(rows, rows[2:9])
    labels[0] = 9
    expected = silhouettes(reference.distances(rows, rows), labels)
    assert_allclose(silhouette_samples(rows, labels, device=device), expected, atol=2e-6)


def test_identical_rows_have_no_width(device):
    assert_array_equal(silhouette_samples(np.ones((6, 2)), [0, 1] * 3, device=device), 0)


@pytest.mark.parametrize("metric", ["euclidean", full("cosine"), full("manhattan")])
def test_sparse_rows_score_as_dense_ones(device, metric):
    rows = datasets.sparse(90, 12)
    expected = silhouettes(reference.distances(rows, rows, metric), LABELS)
    assert_allclose(silhouette_samples(rows, LABELS, metric=metric, device=device), expected, atol=1e-12)


def test_precomputed_distances_are_read_by_row_in_bands(device, monkeypatch):
    monkeypatch.setattr(silhouette, "BAND_VALUES", 90 * 32)
    lopsided = D * np.random.default_rng(0).uniform(1, 2, D.shape)
    found = silhouette_samples(lopsided, LABELS, metric="precomputed", device=device)
    assert_allclose(found, silhouettes(lopsided, LABELS))


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_labels_may_be_text(convert):
    assert_allclose(silhouette_samples(X, convert(["dcab"[each] for each in LABELS])), EXPECTED)


@pytest.mark.parametrize(("rows", "metric"), [(X, "euclidean"), (D, "precomputed")], ids=["rows", "matrix"])
def test_noise_is_one_cluster_unless_ignored(device, rows, metric):
    labels, kept, options = LABELS - 1, LABELS > 0, {"metric": metric, "device": device}
    expected = np.full(90, np.nan)
    expected[kept] = silhouettes(D[kept][:, kept], labels[kept])
    assert_allclose(silhouette_samples(rows, labels, **options), EXPECTED)
    assert_allclose(silhouette_samples(rows, labels, ignore_noise=True, **options), expected)
    assert silhouette_score(rows, labels, ignore_noise=True, **options) == pytest.approx(np.nanmean(expected))


@pytest.mark.parametrize("sample_size", [20, 1000])
@pytest.mark.parametrize(("rows", "metric"), [(X, "euclidean"), (D, "precomputed")], ids=["rows", "matrix"])
def test_a_seed_draws_scikit_learns_sample(rows, metric, sample_size):
    options = {"metric": metric, "sample_size": sample_size, "random_state": 3}
    assert silhouette_score(rows, LABELS, **options) == pytest.approx(metrics.silhouette_score(rows, LABELS, **options))


def test_device_rows_and_labels_give_device_widths(gpu):
    assert_allclose(silhouette_samples(gpu.asarray(X), gpu.asarray(LABELS)).get(), EXPECTED)


def test_a_cluster_at_infinite_distance_is_nobodys_neighbour(device):
    is_apart = (LABELS[:, None] < 2) != (LABELS < 2)
    found = silhouette_samples(np.where(is_apart, np.inf, D), LABELS, metric="precomputed", device=device)
    assert_allclose(found, silhouettes(np.where(is_apart, 1e9, D), LABELS))


@pytest.mark.parametrize(
    ("rows", "labels", "options", "error", "message"),
    [
        (X, np.zeros(90), {}, ValueError, "Number of labels is 1"),
        (X, np.arange(90), {}, ValueError, "Number of labels is 90"),
        (X, np.full(90, -1), {"ignore_noise": True}, ValueError, "Number of labels is 0.*not noise"),
        (X, LABELS[1:], {}, ValueError, "each of the 90 rows"),
        (X, np.where(LABELS == 2, np.nan, LABELS), {}, ValueError, "missing value.*row 2"),
        (X, ["a", None] * 45, {}, ValueError, "missing value.*row 1"),
        (X, pd.array([1, 2, None] * 30, dtype="string"), {}, ValueError, "missing value.*row 2"),
        (np.where(X > 3, np.nan, X), LABELS, {}, ValueError, "NaN"),
        (X, LABELS, {"average": "rows"}, ValueError, "average must be"),
        (X, LABELS, {"sample_size": 0.5}, TypeError, "sample_size must be"),
        (X, LABELS, {"metric": "precomputed"}, ValueError, "square"),
        (1 / (1 + D), LABELS, {"metric": "precomputed"}, ValueError, "diagonal"),
        (np.where(D > 1, np.inf, D), LABELS, {"metric": "precomputed"}, ValueError, "finite distances"),
        (sp.csr_array(cdist(X, X)), LABELS, {"metric": "precomputed"}, TypeError, "dense"),
    ],
)
def test_bad_input_is_named(rows, labels, options, error, message):
    with pytest.raises(error, match=message):
        silhouette_score(rows, labels, **options)


def test_n_jobs_is_no_parameter_of_the_metric():
    assert silhouette_score([[0], [2], [10]], [0, 0, 1], n_jobs=-1) == pytest.approx((0.8 + 0.75) / 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", datasets.KINDS)
def test_many_columns_keep_the_definitions_digits(kind, dtype):
    X, labels = datasets.awkward(kind, 300, 70, dtype), np.arange(300) % 4
    expected = silhouettes(reference.distances(X, X), labels)
    assert_allclose(silhouette_samples(X, labels, device="cpu"), expected, atol=max(1e-12, np.finfo(dtype).eps))
