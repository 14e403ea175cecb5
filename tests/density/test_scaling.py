"""Memory and work stay linear where stored neighbourhoods, or ties, would make them quadratic."""

import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone

from gpuclust import DBSCAN, HDBSCAN, OPTICS, SNN
from gpuclust._backend.cpu import pool, tree_search
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._backend.cpu.tiles import Source
from tests.support import forced_route, full

ROWS = {
    "one neighbourhood": lambda rng, n: rng.random((n, 2), np.float32),
    "ten values": lambda rng, n: 9 * rng.random((10, 2), np.float32)[rng.integers(10, size=n)],
}
MODELS = [DBSCAN(2), HDBSCAN(), OPTICS(), SNN(8, min_shared=4, min_samples=4)]


def make(rows, n):
    return ROWS[rows](np.random.default_rng(0), n)


@pytest.mark.parametrize("n", [100_000, full(1_000_000)])
@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_a_fit_takes_under_300_bytes_a_row(model, rows, n):
    model, X = clone(model).set_params(device="cpu", n_jobs=2), make(rows, n)
    model.fit(X[:5000])
    tracemalloc.start()
    try:
        model.fit(X)
        assert tracemalloc.get_traced_memory()[1] < 300 * n
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_searches_visit_a_small_part_of_the_tree_for_each_row(monkeypatch, model, rows):
    """A walk returns to Python after every `PAUSE` nodes, so its calls count them."""
    n, calls, launch, search_tiles = 100_000, [], Kernel.__call__, Source.search
    # The tree has over 6000 nodes. An ordering walks it for each row, and a search once for a leaf of 32.
    allowed = (1000 if isinstance(model, OPTICS) else 30) * n // tree_search.PAUSE

    def among_few(source, *arguments):
        assert source.m < 200
        search_tiles(source, *arguments)

    def counted(kernel, *arguments):
        result = launch(kernel, *arguments)
        name = kernel._function.__name__
        if name == "take_rows" or (name == "walk" and result < arguments[-4]):
            calls.append(name)
            assert len(calls) <= allowed
        return result

    monkeypatch.setattr(pool, "CHUNK_CYCLES", 1e18)
    monkeypatch.setattr(Kernel, "__call__", counted)
    monkeypatch.setattr(Source, "search", among_few)
    X = make(rows, n)
    clone(model).set_params(device="cpu").fit(X).predict(X)


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_on_a_gpu_launches_and_memory_for_each_row_do_not_grow(emulator, gpu, model, rows):
    def cost(n):
        X, counters = gpu.asarray(make(rows, n)), emulator.counters
        counters.reset()
        before = counters.live_bytes
        with forced_route("tree"):
            clone(model).fit(X)
        return counters.launches.total(), (counters.peak_bytes - before) / n

    (few_launches, _), (launches, bytes_each) = cost(800), cost(3200)
    assert launches < 2 * few_launches
    assert bytes_each < 300


@pytest.mark.targets("cuda")
@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_a_gpu_labels_a_million_rows_as_the_cpu_does(device, model, rows):
    X = make(rows, 1_000_000)
    assert np.array_equal(*(clone(model).set_params(device=name).fit_predict(X) for name in (device, "cpu")))
