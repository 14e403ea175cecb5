"""CPU kernels check no index, so these tests fence the arrays that they write and see that the fences stand."""

import math
import sys

import numpy as np
import pytest
import scipy.sparse as sp

import gpuclust
from gpuclust._backend.cpu.jit import Kernel
from tests import datasets
from tests.support import full

FENCE_BYTES, FENCE_VALUE = 1024, 0xA5


class FencedNumPy:
    """Stands in for NumPy. Its `empty` arrays are full of NaN or -1."""

    def __init__(self):
        self.fences = []

    def __getattr__(self, name):
        return getattr(np, name)

    def empty(self, shape, dtype=np.float64):
        size = math.prod(np.atleast_1d(shape)) * np.dtype(dtype).itemsize
        raw = np.full(size + 2 * FENCE_BYTES, FENCE_VALUE, np.uint8)
        before, inside, after = np.split(raw, [FENCE_BYTES, FENCE_BYTES + size])
        self.fences += [before, after]
        inside.fill(0xFF)
        return inside.view(dtype).reshape(shape)

    def full(self, shape, value, dtype=None):
        array = self.empty(shape, dtype or np.asarray(value).dtype)
        array.fill(value)
        return array

    def zeros(self, shape, dtype=np.float64):
        return self.full(shape, 0, dtype)


@pytest.fixture
def fenced(monkeypatch):
    """Fails at the first kernel call that touches a fence. numba must see the real NumPy when it compiles."""
    numpy, launch = FencedNumPy(), Kernel.__call__

    def checked(kernel, *arguments):
        with monkeypatch.context() as compiling:
            for module in modules:
                compiling.setattr(module, "np", np)
            result = launch(kernel, *arguments)
        assert all((fence == FENCE_VALUE).all() for fence in numpy.fences), kernel._function.__qualname__
        return result

    modules = [each for name, each in sys.modules.items() if "._backend.cpu." in name and hasattr(each, "np")]
    for module in modules:
        monkeypatch.setattr(module, "np", numpy)
    monkeypatch.setattr(Kernel, "__call__", checked)
    with gpuclust.config(device="cpu", n_threads=1):
        yield
    assert numpy.fences


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (17, 2, 3), (65, 7, 13), (515, 33, 5), (131, 130, 66)])
@pytest.mark.parametrize(
    ("kind", "as_matrix"), [("normal", np.asarray), ("far_groups", np.asarray), ("grid", sp.csr_array)]
)
def test_no_kernel_writes_outside_its_arrays(fenced, kind, as_matrix, n, d, k):
    X = as_matrix(datasets.awkward(kind, n, d))
    model = gpuclust.KMeans(k, max_iter=4, random_state=0).fit(X, sample_weight=1.0 + np.arange(n))
    assert np.isfinite(model.transform(X)).all()
    assert np.isfinite(gpuclust.nearest_neighbors(X, k, queries=X[:19])[0]).all()


@pytest.mark.parametrize(("n", "d"), [(9, 1), (65, 2), (515, 7), full(1025, 33)])
@pytest.mark.parametrize("as_matrix", [np.asarray, full(sp.csr_array)])
def test_no_search_writes_outside_its_arrays(fenced, route, as_matrix, n, d):
    X = as_matrix(datasets.awkward("normal", n, d))
    for model in (gpuclust.DBSCAN(d), gpuclust.OPTICS(), gpuclust.HDBSCAN(), gpuclust.SNN(8, min_samples=3)):
        assert np.array_equal(model.fit(X).predict(X[:19]), model.labels_[:19])
