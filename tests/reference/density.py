"""Density clustering from a full matrix of distances, in which infinity means "not connected"."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components


def renumber(labels):
    """Number the labels that are not negative in the order of their first rows."""
    numbers = {}
    return np.array([label if label < 0 else numbers.setdefault(label, len(numbers)) for label in labels])


def components(is_edge):
    return renumber(connected_components(csr_array(is_edge), directed=False)[1])


def _without_diagonal(D):
    return np.where(np.eye(len(D), dtype=bool), np.inf, D)


def core_distances(D, count):
    return np.sort(_without_diagonal(D), axis=1)[:, count - 2] if count > 1 else np.zeros(len(D))


def least_labels(is_near, labels):
    least = np.where(is_near & (labels >= 0), labels, len(labels)).min(axis=1)
    return np.where(least == len(labels), -1, least)


def _connect(is_near, is_core):
    core_labels = renumber(np.where(is_core, components(is_near & is_core & is_core[:, None]), -1))
    return np.where(is_core, core_labels, least_labels(is_near, core_labels)), np.flatnonzero(is_core)


def dbscan(D, eps, min_samples, weights=None):
    """Return the labels and the core rows."""
    is_near = (eps >= D) | np.eye(len(D), dtype=bool)
    return _connect(is_near, (is_near.sum(axis=1) if weights is None else is_near @ weights) >= min_samples)


def dbscan_violation(D, eps, min_samples, labels):
    """Name a rule of Ester et al.'s definition that the labels break, or return None. Any numbering will do."""
    is_near = (eps >= D) | np.eye(len(D), dtype=bool)
    is_core = is_near.sum(axis=1) >= min_samples
    to_core, is_same = is_near & is_core, labels[:, None] == labels
    if (to_core.any(axis=1) & (labels < 0)).any():
        return "a reachable row is noise"
    if (to_core & is_core[:, None] & ~is_same).any():
        return "a cluster is split"
    if ((labels >= 0) & ~(to_core & is_same).any(axis=1)).any():
        return "a row is out of its cluster's reach"
    if len(set(labels[is_core])) != len(set(components(is_near[is_core][:, is_core]))):
        return "two clusters are merged"
    return None


def snn(D, k, min_shared, min_samples):
    """Return the labels and the core rows."""
    lists = np.zeros(D.shape, np.float32)
    np.put_along_axis(lists, np.argsort(_without_diagonal(D), axis=1, kind="stable")[:, :k], 1, axis=1)
    is_similar = lists * lists.T * (1 + lists @ lists.T) >= min_shared
    labels, cores = _connect(is_similar, 1 + is_similar.sum(axis=1) >= min_samples)
    is_copy = _without_diagonal(D) == 0
    return np.where((labels < 0) & (is_copy.sum(axis=1) >= k), labels[is_copy.argmax(axis=1)], labels), cores


def optics(D, min_samples, max_eps=np.inf):
    """Return the ordering, reachability, predecessors and core distances."""
    n, cores = len(D), core_distances(D, min_samples)
    cores[cores > max_eps] = np.inf
    ordering, reach, predecessors, is_waiting = [], np.full(n, np.inf), np.full(n, -1), np.ones(n, bool)
    for _ in range(n):
        i = np.flatnonzero(is_waiting)[reach[is_waiting].argmin()]
        ordering.append(i)
        is_waiting[i], offered = False, np.maximum(D[i], cores[i])
        improves = is_waiting & (D[i] <= max_eps) & (offered < reach)
        reach[improves], predecessors[improves] = offered[improves], i
    return np.array(ordering), reach, predecessors, cores


def mutual_reachability(D, min_samples, alpha=1.0):
    cores = core_distances(D, min_samples)
    return np.maximum(D / alpha, np.maximum.outer(cores, cores))


def tree_weights(W):
    """Return the sorted weights of a minimum spanning tree, by Prim's method."""
    weights, waiting, lightest = [], np.arange(1, len(W)), W[0, 1:]
    while len(waiting):
        at = lightest.argmin()
        weights.append(lightest[at])
        lightest, waiting = np.delete(np.minimum(lightest, W[waiting[at], waiting]), at), np.delete(waiting, at)
    return np.sort(weights)


@dataclass(eq=False)
class _Cluster:
    rows: np.ndarray
    birth: float
    parent: "_Cluster | None" = None
    children: list = field(default_factory=list)
    exits: dict = field(default_factory=dict)
    """The height at which each row leaves, for noise or for a child."""

    def family(self):
        return [self, *(each for child in self.children for each in child.family())]

    def stability(self):
        return sum(_level(height) - _level(self.birth) for height in self.exits.values())

    def death(self):
        return max((_level(height) for height in self.exits.values() if height > 0), default=0)


def _level(height):
    return 1 / height if height else np.inf


def _grow(cluster, W, min_size):
    """Lower the height through every level set, until the cluster splits or is gone."""
    rows = cluster.rows
    for height in np.unique(tree_weights(W[np.ix_(rows, rows)]))[::-1]:
        parts = components(W[np.ix_(rows, rows)] < height)
        large = [rows[parts == part] for part in np.flatnonzero(np.bincount(parts) >= min_size)]
        staying = large[0] if len(large) == 1 else rows[:0]
        cluster.exits |= dict.fromkeys(np.setdiff1d(rows, staying).tolist(), height)
        if len(large) != 1:
            cluster.children = [_grow(_Cluster(part, height, cluster), W, min_size) for part in large]
            break
        rows = staying
    return cluster


def _most_stable(cluster, is_eligible):
    below = [each for child in cluster.children for each in _most_stable(child, is_eligible)]
    loses = sum(each.stability() for each in below) > cluster.stability() * (1 + 1e-11)
    return below if loses or not is_eligible(cluster) else [cluster]


class Hierarchy(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray
    outlier_scores: np.ndarray


def hdbscan(
    D,
    min_cluster_size,
    min_samples=None,
    alpha=1.0,
    cluster_selection_method="eom",
    cluster_selection_epsilon=0.0,
    max_cluster_size=np.inf,
    allow_single_cluster=False,
):
    n, epsilon = len(D), cluster_selection_epsilon
    W = mutual_reachability(D, min_samples or min_cluster_size, alpha)
    root = _grow(_Cluster(np.arange(n), np.inf), W, min_cluster_size)

    def is_allowed(cluster):
        return cluster is not root or allow_single_cluster

    def widened(cluster):
        if cluster.birth < epsilon:
            while cluster.birth <= epsilon and is_allowed(cluster.parent):
                cluster = cluster.parent
        return cluster

    if cluster_selection_method == "leaf":
        chosen = [each for each in root.family()[1:] if not each.children]
    else:
        chosen = _most_stable(root, lambda each: is_allowed(each) and len(each.rows) <= max_cluster_size)
    exits, scores = np.empty(n), np.empty(n)
    for cluster in root.family():
        deepest = max(each.death() for each in cluster.family())
        for row, height in cluster.exits.items():
            exits[row], scores[row] = height, 1 - _share(height, deepest) if height < np.inf else 1
    labels, probabilities = np.full(n, -1), np.zeros(n)
    for label, cluster in enumerate(sorted(map(widened, chosen), key=lambda each: len(each.rows))):
        rows = cluster.rows
        if cluster is root:
            labels[:], probabilities[:] = -1, 0
            rows = rows[exits <= (epsilon or min(root.exits.values()))]
        death = cluster.death()
        labels[rows], probabilities[rows] = label, [_share(height, death) for height in exits[rows]]
    return Hierarchy(renumber(labels), probabilities, scores)


def _share(height, level):
    return min(1, _level(height) / level) if level else 1
