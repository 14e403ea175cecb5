"""Union-find, shared neighbours and the k-d tree's own shape."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from gpuclust._backend.select import CPU
from gpuclust._backend.tree import LEAF
from tests import datasets
from tests.reference import density
from tests.support import cross, space_of

SHAPES = {
    "random": lambda rng, n: rng.integers(n, size=(2, n * 2 // 3)),
    "dense": lambda rng, n: rng.integers(50, size=(2, n)),
    "chain": lambda rng, n: np.stack([np.arange(1, n), np.arange(n - 1)])[:, ::-1],
    "star": lambda rng, n: np.stack([np.full(n, n - 1), rng.permutation(n)]),
}


def parts_of(edges, n):
    return density.components(sp.coo_array((np.ones(edges.shape[1]), tuple(edges)), (n, n)))


def check_forest(edges, joined, roots):
    parts = parts_of(edges, len(roots))
    assert_array_equal(roots, np.unique(parts, return_index=True)[1][parts])
    assert joined.sum() == len(roots) - parts.max() - 1
    assert_array_equal(parts_of(edges[:, joined], len(roots)), parts)


@pytest.mark.parametrize("shape", SHAPES)
def test_union_roots_each_component_at_its_first_row_and_reports_a_spanning_forest(backend, size, shape):
    n = size(2000, 20_000, 1_000_000)
    edges = SHAPES[shape](np.random.default_rng(0), n).astype(np.int32)
    parents = backend.xp.arange(n, dtype=np.int32)
    joined = backend.union(parents, *map(backend.to_device, edges))
    backend.flatten(parents)
    check_forest(edges, backend.to_host(joined), backend.to_host(parents))


@pytest.mark.parametrize("shape", SHAPES)
def test_threads_that_race_over_the_same_edges_join_each_pair_of_trees_once(shape):
    n = 200_000
    edges, parents = SHAPES[shape](np.random.default_rng(0), n).astype(np.int32), np.arange(n, dtype=np.int32)
    with ThreadPoolExecutor(4) as threads:
        joined = list(threads.map(lambda _: CPU.union(parents, *np.ascontiguousarray(edges)), range(4)))
    CPU.flatten(parents)
    check_forest(np.tile(edges, 4), np.concatenate(joined), parents)


@pytest.mark.parametrize("k", [1, 7, 40])
def test_only_mutual_neighbours_score_one_more_than_they_share(backend, k):
    lists = [set(np.random.default_rng(i).choice(np.delete(np.arange(60), i), k, replace=False)) for i in range(60)]
    neighbors = np.array([sorted(each) for each in lists], np.int32)
    expected = [[(i in lists[j]) * (1 + len(lists[i] & lists[j])) for j in row] for i, row in enumerate(neighbors)]
    assert_array_equal(backend.to_host(backend.shared_counts(backend.to_device(neighbors))), expected)


@pytest.mark.parametrize(
    ("n", "kind"),
    cross(
        [1, 31, 32, 33, 64, 65, 255, 256, 257, 1025, 4097], ["normal", "outliers_1e15", "duplicates", "huge", "tiny"]
    ),
)
def test_a_tree_holds_each_row_once_in_the_tightest_boxes(backend, n, kind):
    X = datasets.awkward(kind, max(n, 3), 3, np.float64)[:n]
    X[:, 1] = X[0, 1]
    tree = space_of(backend, X).tree
    points, rows, boxes = map(backend.to_host, tree[:3])
    assert_array_equal(np.sort(rows[rows >= 0]), np.arange(n))
    assert_array_equal(points.T[rows >= 0], X[rows[rows >= 0]])
    for node in range(1, 2 * tree.capacity):
        span = LEAF * tree.capacity >> (node.bit_length() - 1)
        held = points[:, node * span - LEAF * tree.capacity :][:, :span]
        assert_array_equal(boxes[node], [held.min(axis=1, initial=np.inf), held.max(axis=1, initial=-np.inf)])


@pytest.mark.parametrize(("offset", "outlier"), [(0, 1), (1e9, 1), (0, 1e15), (0, -1e15)])
def test_leaves_stay_small_beside_an_outlier_or_a_constant_column(backend, size, offset, outlier):
    n = size(8000, 100_000, 1_000_000)
    X = offset + np.random.default_rng(0).random((n, 3)) * [1, 0, 1]
    X[[7, n // 2]] += [[outlier, 0, 0], [0, 0, outlier]]
    tree = space_of(backend, X).tree
    leaves = backend.to_host(tree.boxes)[tree.capacity :][: n // LEAF]
    side_of_a_square_leaf = np.sqrt(LEAF / n)
    assert np.median((leaves[:, 1] - leaves[:, 0]).max(axis=1)) < 4 * side_of_a_square_leaf
