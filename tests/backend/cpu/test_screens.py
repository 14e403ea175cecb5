"""The screens settle nearly all ordinary rows. Were they to fail, only the speed would show it."""

import numpy as np
import pytest

from gpuclust._backend.cpu import dense_assign, dense_tiles
from gpuclust._backend.cpu.assign import BoundedAssigner
from gpuclust._backend.cpu.dense_tiles import ScreenedTiles
from gpuclust._backend.select import CPU
from tests import datasets
from tests.support import forced_route, space_of


def record(monkeypatch, owner, name, count):
    """Return a list that gets `count(result, *arguments)` at each call of a function."""
    counts, original = [], getattr(owner, name)

    def spy(*arguments):
        result = original(*arguments)
        counts.append(count(result, *arguments))
        return result

    monkeypatch.setattr(owner, name, spy)
    return counts


@pytest.mark.parametrize("kind", ["normal", "offset", "tiny", "outliers_1e15"])
@pytest.mark.parametrize("d", [3, 128])
def test_few_rows_pass_the_screen_and_few_wake_after_a_small_step(monkeypatch, kind, d):
    hard = record(monkeypatch, BoundedAssigner, "_search", lambda _, self, rows, centres: len(rows))
    awake = record(monkeypatch, BoundedAssigner, "_wake", lambda count, *_: count)
    pairs = record(monkeypatch, dense_assign, "_screen", lambda counts, *_: counts[0])
    n = 10_000
    X = datasets.awkward(kind, n, d, np.float64)
    assigner = space_of(CPU, X).assigner(40)
    assigner.assign(X[:40])
    assert sum(awake) == n
    assert sum(pairs) < 0.25 * n
    assert sum(hard) < 0.01 * n
    assigner.assign(X[:40] + 1e-4 * (X[2] - X[3]))
    assert sum(awake) < 1.05 * n


def test_few_sparse_rows_need_the_exact_search(monkeypatch):
    hard = record(monkeypatch, BoundedAssigner, "_search", lambda _, self, rows, centres: len(rows))
    X = datasets.sparse(2000, 60)
    space_of(CPU, X).assigner(10).assign(X[:10].toarray())
    assert sum(hard) < 20


def test_a_search_measures_few_pairs(monkeypatch):
    screened = record(monkeypatch, dense_tiles, "_candidates", lambda count, *_: max(count, 0))
    whole = record(monkeypatch, ScreenedTiles, "fill", lambda _, self, rows, columns, out: len(rows) * len(columns))
    X = datasets.normal(10_000, 8, np.float32)
    with forced_route("tiles"):
        space_of(CPU, X).nearest_others(5)
    assert 5 * len(X) <= sum(screened) + sum(whole) < 0.05 * len(X) ** 2
