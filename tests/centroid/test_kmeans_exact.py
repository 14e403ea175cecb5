"""A fit's labels are the reference's for its centres, and its centres are exact means."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp
from sklearn.exceptions import ConvergenceWarning

from gpuclust import KMeans
from tests import datasets, reference
from tests.reference.means import unit
from tests.support import cross

DTYPES, METRICS = ("float32", "float64"), ("euclidean", "cosine")
INITS = ("k-means++", "k-means||", "random")
LAYOUTS = {"dense": np.asarray, "sparse": sp.csr_array}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("kind", "d", "metric"), cross(datasets.KINDS, [11, 2, 30], METRICS))
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.full)])
def test_labels_inertia_and_predict_agree_with_the_centres(device, size, kind, d, metric, dtype):
    X = datasets.awkward(kind, size(150, 3000, 40_000), d, dtype)
    model = KMeans(size(6, 20, 70), max_iter=size(3, 15, 15), tol=0, metric=metric, random_state=0, device=device)
    centres = model.fit(X).cluster_centers_
    assert centres.dtype == dtype
    assert np.isfinite(centres).all()
    assert_array_equal(model.labels_, reference.labels(X, centres, metric))
    assert_array_equal(model.predict(X), model.labels_)
    points = unit(X.astype(np.float64)) if metric == "cosine" else X.astype(np.float64)
    inertia = np.square(points - centres[model.labels_]).sum()
    assert_allclose(model.inertia_, inertia, rtol=1e-9, atol=1e-18 * (metric == "cosine"))


@pytest.mark.parametrize(("d", "dtype", "layout"), cross([2, 9, 70], DTYPES, ["dense", "sparse"]))
@pytest.mark.parametrize("weighted", [False, True])
def test_a_fit_follows_plain_lloyd(device, size, weighted, d, dtype, layout):
    X = datasets.blobs(size(200, 3000, 20_000), d, 4, dtype, spread=1)
    weights = np.random.default_rng(0).integers(1, 9, len(X)) / 4 if weighted else None
    model = KMeans(7, init=X[:7], max_iter=5, tol=0, device=device).fit(LAYOUTS[layout](X), sample_weight=weights)
    assert_array_max_ulp(model.cluster_centers_, reference.lloyd(X, X[:7], 5, weights), 4)


@pytest.mark.parametrize(("layout", "dtype"), cross(["dense", "sparse"], DTYPES))
def test_cosine_follows_spherical_lloyd_and_ignores_row_lengths(device, size, layout, dtype):
    X = datasets.blobs(size(200, 3000, 20_000), 10, 4, dtype, spread=1)
    stretched = np.ldexp(X, np.random.default_rng(0).integers(-30, 30, (len(X), 1)).astype(np.int32))
    model = KMeans(5, init=X[:5], max_iter=4, tol=0, metric="cosine", device=device)
    model.fit(LAYOUTS[layout](stretched))
    expected = reference.lloyd(X, X[:5], 4, metric="cosine")
    assert_allclose(model.cluster_centers_, expected, atol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("dtype", "layout"), cross(DTYPES, ["dense", "sparse"]))
def test_small_values_survive_beside_large_ones_that_cancel(device, dtype, layout):
    X = datasets.normal(100, 3, dtype)
    X[10], X[90] = [1e15, 1e30, 3e38], [-1e15, -1e30, -3e38]
    exact = [float(sum(map(Fraction, column.tolist())) / 100) for column in X.T]
    centres = KMeans(1, random_state=0, device=device).fit(LAYOUTS[layout](X)).cluster_centers_
    assert_array_max_ulp(centres[0], np.array(exact, dtype), 2)


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_outlier_that_leaves_a_cluster_leaves_no_trace(device, dtype):
    X = np.vstack([datasets.normal(100, 2), [[1e15, 1e15], [1.9e15, 1.9e15]]]).astype(dtype)
    model = KMeans(2, init=[[9e14, 9e14], [2.1e15, 2.1e15]], tol=0, device=device).fit(X)
    assert_array_equal(model.labels_, [0] * 100 + [1, 1])
    assert_array_max_ulp(model.cluster_centers_, reference.exact_means(X, model.labels_, 2).astype(dtype), 2)


def test_long_float32_sums_do_not_stall(device, size):
    pair = np.array([[0.3], [7.7]], np.float32)
    X = np.tile(pair, (size(3000, 2_000_000, 20_000_000), 1))
    assert_array_equal(KMeans(2, init=pair + 1, device=device).fit(X).cluster_centers_, pair)


def test_float32_map_coordinates_are_told_apart(device):
    side = np.arange(100) % 2
    X = ([47.6, -122.33] + np.outer(side, [0, 0.004]) + 1e-4 * datasets.normal(100, 2)).astype(np.float32)
    model = KMeans(2, random_state=0, device=device).fit(X)
    assert_array_equal(model.labels_ != model.labels_[0], side)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("init", INITS)
def test_as_many_clusters_as_rows_gives_each_row_its_own(device, size, init):
    X = datasets.normal(size(12, 130, 130), 9, np.float32)
    model = KMeans(len(X), init=init, n_init=1, random_state=0, device=device).fit(X)
    assert_array_equal(model.cluster_centers_[model.labels_], X)
    assert model.inertia_ == 0


def test_one_row_is_its_own_centre(device):
    model = KMeans(1, device=device).fit([[3.0, -1.0]])
    assert_array_equal(model.cluster_centers_, [[3, -1]])
    assert (model.labels_.tolist(), model.inertia_) == ([0], 0)


@pytest.mark.parametrize(("init", "layout"), cross(INITS, ["dense", "sparse"]))
def test_more_clusters_than_values_warns_and_stops_early(device, init, layout):
    X = LAYOUTS[layout](np.repeat([[0.1], [0.7], [2.3]], 30, axis=0))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5, init=init, n_init=1, tol=0, random_state=0, device=device).fit(X)
    assert model.inertia_ < 1e-25
    assert model.n_iter_ < 10


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_rows_form_one_cluster(device, value):
    with pytest.warns(ConvergenceWarning):
        model = KMeans(3, random_state=0, device=device).fit(np.full((40, 9), value, np.float32))
    assert_array_equal(model.labels_, 0)
    assert_array_equal(model.cluster_centers_, np.float32(value))


@pytest.mark.parametrize("init", INITS)
def test_rows_of_weight_zero_attract_no_centre(device, init):
    group = np.arange(90) % 3
    X = np.array([0, 2, 900.0])[group, None] + 0.05 * datasets.normal(90, 1)
    model = KMeans(2, init=init, n_init=1, random_state=0, device=device).fit(X, sample_weight=group < 2)
    assert_allclose(np.sort(model.cluster_centers_, axis=0), reference.exact_means(X, group, 2), rtol=1e-15)


def test_integer_weights_equal_repeated_rows(device):
    X, counts = datasets.normal(120, 3, np.float32), np.random.default_rng(0).integers(0, 4, 120)
    weighted = KMeans(4, init=X[:4], device=device).fit(X, sample_weight=counts)
    repeated = KMeans(4, init=X[:4], device=device).fit(np.repeat(X, counts, axis=0))
    assert_array_equal(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.n_iter_ == repeated.n_iter_
    assert_allclose(weighted.inertia_, repeated.inertia_, rtol=1e-13)


def test_a_cluster_of_tiny_weights_keeps_its_precision(device):
    group = np.arange(100) % 2
    X = 50 * group[:, None] + datasets.normal(100, 2)
    weights = np.where(group, 1e-60, 1e60) * np.random.default_rng(0).uniform(1, 2, 100)
    model = KMeans(2, init=X[:2], device=device).fit(X, sample_weight=weights)
    assert_array_max_ulp(model.cluster_centers_, reference.exact_means(X, group, 2, weights), 4)


@pytest.mark.parametrize(
    ("dtype", "exponent"), [("float32", -90), ("float32", 110), ("float64", -400), ("float64", 400)]
)
def test_scaling_by_a_power_of_two_scales_only_the_centres(device, dtype, exponent):
    X = datasets.blobs(150, 9, 4, dtype, spread=1)
    plain, scaled = (KMeans(4, random_state=0, device=device).fit(rows) for rows in (X, np.ldexp(X, exponent)))
    assert_array_equal(scaled.labels_, plain.labels_)
    assert_array_equal(scaled.cluster_centers_, np.ldexp(plain.cluster_centers_, exponent))


def test_the_order_of_rows_changes_no_bit_of_the_centres(device, size):
    X = datasets.awkward("uneven_rows", size(300, 5000, 100_000), 3, np.float64)
    a, b = (KMeans(4, init=X[:4], max_iter=4, tol=0, device=device).fit(rows) for rows in (X, X[::-1]))
    assert_array_equal(a.cluster_centers_, b.cluster_centers_)


@pytest.mark.parametrize(("fitted", "asked"), [DTYPES, DTYPES[::-1]])
def test_predict_rounds_neither_rows_nor_centres_of_another_type(device, fitted, asked):
    centres = np.array([[1, 0], [1 + 3.3e-7, 0]], fitted)
    model = KMeans(2, init=centres, device=device).fit(centres)
    X = np.column_stack([1 + np.linspace(0, 4e-7, 200), np.zeros(200)]).astype(asked)
    assert_array_equal(model.predict(X), reference.labels(X, centres))


@pytest.mark.parametrize(("init", "d", "metric", "layout"), cross(INITS, [12, 3], METRICS, ["dense", "sparse"]))
@pytest.mark.parametrize("kind", ["normal", "one_decimal"])
def test_a_gpu_gives_the_cpus_clustering(gpu, size, kind, init, d, metric, layout):
    X = LAYOUTS[layout](datasets.awkward(kind, size(200, None, 50_000), d))
    options = {"init": init, "n_init": 2, "max_iter": size(3, None, 20), "metric": metric, "random_state": 1}
    on_cpu, on_gpu = (KMeans(size(5, None, 40), device=name, **options).fit(X) for name in ("cpu", "cuda"))
    assert_array_equal(on_gpu.labels_, on_cpu.labels_)
    assert_allclose(on_gpu.cluster_centers_, on_cpu.cluster_centers_, rtol=2e-7)
    assert on_gpu.n_iter_ == on_cpu.n_iter_


@pytest.mark.targets("cuda")
@pytest.mark.parametrize(("d", "k"), [(2, 64), (16, 64), (128, 256), (400, 1000)])
def test_a_large_fit_gives_the_same_bits_every_time_and_on_the_cpu(gpu, d, k):
    X = datasets.blobs(20_000_000 // (d + 18), d, k // 2, np.float32, spread=1)
    fits = [KMeans(k, max_iter=10, random_state=0, device=name).fit(X) for name in ("cpu", *["cuda"] * 3)]
    for fit in fits[1:]:
        assert_array_equal(fit.labels_, fits[0].labels_)
        assert_array_equal(fit.cluster_centers_, fits[0].cluster_centers_)
