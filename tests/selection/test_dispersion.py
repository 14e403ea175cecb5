"""The Davies-Bouldin and Calinski-Harabasz scores against scikit-learn's."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import metrics

import gpuclust
from gpuclust._selection import dispersion
from tests import datasets
from tests.support import full

pytestmark = pytest.mark.filterwarnings("error")

X, LABELS = datasets.blobs(120, 4, 5), np.arange(120) % 5


@pytest.fixture(params=["davies_bouldin_score", "calinski_harabasz_score"])
def scores(request):
    return getattr(gpuclust, request.param), getattr(metrics, request.param)


@pytest.mark.parametrize("layout", [np.asarray, full(sp.csr_array)])
@pytest.mark.parametrize("k", [2, 100])
def test_the_score_is_scikit_learns(device, monkeypatch, scores, k, layout):
    monkeypatch.setattr(dispersion, "BLOCK_PAIRS", 4000)
    (ours, theirs), labels = scores, np.arange(120) % k * 3
    assert ours(layout(X), labels, device=device) == pytest.approx(theirs(X, labels))


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1e9)])
def test_a_large_offset_changes_nothing(device, scores, dtype, offset):
    (ours, theirs), rows = scores, (X + offset).astype(dtype)
    assert ours(rows, LABELS, device=device) == pytest.approx(theirs(rows.astype(np.float64) - offset, LABELS))


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_the_unit_changes_nothing(scores, scale):
    assert scores[0](X * scale, LABELS) == pytest.approx(scores[1](X, LABELS))


def test_noise_may_be_left_out(gpu, scores):
    found = scores[0](gpu.asarray(X), gpu.asarray(LABELS - 1), ignore_noise=True)
    assert found == pytest.approx(scores[1](X[LABELS > 0], LABELS[LABELS > 0]))


@pytest.mark.parametrize(
    "rows", [np.ones((4, 2)), [[0], [0], [3], [3]], [[-1], [1], [-2], [2]]], ids=["same", "no spread", "same means"]
)
def test_degenerate_clusters_score_as_in_scikit_learn(scores, rows):
    assert scores[0](rows, list("aabb")) == scores[1](np.array(rows, float), list("aabb"))


def test_one_cluster_is_refused(scores):
    with pytest.raises(ValueError, match="Number of labels is 1"):
        scores[0](X, np.zeros(120))
