"""SNN against R's dbscan package and a plain oracle."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import SNN
from tests import datasets, reference
from tests.reference import density
from tests.support import full

CASES = sorted((Path(__file__).parent / "data").glob("snn_*.csv"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_clusters_are_those_of_rs_snnclust(device, path):
    k, min_shared, min_samples = map(int, re.findall(r"\d+", path.stem))
    table = np.loadtxt(path, delimiter=",")
    labels, core_labels, is_ambiguous = table[:, :3].T.astype(int)
    model = SNN(k, min_shared=min_shared, min_samples=min_samples, device=device).fit(table[:, 3:])
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(core_labels >= 0))
    assert_array_equal(*(density.renumber(each[is_ambiguous == 0]) for each in (model.labels_, labels)))


@pytest.mark.parametrize(("k", "min_shared", "min_samples"), [(12, 6, 7), full(1, 1, 2), full(40, 25, 20), (5, 5, 1)])
@pytest.mark.parametrize("kind", ["normal", "one_decimal", full("duplicates")])
def test_labels_and_core_rows_are_the_definitions(device, size, route, kind, k, min_shared, min_samples):
    X = datasets.awkward(kind, size(130, 700, 2500), 3)
    model = SNN(k, min_shared=min_shared, min_samples=min_samples, device=device).fit(X)
    labels, cores = density.snn(reference.distances(X, X), k, min_shared, min_samples)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.core_sample_indices_, cores)


@pytest.mark.parametrize("as_graph", [True, False])
def test_rows_that_are_not_connected_are_never_neighbours(as_graph):
    D = np.where(np.arange(12)[:, None] // 3 == np.arange(12) // 3, 1.0, np.inf)
    with pytest.raises(ValueError, match=r"Row 0 .* fewer than 4"):
        SNN(4, min_shared=2, min_samples=2, metric="precomputed").fit(datasets.graph(D, D < 2) if as_graph else D)


def test_copies_beyond_the_list_of_neighbours_are_not_noise(device):
    X = np.repeat([[0.0, 0], [10, 10], [20, 0]], 40, axis=0)
    assert_array_equal(SNN(device=device).fit_predict(X), np.arange(120) // 40)
