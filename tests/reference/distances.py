"""The arithmetic that every decision must agree with: float64, columns in order, nothing fused."""

import numpy as np
import scipy.sparse as sp

BLOCK = 2**15
"""Pairs taken at a time, so that the sums stay in the cache."""


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=np.float64)


def _fold(X, Y, term, join=np.add):
    out, columns = np.zeros((len(X), len(Y))), np.ascontiguousarray(Y.T)
    step = max(1, BLOCK // len(Y))
    for first in range(0, len(X), step):
        running = out[first : first + step]
        for a, b in zip(X[first : first + step].T, columns, strict=True):
            join(running, term(a[:, None], b), out=running)
    return out


def _lengths(X):
    return np.sqrt(np.cumsum(X * X, axis=1)[:, -1])


def _cosine(X, Y):
    lengths = np.outer(_lengths(X), _lengths(Y))
    cosines = np.divide(_fold(X, Y, np.multiply), lengths, out=np.zeros_like(lengths), where=lengths > 0)
    return 1 - np.clip(cosines, -1, 1)


def _jaccard(X, Y):
    either = _fold(X, Y, lambda a, b: (a != 0) | (b != 0))
    return _fold(X, Y, lambda a, b: (a != 0) ^ (b != 0)) / np.maximum(either, 1)


def arcs(X, Y, half_turn):
    """Return the angles between (latitude, longitude) rows, from unit vectors in extended precision."""

    def unit(rows):
        north, east = rows.T.astype(np.longdouble) * (1 if half_turn == np.pi else _PI / half_turn)
        return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=1)

    a, b = unit(X)[:, None], unit(Y)
    return (2 * np.arctan2(np.linalg.norm(a - b, axis=2), np.linalg.norm(a + b, axis=2))).astype(np.float64)


_PI = 4 * np.arctan(np.longdouble(1))

_FORMULAS = {
    "minkowski": lambda X, Y: _fold(X, Y, lambda a, b: np.abs(a - b) ** 3) ** (1 / 3),
    "haversine": lambda X, Y: arcs(X, Y, np.pi),
    "great_circle": lambda X, Y: arcs(X, Y, 180) * 6_371_008.8,
    "euclidean": lambda X, Y: np.sqrt(_fold(X, Y, lambda a, b: np.square(a - b))),
    "sqeuclidean": lambda X, Y: _fold(X, Y, lambda a, b: np.square(a - b)),
    "manhattan": lambda X, Y: _fold(X, Y, lambda a, b: np.abs(a - b)),
    "chebyshev": lambda X, Y: _fold(X, Y, lambda a, b: np.abs(a - b), np.maximum),
    "hamming": lambda X, Y: _fold(X, Y, np.not_equal) / X.shape[1],
    "cosine": _cosine,
    "jaccard": _jaccard,
}


def distances(X, Y, metric="euclidean"):
    """Minkowski's power is 3."""
    return _FORMULAS[metric](dense(X), dense(Y))


def labels(X, centres, metric="euclidean"):
    """Return each row's nearest centre, the first of them in a tie."""
    return distances(X, centres, metric).argmin(axis=1)


def neighbors(X, k, queries=None, metric="euclidean"):
    """Return distances and indices, ordered by distance and then by index."""
    matrix = distances(X if queries is None else queries, X, metric)
    if queries is None:
        np.fill_diagonal(matrix, np.inf)
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, order, axis=1), order
