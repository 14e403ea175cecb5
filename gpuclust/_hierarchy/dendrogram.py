"""Dendrograms in SciPy's format, on the host: row i of the linkage matrix makes node n + i."""

from __future__ import annotations

import numpy as np

from gpuclust._backend.cpu.forest import find
from gpuclust._backend.cpu.jit import Kernel
from gpuclust._core.labels import number_by_first_row
from gpuclust._hierarchy.spanning_tree import Edges


def single_linkage(edges: Edges) -> np.ndarray:
    """Return the linkage matrix of a spanning tree.

    Clusters that meet at one height join the one that holds the first row, in the order of their own first rows.
    So the matrix depends only on the components at each height, and not on which tree was found.
    """
    n, order = len(edges.weights) + 1, np.argsort(edges.weights)
    heights = edges.weights[order]
    keys, absorbers = np.empty(n - 1, np.int64), np.empty(n, np.int32)
    _absorb(edges.firsts[order], edges.seconds[order], heights, np.arange(n, dtype=np.int32), keys, absorbers)
    keys.sort()
    linkage = np.empty((n - 1, 4))
    _write_merges(keys, absorbers, heights, np.arange(n, dtype=np.uint32), np.ones(n, np.int32), linkage)
    return linkage


def groups_below(linkage: np.ndarray, height: float, min_size: int) -> np.ndarray:
    """Label the clusters that merges below `height` make. One of fewer than `min_size` rows is noise."""
    tops = np.arange(2 * len(linkage) + 1)
    _pass_down(linkage, int(np.searchsorted(linkage[:, 2], height)), tops)
    groups = tops[: len(linkage) + 1]
    return number_by_first_row(np.where(np.bincount(groups)[groups] >= min_size, groups, -1))


@Kernel
def _absorb(
    firsts: np.ndarray,
    seconds: np.ndarray,
    heights: np.ndarray,
    parents: np.ndarray,
    keys: np.ndarray,
    absorbers: np.ndarray,
) -> None:
    """Name clusters by their first rows. Key each absorbed one by its height's first edge, then its name."""
    start = 0
    for edge in range(len(heights)):
        first, second = find(parents, int(firsts[edge])), find(parents, int(seconds[edge]))
        parents[max(first, second)] = min(first, second)
        keys[edge] = start << 32 | max(first, second)
        if edge + 1 == len(heights) or heights[edge + 1] != heights[edge]:
            for tied in range(start, edge + 1):
                absorbers[keys[tied] & 0xFFFFFFFF] = find(parents, keys[tied] & 0xFFFFFFFF)
            start = edge + 1


@Kernel
def _write_merges(
    keys: np.ndarray,
    absorbers: np.ndarray,
    heights: np.ndarray,
    nodes: np.ndarray,
    sizes: np.ndarray,
    linkage: np.ndarray,
) -> None:
    for merge in range(len(keys)):
        absorbed = keys[merge] & 0xFFFFFFFF
        into = absorbers[absorbed]
        sizes[into] += sizes[absorbed]
        linkage[merge, 0], linkage[merge, 1] = min(nodes[into], nodes[absorbed]), max(nodes[into], nodes[absorbed])
        linkage[merge, 2], linkage[merge, 3] = heights[merge], sizes[into]
        nodes[into] = len(nodes) + merge


@Kernel
def _pass_down(linkage: np.ndarray, n_merges: int, tops: np.ndarray) -> None:
    for merge in range(n_merges - 1, -1, -1):
        tops[int(linkage[merge, 0])] = tops[int(linkage[merge, 1])] = tops[len(linkage) + 1 + merge]
