"""Searches screened on the tensor cores, against a full matrix of distances."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from gpuclust._backend.cuda import search
from gpuclust._backend.cuda.backend import CudaBackend
from gpuclust._backend.select import open_gpu
from tests import datasets, reference
from tests.reference import density
from tests.support import cross, forced_route, space_of


@pytest.fixture
def launched(gpu, monkeypatch):
    """Sends small searches to the tensor cores however little they resolve, and lists the kernels asked for."""
    names, kernel = [], CudaBackend.kernel
    monkeypatch.setattr(
        CudaBackend, "kernel", lambda self, name, *rest: names.append(name) or kernel(self, name, *rest)
    )
    monkeypatch.setattr(search, "RESOLVED_GAP", -1)
    with forced_route("tensor"):
        yield names


@pytest.mark.parametrize(
    ("kind", "metric", "dtype", "d"),
    cross(list(datasets._KINDS), ["euclidean", "cosine", "sqeuclidean"], [np.float32, np.float64], [20, 140]),
)
def test_neighbours_are_the_references(launched, size, kind, metric, dtype, d):
    X = datasets.awkward(kind, size(270, 0, 1500), d, dtype)
    for queries, k in ((None, 5), (X[:130][::-1].copy(), 40)):
        _, indices = gpuclust.nearest_neighbors(X, k, queries=queries, metric=metric, device="cuda")
        assert_array_equal(indices, reference.neighbors(X, k, queries, metric)[1])
    assert "tensor_search" in launched


@pytest.mark.parametrize(("metric", "neighbors"), cross(["euclidean", "cosine"], [4, 60]))
def test_density_clusters_are_the_oracles(launched, size, metric, neighbors):
    X = datasets.uneven_blobs(size(400, 0, 1500), 18, np.float32)
    D = reference.distances(X, X, metric)
    eps = np.median(np.sort(D, axis=1)[:, neighbors])
    model = gpuclust.DBSCAN(eps, min_samples=neighbors + 1, metric=metric, device="cuda").fit(X)
    assert_array_equal(model.labels_, density.dbscan(D, eps, neighbors + 1)[0])
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(gpuclust.HDBSCAN(metric=metric, device="cuda").fit_predict(X), density.hdbscan(D, 5).labels)
    assert "tensor_search" in launched


@pytest.mark.parametrize(("kind", "is_resolved"), [("normal", True), ("far_groups", False)])
def test_only_rows_that_float16_resolves_go_to_the_tensor_cores(gpu, kind, is_resolved):
    space = space_of(open_gpu(None), datasets.awkward(kind, 300, 20, np.float64))
    with forced_route("tensor"):
        assert search.searches_on_tensor_cores(space, space) == is_resolved
