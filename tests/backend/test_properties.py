"""Hypothesis looks for rows on which a decision differs from the reference's."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from tests import datasets, reference
from tests.support import assign, full, space_of


@st.composite
def matrices(draw, fewest_rows):
    """Draw a few free rows, of any magnitudes, and fill up with their mixtures and near copies."""
    dtype, d = draw(st.sampled_from([np.float32, np.float64])), draw(st.sampled_from([1, 2, 3, 8, 13]))
    limit = 2.0 ** draw(st.sampled_from([0, 10, 60, 120]))
    cells = st.floats(-limit, limit, width=32) | st.integers(-3, 3).map(float)
    free = draw(arrays(np.float64, (draw(st.integers(1, 6)), d), elements=cells, fill=st.nothing()))
    rng, n = np.random.default_rng(draw(st.integers(0, 2**32))), fewest_rows + draw(st.integers(0, 70))
    a, b = free[rng.integers(len(free), size=(2, n))]
    shares = rng.choice([0, 0, 0.5, 0.25, 1e-4], (n, 1))
    noise = draw(st.sampled_from([0, 1e-16, 1e-7, 1e-4, 0.1])) * rng.standard_normal((n, d))
    return ((a + shares * (b - a)) * (1 + noise)).astype(dtype)


def for_all(examples, *strategies):
    options = settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    return lambda check: options(given(*strategies)(check))()


METRICS = st.sampled_from(["euclidean", "cosine"])
LAYOUTS = st.sampled_from([np.asarray, np.asarray, sp.csr_array])


@pytest.mark.parametrize("effort", [1, full(10)])
def test_labels_are_the_references(backend, size, effort):
    @for_all(effort * size(20, 150, 150), matrices(20), st.integers(1, 10), METRICS, LAYOUTS)
    def check(X, k, metric, layout):
        assigner = space_of(backend, layout(X), metric).assigner(k)
        for centres in (X[:k], np.nextafter(X[:k], X[-k:]), X[:k] * 0.999 + X[-k:] * 0.001, X[-k:]):
            if metric == "cosine":
                centres = datasets.with_directions(centres)
            assert_array_equal(assign(assigner, backend, centres), reference.labels(X, centres, metric))


@pytest.mark.parametrize("effort", [1, full(10)])
def test_neighbours_are_the_references(backend, size, effort):
    @for_all(effort * size(10, 100, 100), matrices(size(130, 512, 512)), st.integers(1, 9), METRICS, LAYOUTS)
    def check(X, k, metric, layout):
        queries = X[: size(5, 20, 70)]
        found = space_of(backend, layout(queries), metric).nearest(space_of(backend, layout(X), metric), k)
        assert_array_equal([*map(backend.to_host, found)], reference.neighbors(X, k, queries, metric))
