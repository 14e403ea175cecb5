"""The swap primitive, against the costs of all swaps computed one by one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gpuclust._backend.protocol import Nearness
from gpuclust._medoid.swaps import Medoids
from tests import datasets
from tests.reference import medoids as plain
from tests.support import cross, space_of


@pytest.mark.parametrize(("k", "width"), cross([1, 2, 7, 40], [33, 1, 70, 32]))
def test_one_pass_scores_every_swap_and_every_addition(backend, size, k, width):
    X = datasets.awkward("one_decimal", size(301, 3001, 20_001), 2, np.float64)
    to_medoids, band = cdist(X, X[:k]), cdist(X, X[-width:])
    first, second = np.sort(np.column_stack([to_medoids, np.full(len(X), np.inf)]), axis=1).T[:2].copy()
    nearness = Nearness(*map(backend.to_device, (to_medoids.argmin(axis=1).astype(np.int32), first, second)))
    added, lost = map(backend.to_host, backend.swap_changes(backend.to_device(band), nearness, k))
    assert_allclose(added, np.minimum(band, first[:, None]).sum(axis=0) - first.sum(), atol=1e-7)
    for medoid in range(k):
        others = np.delete(to_medoids, medoid, axis=1).min(axis=1, initial=np.inf)
        assert_allclose(added + lost[medoid], np.minimum(band, others[:, None]).sum(axis=0) - first.sum(), atol=1e-7)


@pytest.mark.parametrize(("k", "metric"), cross([1, 2, 5], ["euclidean", "precomputed"]))
def test_the_scores_stay_right_after_swaps_among_tied_rows(backend, k, metric):
    X = datasets.awkward("grid", 30, 2, np.float64)
    D, rng = cdist(X, X), np.random.default_rng(0)
    space = space_of(backend, D if metric == "precomputed" else X, metric)
    medoids, band = Medoids(space, np.arange(k)), backend.to_device(D)
    for row in range(k, k + 6):
        medoids.swap(int(rng.integers(k)), row, band[:, row])
        others = np.setdiff1d(np.arange(30), medoids.rows)
        expected = [plain.cost(D, each) for each in plain.swaps(medoids.rows, others)]
        assert medoids.cost == pytest.approx(plain.cost(D, medoids.rows))
        assert_allclose(medoids.cost + medoids.changes(band)[:, others].T.ravel(), expected)
