"""`haversine` and `great_circle`, where formulas on a sphere go wrong."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import haversine_distances

from gpuclust import DBSCAN, nearest_neighbors, pairwise_distances
from tests import reference
from tests.support import full

RADIUS = 6_371_008.8
PLACES = [(90, 0), (90, 77), (-90, -180), (0, 180), (0, -180), (0, 0), (48, 11), (-48, -169), (10, 359), (10, -1)]


def around_hard_places():
    """Return the poles, the date line and antipodes, and rows from a micrometre to a hundred kilometres off."""
    rng = np.random.default_rng(0)
    rows = np.vstack([PLACES + step * rng.uniform(-1, 1, (len(PLACES), 2)) for step in (0, 1e-11, 1e-7, 1e-3, 1)])
    return rows.clip([-90, -360], [90, 360])


@pytest.mark.parametrize("metric", ["great_circle", "haversine"])
def test_distances_hold_to_nanometres_at_the_poles_the_date_line_and_antipodes(device, metric):
    X = around_hard_places() if metric == "great_circle" else np.radians(around_hard_places())
    found = pairwise_distances(X, metric=metric, device=device)
    assert_allclose(found, reference.distances(X, X, metric), 2e-15, 1e-15 * (RADIUS if metric != "haversine" else 1))
    assert_array_equal(found, found.T)


def test_one_place_with_two_names_is_at_distance_zero(device):
    names, others = [[90, 0], [-90, 5], [12, 180], [12, 359]], [[90, 123], [-90, -60], [12, -180], [12, -1]]
    assert not pairwise_distances(names, others, "great_circle", device=device).diagonal().any()


@pytest.mark.parametrize("dtype", [np.float64, full(np.float32)])
def test_distances_are_scikit_learns(device, dtype):
    degrees = np.random.default_rng(0).uniform([-90, -180], [90, 180], (70, 2)).astype(dtype)
    theirs, rtol = haversine_distances(np.radians(degrees, dtype=float)), 1e-4 if dtype == np.float32 else 1e-12
    assert_allclose(pairwise_distances(np.radians(degrees), metric="haversine", device=device), theirs, rtol)
    assert_allclose(pairwise_distances(degrees, metric="great_circle", device=device), RADIUS * theirs, rtol)


def test_clusters_reach_across_the_date_line_and_the_poles(device, route):
    rng, group = np.random.default_rng(0), np.arange(120) % 3
    steps, around = rng.uniform(0, 1e-4, 120), rng.uniform(-180, 180, 120)
    places = [[90 - steps, around], [steps - 90, around], [5 + steps, np.sign(around) * (180 - steps)]]
    X = np.choose(group, places).T
    assert_array_equal(DBSCAN(30, metric="great_circle", device=device).fit_predict(X), group)
    found = nearest_neighbors(X, 3, metric="great_circle", device=device)
    assert_array_equal(found[1], reference.neighbors(X, 3, metric="great_circle")[1])


def test_a_pole_rounded_to_float32_is_accepted():
    assert_allclose(pairwise_distances(np.float32([[np.pi / 2, 0], [0, 1]]), metric="haversine")[0, 1], np.pi / 2, 1e-6)


@pytest.mark.parametrize(
    ("X", "metric", "error", "message"),
    [
        ([[1, 1], [48.1, 11.5]], "haversine", ValueError, "latitude of 48.1 at row 1.*radians.*'great_circle'"),
        ([[1.3, 103.8]], "haversine", ValueError, "longitude of 103.8 at row 0.*radians"),
        ([[103.8, 1.3]], "great_circle", ValueError, "latitude of 103.8.*swapped"),
        ([[1, 1, 1]], "great_circle", ValueError, "2 columns"),
        ([[1, np.nan]], "great_circle", ValueError, "NaN"),
        (sp.eye_array(2), "haversine", TypeError, "dense rows"),
    ],
)
def test_rows_that_are_no_coordinates_are_explained(device, X, metric, error, message):
    with pytest.raises(error, match=message):
        DBSCAN(metric=metric, device=device).fit(X)
