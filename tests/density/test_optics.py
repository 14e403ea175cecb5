"""OPTICS and its two extractions against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster

from gpuclust import DBSCAN, OPTICS
from gpuclust._density import xi
from tests import datasets, reference
from tests.reference import density
from tests.support import full

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")


@pytest.fixture
def no_far_rule(monkeypatch):
    """Runs the search for valleys as plain Python, with the one rule that scikit-learn lacks left out."""
    monkeypatch.setattr(xi, "_find_valleys", np.errstate(all="ignore")(xi._find_valleys._function))
    monkeypatch.setattr(xi, "FAR", np.inf)


@pytest.mark.parametrize(
    ("d", "options"),
    [
        (2, {}),
        (3, {"max_eps": 1.5, "min_samples": 0.03, "xi": 0.1}),
        full(1, {"min_samples": 2}),
        full(20, {"algorithm": "kd_tree", "min_cluster_size": 0.1, "predecessor_correction": False}),
        full(3, {"p": 1, "cluster_method": "dbscan", "eps": 1.2}),
        full(3, {"max_eps": 0.9, "cluster_method": "dbscan"}),
        full(3, {"metric": "chebyshev", "min_cluster_size": 9}),
    ],
)
def test_every_attribute_is_scikit_learns(request, device, size, d, options):
    """It takes direct differences only with its default metric and a tree, and rounds them to 15 decimals."""
    if not options.get("predecessor_correction", True):  # Its last valley then takes in a far row.
        request.getfixturevalue("no_far_rule")
    X = datasets.uneven_blobs(size(100, 400, 1000), d, np.float32)
    model, theirs = OPTICS(device=device, **options).fit(X), cluster.OPTICS(**options).fit(X.astype(np.float64))
    assert theirs.labels_.max() > 0
    for name in ("ordering_", "predecessor_", "labels_", "cluster_hierarchy_"):
        assert_array_equal(getattr(model, name, ()), getattr(theirs, name, ()))
    for name in ("reachability_", "core_distances_"):
        assert_allclose(getattr(model, name), getattr(theirs, name), 1e-14, 1e-15)


@pytest.mark.parametrize("form", ["rows", "graph", full("matrix"), full("sparse rows")])
def test_tied_rows_are_ordered_as_by_the_definition_in_any_form(device, size, route, form):
    X = datasets.awkward("one_decimal", size(100, 600, 2000), 3, np.float64) - 0.1
    D = reference.distances(X, X)
    given, metric = {
        "rows": (X, "euclidean"),
        "sparse rows": (sp.csr_array(X), "euclidean"),
        "matrix": (D, "precomputed"),
        "graph": (datasets.graph(D, D <= 0.3), "precomputed"),
    }[form]
    model = OPTICS(metric=metric, max_eps=0.2, device=device).fit(given)
    found = model.ordering_, model.reachability_, model.predecessor_, model.core_distances_
    assert_array_equal(found, density.optics(D, 5, 0.2))


def random_plot(rng):
    """Return a plot with plateaus, zeros and infinities in some shares, and each place's predecessor."""
    n = rng.integers(8, 70)
    plot = np.exp(np.cumsum(rng.normal(0, rng.choice([0.05, 0.3, 1]), n))).round(rng.choice([1, 9]))
    for value in (0, np.inf):
        plot[rng.random(n) < rng.choice([0, 0.1])] = value
    plot[0] = np.inf
    earlier = np.maximum(np.arange(n) - rng.geometric(0.3, n), 0)
    return plot, np.where(plot < np.inf, earlier, -1)


def both_extractions(seed, steepness, correct):
    rng = np.random.default_rng(seed)
    (plot, predecessors), (min_samples, min_size) = random_plot(rng), rng.integers(2, 6, 2).tolist()
    labels, clusters = cluster.cluster_optics_xi(
        reachability=plot, predecessor=predecessors, ordering=np.arange(len(plot)), min_samples=min_samples,
        min_cluster_size=min_size, xi=np.float64(steepness), predecessor_correction=correct,
    )  # fmt: skip
    ours = xi.xi_clusters(plot, predecessors, np.float64(steepness), min_samples, min_size, correct)
    return plot, ours, clusters.reshape(-1, 2), labels


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:sklearn")
@pytest.mark.parametrize("correct", [True, False])
@pytest.mark.parametrize("steepness", [0, 0.01, 0.05, 0.3, 1])
def test_but_for_far_last_rows_the_valleys_are_scikit_learns(no_far_rule, steepness, correct):
    for seed in range(300):
        plot, ours, theirs, labels = both_extractions(seed, steepness, correct)
        assert_array_equal(ours, theirs, f"seed {seed}")
        assert_array_equal(xi.leaf_labels(ours, len(plot)), labels, f"seed {seed}")


@pytest.mark.parametrize("steepness", [0, 0.05, 0.3, 1])
@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:sklearn")
def test_the_far_rule_only_trims_valleys_and_labels_never_overlap(steepness):
    trimmed = 0
    for seed in range(400):
        plot, ours, theirs, _ = both_extractions(seed, steepness, False)
        for first, last in set(map(tuple, ours)) - set(map(tuple, theirs)):
            assert plot[last + 1] > xi.FAR * plot[first + 1 : last + 1].max()
            assert ((theirs[:, 0] == first) & (theirs[:, 1] > last)).any()
            trimmed += 1
        expected = np.full(len(plot), -1)
        for first, last in ours:
            if (expected[first : last + 1] < 0).all():
                expected[first : last + 1] = expected.max() + 1
        assert_array_equal(xi.leaf_labels(ours, len(plot)), expected)
    assert trimmed


@pytest.mark.parametrize("far_rows", [[[400, 300]], [[400, 300], [-9000, 0]], [[400, 300], [900, 0]]])
@pytest.mark.parametrize("seed", range(4))
def test_far_rows_at_the_end_of_the_ordering_are_noise(far_rows, seed):
    X = np.vstack([0.3 * datasets.normal(50, 2, seed=seed) + np.repeat([[0, 0], [6, 0]], 25, axis=0), far_rows])
    labels = OPTICS(min_samples=8, min_cluster_size=20).fit_predict(X)
    assert_array_equal(labels, [0] * 25 + [1] * 25 + [-1] * len(far_rows))


@pytest.mark.parametrize("eps", [0.2, 0.5, 1.5])
def test_a_cut_is_scikit_learns_and_clusters_core_rows_as_dbscan(eps):
    X = datasets.uneven_blobs(300, 2)
    labels, plain = OPTICS(max_eps=2).fit(X).extract_dbscan(eps), DBSCAN(eps).fit(X)
    assert_array_equal(labels, cluster.OPTICS(max_eps=2, eps=eps, cluster_method="dbscan").fit_predict(X))
    cores = plain.core_sample_indices_
    assert_array_equal(density.renumber(labels[cores]), plain.labels_[cores])
    assert (labels[plain.labels_ < 0] < 0).all()


def test_a_max_eps_that_reaches_nothing_is_pointed_out():
    with pytest.warns(UserWarning, match="larger max_eps"):
        assert (OPTICS(max_eps=1e-9).fit_predict(datasets.normal(20, 2)) == -1).all()


def test_a_cut_at_infinity_joins_all_rows():
    assert not OPTICS(cluster_method="dbscan").fit_predict(datasets.normal(20, 2)).any()


def test_a_cut_above_max_eps_is_refused():
    with pytest.raises(ValueError, match="smaller than 2"):
        OPTICS(max_eps=2).fit(datasets.normal(20, 2)).extract_dbscan(3)
