"""The kernels on each generation of GPU, and what the emulator's counters show of their cost."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import KMeans, kmeans_plusplus, nearest_neighbors
from gpuclust._backend.cuda.catalogue import CATALOGUE
from tests import datasets, every_kernel, reference
from tests.support import full

SHARED_KIB = {"75": 64, "80": 163, "86": 99, "90": 227, "120": 99}

pytestmark = pytest.mark.filterwarnings("error:A tensor-core kernel")


def launched(emulator):
    return {name.partition("<")[0] for name in emulator.counters.launches}


@pytest.mark.parametrize(("d", "k"), [(20, 9), (330, 70), full(130, 260), full(200, 40), full(650, 130)])
@pytest.mark.parametrize("capability", ["75", "86", "90", full("80"), full("120")])
def test_each_generation_gives_the_reference_labels_from_its_tensor_cores(emulator, capability, d, k):
    centres = datasets.normal(k, d, np.float32)
    X = np.vstack([centres, (centres[:40] + centres[::-1][:40]) / 2, datasets.normal(30, d, np.float32, seed=1)])
    weights = np.arange(len(X)) < k
    with emulator.settings.override(compute_capability=capability, shared_optin_bytes=1024 * SHARED_KIB[capability]):
        model = KMeans(k, init=centres, device="cuda").fit(X, sample_weight=weights)
        emulator.counters.reset()
        assert_array_equal(model.predict(X), reference.labels(X, centres))
        assert "tensor_screen" in launched(emulator)


@pytest.mark.parametrize("capability", ["75", full("86")])
def test_older_generations_give_the_cpus_seeds(emulator, capability):
    X = datasets.normal(300, 40, np.float32)
    with emulator.settings.override(compute_capability=capability):
        on_gpu, on_cpu = (kmeans_plusplus(X, 5, random_state=0, device=name)[1] for name in ("cuda", "cpu"))
    assert_array_equal(on_gpu, on_cpu)


@pytest.mark.parametrize("order", ["forward", full("reverse")])
def test_the_sanitizers_script_launches_every_kernel_in_any_order_of_threads(emulator, order):
    emulator.counters.reset()
    with emulator.settings.override(order=order):
        every_kernel.run()
    assert launched(emulator) == set(CATALOGUE)


def cost_of(emulator, call):
    """Return the launches, waits, bytes to the host and extra memory of a call."""
    counters = emulator.counters
    counters.reset()
    before = counters.live_bytes
    call()
    return counters.launches.total(), counters.synchronizations, counters.bytes_to_host, counters.peak_bytes - before


@pytest.mark.parametrize("d", [3, 10])
def test_traffic_with_the_host_does_not_grow_with_the_rows(emulator, gpu, d):
    def cost(n, max_iter):
        X = gpu.asarray(datasets.normal(n, d, np.float32))
        model = KMeans(6, tol=0, max_iter=max_iter, random_state=0)
        return np.array(cost_of(emulator, lambda: model.fit(X))[:3])

    cost(300, 1)
    few, many = cost(300, 3) - cost(300, 2), cost(3000, 3) - cost(3000, 2)
    assert_array_equal(many, few)
    launches, waits, _ = many
    assert 0 < launches <= 12
    assert waits <= 1


def test_seeding_waits_for_the_host_no_more_for_more_seeds(emulator, gpu):
    X = gpu.asarray(datasets.normal(300, 10, np.float32))
    waits = [cost_of(emulator, lambda k=k: kmeans_plusplus(X, k, random_state=0))[1] for k in (2, 2, 12)]
    assert waits[2] == waits[1]


def test_a_fit_holds_no_matrix_of_rows_by_centres(emulator, gpu):
    n, d, k = 3000, 48, 256
    X = gpu.asarray(datasets.normal(n, d, np.float32))
    model = KMeans(k, init=X[:k], max_iter=1)
    allowed = X.nbytes + 64 * n + 64 * k * d
    assert cost_of(emulator, lambda: model.fit(X))[3] < allowed < 4 * n * k


def test_a_search_holds_no_matrix_of_distances(emulator, gpu):
    X = gpu.asarray(datasets.normal(600, 2, np.float32))
    assert cost_of(emulator, lambda: nearest_neighbors(X, 2))[3] < 100 * len(X)


def test_a_fit_frees_its_memory_without_the_garbage_collector(emulator, no_garbage_collection):
    X = datasets.normal(300, 10, np.float32)
    KMeans(3, max_iter=1, device="cuda").fit(X)
    before = emulator.counters.live_bytes
    KMeans(3, max_iter=1, device="cuda").fit(X)
    assert emulator.counters.live_bytes == before
