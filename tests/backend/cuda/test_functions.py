"""A user's Python metric on a GPU. With none, numba compiles each launch to PTX and its simulator runs it."""

import math
import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust._backend.cuda.backend import CudaBackend
from gpuclust._backend.cuda.functions import band_function
from tests import datasets, reference
from tests.reference import density, soft
from tests.support import full


def city_blocks(a, b):
    total = 0.0
    for i in range(len(a)):
        total += abs(a[i] - b[i])
    return total


def weighted(a, b, weights, power=2.0):
    total = 0.0
    for i in range(len(a)):
        total += weights[i] * math.pow(abs(a[i] - b[i]), power)
    return math.pow(total, 1 / power)


def difference(a, b):
    return a[0] - b[0]


def from_a_dictionary(a, b):
    return {"gap": float(sum(abs(x - y) for x, y in zip(a.tolist(), b.tolist(), strict=True)))}["gap"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_with_ragged_blocks_is_scipys(gpu, dtype):
    X, Y = datasets.normal(19, 3, dtype), datasets.normal(11, 3, dtype, seed=1)
    found = gpuclust.pairwise_distances(X, Y, city_blocks, device="cuda")
    assert found.dtype == dtype
    assert_allclose(found, cdist(X, Y, "cityblock"), rtol=np.finfo(dtype).eps * 4)


def test_arrays_and_defaults_reach_the_function(gpu):
    X = datasets.normal(9, 3, np.float64)
    found = gpuclust.pairwise_distances(X, metric=weighted, weights=[1.0, 0.5, 3.0], device="cuda")
    assert_allclose(found, cdist(X, X, "minkowski", p=2, w=[1.0, 0.5, 3.0]))


def test_neighbours_are_found_across_bands(gpu, monkeypatch):
    monkeypatch.setattr(CudaBackend, "band_values", 1)
    X, queries = datasets.normal(8, 2, np.float64), datasets.normal(270, 2, np.float64, seed=1)
    _, indices = gpuclust.nearest_neighbors(X, 3, queries=queries, metric=city_blocks, device="cuda")
    assert_array_equal(indices, reference.neighbors(X, 3, queries, "manhattan")[1])


@pytest.mark.parametrize("n", [16, full(140)])
def test_every_reducer_takes_the_functions_distances(gpu, monkeypatch, n):
    monkeypatch.setattr(CudaBackend, "band_values", 1)
    X, options = datasets.blobs(n, 2, 2, spread=0.5).astype(np.float64), {"metric": city_blocks, "device": "cuda"}
    D = cdist(X, X, "cityblock")
    eps = 1.001 * np.median(np.sort(D)[:, 3])
    assert_array_equal(gpuclust.DBSCAN(eps, min_samples=4, **options).fit_predict(X), density.dbscan(D, eps, 4)[0])
    assert_array_equal(gpuclust.HDBSCAN(**options).fit_predict(X), density.hdbscan(D, 5).labels)
    labels = np.arange(n) % 3
    assert_allclose(gpuclust.silhouette_samples(X, labels, **options), soft.silhouettes(D, labels))


def test_methods_that_ask_row_by_row_match_the_matrix(gpu):
    X, options = datasets.normal(14, 2, np.float64), {"metric": city_blocks, "device": "cuda"}
    D = cdist(X, X, "cityblock")
    assert_array_equal(gpuclust.OPTICS(**options).fit(X).ordering_, density.optics(D, 5, np.inf)[0])
    assert gpuclust.KMedoids(1, **options).fit(X).medoid_indices_[0] == D.sum(axis=0).argmin()
    assert gpuclust.FarthestFirst(2, first=0, **options).fit(X).center_indices_[1] == D[0].argmax()


def test_negative_distances_are_refused(gpu):
    with pytest.raises(ValueError, match="negative"):
        gpuclust.DBSCAN(metric=difference, device="cuda").fit(datasets.normal(9, 2, np.float64))


def test_cuda_refuses_a_function_that_it_cannot_compile(gpu):
    with pytest.raises(ValueError, match=r"'from_a_dictionary' cannot run on a GPU.*device='cpu'"):
        gpuclust.pairwise_distances(np.eye(3), metric=from_a_dictionary, device="cuda")


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
def test_the_kernel_compiles_with_no_local_memory(emulator, capability):
    from tests.emulator.numba_cuda import compile_ptx, real_cuda

    matrix = numba.float64[:, ::1]
    ptx = compile_ptx(band_function(real_cuda(), city_blocks), (*[matrix] * 3, numba.typeof(())), capability)
    assert f".target sm_{capability[0]}{capability[1]}" in ptx
    assert "st.global" in ptx
    assert ".local" not in ptx


def test_the_kernel_compiles_where_numpy_has_no_row_stack(emulator):
    code = """
import numba, numpy
from tests.emulator.numba_cuda import band_function, compile_ptx, real_cuda
vars(numpy).pop("row_stack", None)
kernel = band_function(real_cuda(), lambda a, b: abs(a[0] - b[0]))
print(compile_ptx(kernel, (*[numba.float64[:, ::1]] * 3, numba.typeof(()))))
"""
    assert ".entry" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
