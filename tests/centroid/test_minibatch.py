"""MiniBatchKMeans against running means and scikit-learn's."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from gpuclust import MiniBatchKMeans
from tests import datasets, reference
from tests.reference.means import unit
from tests.support import full

pytestmark = pytest.mark.filterwarnings("error")

X = datasets.blobs(240, 3, 4, spread=9)
BATCHES = np.split(X, 4)


@pytest.mark.parametrize(
    ("layout", "metric"), [(np.asarray, "euclidean"), full(sp.csr_array, "euclidean"), full(np.asarray, "cosine")]
)
def test_each_centre_is_the_weighted_mean_of_all_it_was_given(device, layout, metric):
    model = MiniBatchKMeans(5, init=X[:5], reassignment_ratio=0, metric=metric, device=device)
    place = unit if metric == "cosine" else np.asarray
    centres, counts = place(X[:5]), np.zeros((5, 1))
    for batch, scale in zip(BATCHES, [1, 700, 0.01, 3], strict=True):
        weights = scale * np.random.default_rng(0).random(60)
        masses = np.eye(5)[reference.labels(batch, centres, metric)].T * weights
        sums, counts = counts * centres + masses @ place(batch), counts + masses.sum(axis=1, keepdims=True)
        centres = place(sums / counts)
        assert_allclose(model.partial_fit(layout(batch), sample_weight=weights).cluster_centers_, centres)
        assert_array_equal(model.labels_, reference.labels(batch, centres, metric))


def test_from_a_given_start_the_steps_are_scikit_learns():
    ours, theirs = (kind(6, init=X[:6], reassignment_ratio=0) for kind in (MiniBatchKMeans, cluster.MiniBatchKMeans))
    for batch in BATCHES:
        ours.partial_fit(batch), theirs.partial_fit(batch)
        for name in ("cluster_centers_", "labels_", "inertia_", "n_steps_"):
            assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.score(X) == pytest.approx(theirs.score(X))


@pytest.mark.parametrize("init", ["k-means++", full("k-means||"), full("random")])
def test_a_fit_finds_the_clusters_and_measures_every_row(device, size, init):
    rows = datasets.blobs(size(120, 20_000, 200_000), 5, 3, spread=20)
    options = {"batch_size": size(30, 256, 1024), "max_iter": 1, "n_init": 9 if init == "random" else 2}
    model = MiniBatchKMeans(3, init=init, random_state=0, device=device, **options).fit(rows)
    assert adjusted_rand_score(np.arange(len(rows)) % 3, model.labels_) == 1
    assert model.inertia_ == pytest.approx(np.square(rows - model.cluster_centers_[model.labels_]).sum())


def test_the_inertia_is_near_scikit_learns():
    rows = datasets.blobs(20_000, 8, 40, spread=2)
    ours, theirs = (
        np.mean([kind(30, random_state=seed).fit(rows).inertia_ for seed in range(4)])
        for kind in (MiniBatchKMeans, cluster.MiniBatchKMeans)
    )
    assert ours < 1.02 * theirs


@pytest.mark.parametrize("metric", ["euclidean", full("cosine")])
def test_sparse_text_does_not_collapse_into_one_cluster(metric):
    rng, topics = np.random.default_rng(0), np.arange(1500) % 15
    words = np.hstack(
        [150 * topics[:, None] + rng.integers(150, size=(1500, 5)), rng.integers(3000, 20_000, (1500, 20))]
    )
    rows = sp.csr_array((np.full(words.size, 0.2), words.ravel(), 25 * np.arange(1501)))
    sizes = np.bincount(MiniBatchKMeans(15, metric=metric, random_state=0).fit_predict(rows), minlength=15)
    assert np.count_nonzero(sizes > 1) > 10
    assert sizes.min() > 10


def test_batches_draw_rows_by_weight():
    rows, weights = np.repeat([[0.0], [1], [1e6]], 2000, axis=0), np.repeat([3, 1, 0], 2000)
    model = MiniBatchKMeans(1, random_state=0).fit(rows, sample_weight=weights)
    assert model.cluster_centers_[0, 0] == pytest.approx(0.25, abs=0.02)
    assert model.inertia_ == pytest.approx(8000 * 0.25 * 0.75, rel=0.01)


@pytest.mark.parametrize(("ratio", "moves"), [(0, False), (0.01, True)])
def test_a_starved_centre_moves_to_a_row_of_some_weight(device, ratio, moves):
    init, weights = np.vstack([X[:4], [1e3] * 3]), np.arange(60) < 8
    model = MiniBatchKMeans(5, init=init, reassignment_ratio=ratio, random_state=0, device=device)
    centre = model.partial_fit(BATCHES[0], sample_weight=weights).cluster_centers_[4]
    assert centre.tolist() in (X[:8] if moves else init[4:]).tolist()


def test_each_rule_for_stopping_has_its_effect():
    def steps(**options):
        model = MiniBatchKMeans(4, batch_size=50, max_iter=20, random_state=0, **options).fit(X)
        assert model.n_iter_ == np.ceil(model.n_steps_ * 50 / 240)
        return model.n_steps_

    assert steps(max_no_improvement=None) == 20 * 240 // 50
    assert steps(max_no_improvement=0) <= steps(max_no_improvement=2) < steps() < 96
    assert steps(max_no_improvement=None, tol=1e-2) < steps(max_no_improvement=None, tol=1e-4) < 96


@pytest.mark.parametrize(
    ("options", "n_rows"), [({"batch_size": 10}, 30), ({"batch_size": 1}, 12), ({"init_size": 17}, 17), ({}, 240)]
)
def test_the_start_sees_init_size_rows(options, n_rows):
    seen = []
    MiniBatchKMeans(4, init=lambda rows, k, random_state: seen.append(len(rows)) or rows[:k], **options).fit(X)
    assert seen == [n_rows] * 3


def test_a_start_on_device_rows_sees_init_size_of_them(gpu):
    seen = []
    model = MiniBatchKMeans(
        4, init=lambda rows, k, random_state: seen.append(rows) or rows[:k], init_size=17, max_iter=1
    )
    model.set_params(n_init=1).fit(gpu.asarray(X))
    assert [(type(rows), len(rows)) for rows in seen] == [(gpu.ndarray, 17)]


def test_an_init_size_below_the_cluster_count_warns():
    with pytest.warns(RuntimeWarning, match="init_size=3"):
        MiniBatchKMeans(4, init_size=3).fit(X)


def test_without_labels_the_inertia_is_estimated():
    rows = datasets.blobs(6000, 3, 4, spread=9)
    model = MiniBatchKMeans(4, random_state=0).fit(rows).set_params(compute_labels=False).fit(rows, sample_weight=5)
    assert not hasattr(model, "labels_")
    assert model.inertia_ == pytest.approx(-5 * model.score(rows), rel=0.05)
    assert not hasattr(model.partial_fit(rows), "inertia_")


@pytest.mark.parametrize("dtypes", [(np.float32, np.float64), (np.float64, np.float32), (np.int64, np.float32)])
def test_batches_may_differ_in_type(device, dtypes):
    model, rows = MiniBatchKMeans(1, device=device), X.round()
    model.partial_fit(rows[:64].astype(dtypes[0])).partial_fit(rows[64:].astype(dtypes[1]))
    assert_allclose(model.cluster_centers_[0], rows.mean(axis=0), rtol=1e-12)


def test_later_batches_may_be_single_rows_or_empty_documents():
    model = MiniBatchKMeans(4, metric="cosine", random_state=0).partial_fit(X)
    before = model.cluster_centers_.copy()
    assert_allclose(model.partial_fit(np.zeros((1, 3))).cluster_centers_, before)


def restless():
    """Return a model that uses random numbers at every step."""
    return MiniBatchKMeans(6, reassignment_ratio=0.9, random_state=0).partial_fit(BATCHES[0])


@pytest.mark.parametrize("duplicate", [lambda model: pickle.loads(pickle.dumps(model)), copy.deepcopy])
def test_a_copy_made_mid_stream_goes_on_alike(duplicate):
    model = restless()
    other = duplicate(model)
    for batch in BATCHES:
        assert_array_equal(model.partial_fit(batch).cluster_centers_, other.partial_fit(batch).cluster_centers_)


@pytest.mark.parametrize(("batch", "weights"), [(X[:, :2], None), (X * np.nan, None), (X, -np.ones(240))])
def test_a_refused_batch_changes_nothing(batch, weights):
    model = restless()
    with pytest.raises(ValueError, match=r"features|NaN|negative"):
        model.partial_fit(batch, sample_weight=weights)
    assert_array_equal(model.partial_fit(X).cluster_centers_, restless().partial_fit(X).cluster_centers_)


def test_an_interrupted_step_changes_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = restless()
    with monkeypatch.context() as patch:
        patch.setattr(MiniBatchKMeans, "_publish", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X)
    assert_array_equal(model.partial_fit(X).cluster_centers_, restless().partial_fit(X).cluster_centers_)


def test_a_step_leaves_the_start_and_earlier_centres_alone(device):
    init = np.vstack([X[:4], [1e3] * 3])
    model = MiniBatchKMeans(5, init=init, reassignment_ratio=0.9, device=device)
    centres = model.partial_fit(BATCHES[0]).cluster_centers_
    before = centres.copy()
    model.partial_fit(BATCHES[1])
    assert_array_equal(centres, before)
    assert_array_equal(init[4], 1e3)


def test_partial_fit_goes_on_from_fit():
    model = MiniBatchKMeans(1, batch_size=60, max_iter=1, random_state=0).fit(X)
    expected = (model.cluster_centers_[0] + (X + 50).mean(axis=0)) / 2
    assert_allclose(model.partial_fit(X + 50).cluster_centers_[0], expected)
    assert model.n_steps_ == 5


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", datasets.KINDS)
def test_awkward_rows_get_their_nearest_centres(kind, metric):
    rows = datasets.awkward(kind, 200, 4, np.float64)
    model = MiniBatchKMeans(13, batch_size=16, metric=metric, random_state=0).fit(rows)
    assert np.isfinite(model.cluster_centers_).all()
    assert_array_equal(model.labels_, reference.labels(rows, model.cluster_centers_, metric))
