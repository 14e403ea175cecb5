"""The medoids that each search finds, against plain oracles and other tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from gpuclust import CLARA, CLARANS, KMedoids, pairwise_distances
from tests import datasets
from tests.reference import cases
from tests.reference import medoids as plain
from tests.reference.mixed import gower, mixed_table, recorded_table
from tests.support import cross, full


@pytest.mark.parametrize(("metric", "k"), cross(["euclidean", "cityblock", "cosine"], [4, 1, 2]))
def test_pam_is_build_and_then_the_best_swaps(device, size, metric, k):
    X = datasets.normal(size(30, 70, 200), 3)
    D = cdist(X, X, metric)
    for max_iter in (0, 1, 300):
        model = KMedoids(k, metric=metric, method="pam", max_iter=max_iter, device=device).fit(X)
        expected = plain.pam(D, plain.build(D, k), max_iter)
        assert_array_equal(model.medoid_indices_, expected)
        assert model.inertia_ == pytest.approx(plain.cost(D, expected))
        assert model.n_iter_ <= max_iter


def test_a_precomputed_row_holds_its_distances_to_the_medoids(device):
    D = np.random.default_rng(0).random((20, 20)) * (1 - np.eye(20))
    model = KMedoids(3, metric="precomputed", method="pam", device=device).fit(D)
    assert_array_equal(model.medoid_indices_, plain.pam(D, plain.build(D, 3)))
    assert_array_equal(model.transform(D[:5]), D[:5, model.medoid_indices_])


def test_alternate_recentres_until_nothing_moves(device, size):
    X = datasets.normal(size(40, 300, 2000), 2)
    model = KMedoids(3, method="alternate", init=[0, 1, 2], device=device).fit(X)
    assert_array_equal(model.medoid_indices_, plain.alternate(cdist(X, X), [0, 1, 2]))


@pytest.mark.parametrize("init", ["k-medoids++", "random", full("build"), full([3, 1, 2, 0])])
def test_fasterpam_ends_where_no_swap_helps(device, size, init):
    X = datasets.normal(size(40, 200, 600), 2)
    assert plain.no_swap_helps(
        cdist(X, X), KMedoids(4, init=init, random_state=0, device=device).fit(X).medoid_indices_
    )


def test_no_pass_keeps_the_given_rows(device):
    model = KMedoids(2, init=[7, 3], max_iter=0, device=device).fit(datasets.normal(10, 2))
    assert (model.medoid_indices_.tolist(), model.n_iter_) == ([3, 7], 0)


@pytest.mark.parametrize("model", [CLARA(3, n_init=1), CLARANS(3, n_init=1, max_neighbors=600)], ids=repr)
def test_a_sample_of_all_rows_or_swaps_leaves_none_that_helps(device, model):
    X = datasets.normal(15, 2)
    assert plain.no_swap_helps(cdist(X, X), model.set_params(random_state=0, device=device).fit(X).medoid_indices_)


@pytest.mark.parametrize("model", [CLARA(5, sample_size=12), CLARANS(5, max_neighbors=3)], ids=repr)
def test_more_starts_never_cost_more(model):
    X = datasets.normal(200, 2)
    costs = [model.set_params(n_init=n_init, random_state=0).fit(X).inertia_ for n_init in (1, 2, 4, 16)]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < costs[0]


def test_with_missing_cells_no_swap_with_a_full_enough_row_helps(device, size):
    table = mixed_table(size(30, 120, 400), missing=0.3)
    missing = table.isna().sum(axis=1).to_numpy()
    model, eligible = (
        KMedoids(3, metric="gower", random_state=0, device=device).fit(table),
        missing <= np.median(missing),
    )
    assert eligible[model.medoid_indices_].all()
    assert plain.no_swap_helps(gower(table), model.medoid_indices_, np.flatnonzero(eligible))


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("seed", [0, 1, 2, *map(full, range(3, 40))])
def test_any_rows_end_with_distinct_medoids_that_no_swap_improves(device, size, seed):
    rng = np.random.default_rng(seed)
    for _ in range(size(1, 25, 10)):
        n, d = int(rng.integers(3, size(16, 40, 40))), int(rng.integers(1, 5))
        k, kind = int(rng.integers(1, min(n, 7) + 1)), rng.choice(datasets.KINDS)
        X = datasets.awkward(kind, n, d, rng.choice([np.float32, np.float64]), seed)
        options = {
            "metric": rng.choice(["euclidean", "cityblock", "chebyshev"]),
            "method": rng.choice(["fasterpam", "pam"]),
            "init": rng.choice(["build", "random", "k-medoids++"]),
        }
        model, D = KMedoids(k, random_state=seed, device=device, **options).fit(X), cdist(X, X, options["metric"])
        assert len(set(model.medoid_indices_)) == k, (kind, options)
        assert plain.no_swap_helps(D, model.medoid_indices_), (kind, options)
        assert_allclose(model.inertia_, plain.cost(D, model.medoid_indices_), rtol=1e-9)
        assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("name", ["pam_gower", "pam_manhattan", full("pam_euclidean"), full("pam_overlapping")])
def test_pam_matches_r(device, name):
    case = cases.load("medoid", name)
    table, metric = recorded_table(case), case.params["metric"]
    if metric == "gower":  # R lets any row be a medoid, however many cells it lacks.
        table = pairwise_distances(table, metric=metric, device=device, **case.params["metric_params"])
        metric = "precomputed"
    model = KMedoids(case.params["k"], metric=metric, method="pam", device=device).fit(table)
    assert_array_equal(model.medoid_indices_, case.medoids)
    assert adjusted_rand_score(case.labels, model.labels_) == 1
    assert model.inertia_ == pytest.approx(case.total_cost, rel=1e-9)
    model.set_params(max_iter=0).fit(table)
    assert_array_equal(model.medoid_indices_, case.build_medoids)
    assert model.inertia_ == pytest.approx(case.build_total_cost, rel=1e-9)


def medians(model):
    """Return the median cost and adjusted Rand index over several seeds, on the rows that both floors share."""
    case = cases.load("medoid", "clara_floor")
    X = recorded_table(case).to_numpy()
    fits = (model.set_params(random_state=seed).fit(X) for seed in range(5))
    return np.median([(fit.inertia_, adjusted_rand_score(case.truth, fit.labels_)) for fit in fits], axis=0)


@pytest.mark.targets("cpu", "cuda")
@pytest.mark.parametrize(("name", "model"), [("clara_floor", CLARA(8, sample_size=56)), ("clarans_floor", CLARANS(8))])
def test_the_median_run_is_no_worse_than_the_worst_of_r_or_elki(device, name, model):
    case, (cost, agreement) = cases.load("medoid", name), medians(model.set_params(device=device))
    assert cost <= case.worst_cost
    assert agreement >= case.worst_ari


@pytest.mark.targets("cpu", "cuda")
def test_claras_default_sample_costs_within_3_percent_of_pam(device):
    assert medians(CLARA(8, device=device))[0] <= 1.03 * cases.load("medoid", "clara_floor").pam_cost


@pytest.mark.parametrize("kind", ["offset", "duplicates", "grid", "far_groups"])
def test_wide_rows_give_the_medoids_of_their_exact_matrix(kind):
    X = datasets.awkward(kind, 150, 70, np.float64)
    found = KMedoids(4, method="pam").fit(X).medoid_indices_
    assert_array_equal(found, KMedoids(4, method="pam", metric="precomputed").fit(cdist(X, X)).medoid_indices_)
