"""Means from correctly rounded sums, and Lloyd's algorithm with no shortcut."""

import math

import numpy as np

from .distances import dense, labels


def unit(X):
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return X / np.where(lengths > 0, lengths, 1)


def exact_means(X, assigned, k, weights=None):
    """Return float64 means whose only roundings are the products, each whole sum and the division."""
    X = dense(X)
    weights = np.ones(len(X)) if weights is None else weights
    means = np.empty((k, X.shape[1]))
    for j in range(k):
        rows, own = X[assigned == j], weights[assigned == j]
        means[j] = [math.fsum((column * own).tolist()) / math.fsum(own.tolist()) for column in rows.T]
    return means


def lloyd(X, centres, steps, weights=None, metric="euclidean"):
    """Return the centres after some steps, in which no cluster may become empty."""
    points = unit(dense(X)) if metric == "cosine" else dense(X)
    for _ in range(steps):
        means = exact_means(points, labels(X, centres, metric), len(centres), weights)
        centres = (unit(means) if metric == "cosine" else means).astype(X.dtype)
    return centres
