"""Arrays of more than 2**31 values, where a 32-bit offset would wrap. The emulator cannot hold them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import KMeans, nearest_neighbors, pairwise_distances
from tests import datasets, reference

pytestmark = pytest.mark.targets("cuda")

K = 8


@pytest.fixture(autouse=True)
def _release_memory(gpu):
    yield
    gpu.get_default_memory_pool().free_all_blocks()


def groups_on_device(gpu, d):
    """Return rows around K places. The last group lies wholly past value number 2**31."""
    length = 2**31 // d // (K - 1) + 1
    X, rng = gpu.empty((K * length, d), dtype=np.float32), gpu.random.default_rng(0)
    for group in range(K):
        X[group * length : (group + 1) * length] = rng.random((length, d), dtype=np.float32) + 100 * group
    return X, length


@pytest.mark.parametrize("d", [7, 250])
def test_kmeans_reaches_the_last_rows(gpu, d):
    X, length = groups_on_device(gpu, d)
    model = KMeans(K, max_iter=2, random_state=0).fit(X)
    centres, labels = model.cluster_centers_.get(), model.labels_.reshape(K, length)
    owners = labels[:, 0].get()
    assert sorted(owners) == list(range(K))
    assert bool((labels == labels[:, :1]).all())
    last = X[-length:]
    means = [float(last[:, c].sum(dtype=np.float64)) / length for c in (0, d - 1)]
    assert_allclose(centres[owners[-1], [0, d - 1]], means, rtol=1e-7)
    assert_allclose(model.inertia_, X.size / 12, rtol=1e-3)

    model.cluster_centers_ = last[-K:].copy()
    assert_array_equal(model.predict(X)[-2000:].get(), reference.labels(X[-2000:].get(), last[-K:].get()))


def test_neighbours_and_bad_values_are_found_in_the_last_rows(gpu):
    X, _ = groups_on_device(gpu, 250)
    distances, indices = nearest_neighbors(X, 1, queries=X[-3:])
    assert_array_equal(indices.get().ravel(), np.arange(len(X) - 3, len(X)))
    assert_array_equal(distances.get(), 0)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match=f"NaN .* column 249, first at row {len(X) - 1}"):
        KMeans(K).fit(X)


@pytest.mark.parametrize("m", [47_000, 47_001])
def test_a_distance_matrix_is_filled_to_its_end(gpu, m):
    X, Y = datasets.normal(47_003, 5, np.float32), datasets.normal(m, 5, np.float32, seed=1)
    found = pairwise_distances(gpu.asarray(X), gpu.asarray(Y))
    assert found.size > 2**31
    for first in (0, 2**31 // m - 5, len(X) - 10):
        rows = slice(first, first + 10)
        assert_allclose(found[rows].get(), reference.distances(X[rows], Y), rtol=1e-6)
