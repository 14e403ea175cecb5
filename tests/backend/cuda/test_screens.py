"""The screens settle nearly all ordinary rows. Were they to fail, only the speed would show it."""

import numpy as np
import pytest

from gpuclust._backend.cuda.assign import tile_width
from tests import datasets
from tests.support import assign, space_of

pytestmark = pytest.mark.filterwarnings("error:A tensor-core kernel")


def queue_lengths(backend, assigner):
    return dict(
        zip(("awake", "hard", "doubtful", "unsettled"), backend.to_host(assigner.counts).tolist(), strict=False)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_tensor_cores_pass_their_self_check(backend, gpu, dtype):
    assert all(backend.tensor_cores.can_assign(np.dtype(dtype), tile_width(k, backend.shared_bytes)) for k in (8, 1000))
    assert backend.tensor_cores.can_seed(np.dtype(dtype))


@pytest.mark.parametrize("kind", ["normal", "offset", "tiny", "outliers_1e15"])
@pytest.mark.parametrize("d", [3, 32])
def test_few_rows_pass_the_first_screen_and_few_wake_after_a_small_step(backend, gpu, size, kind, d):
    n = size(600, None, 100_000)
    X = datasets.awkward(kind, n, d, np.float64)
    centres, assigner = X[:20], space_of(backend, X).assigner(20)
    assign(assigner, backend, centres)
    first = queue_lengths(backend, assigner)
    assert first["awake"] == n
    assert first["doubtful"] < 0.1 * n
    assert first["unsettled"] + first["hard"] < 0.02 * n
    assign(assigner, backend, centres + 1e-4 * (X[2] - X[3]))
    assert queue_lengths(backend, assigner)["awake"] < 0.05 * n


def test_few_sparse_rows_need_the_exact_search(backend, gpu):
    X = datasets.sparse(500, 60)
    assigner = space_of(backend, X).assigner(10)
    assign(assigner, backend, X[:10].toarray())
    assert queue_lengths(backend, assigner)["hard"] < 5
