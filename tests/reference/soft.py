"""Memberships, responsibilities and silhouettes, each from a whole matrix."""

import numpy as np
from scipy.special import logsumexp, softmax


def memberships(X, centres, m):
    """Return the memberships and the squared distances. A row on some centres belongs to those alone."""
    squares = np.square(X[:, None] - centres).sum(axis=2)
    is_on = squares == 0
    shares = softmax(-np.log(np.where(is_on, 1, squares)) / (m - 1), axis=1)
    shares = np.where(is_on.any(axis=1, keepdims=True), is_on, shares)
    return shares / shares.sum(axis=1, keepdims=True), squares


def responsibilities(X, centres, factors, log_weights):
    """Return the responsibilities and each row's log-density."""
    offsets = X - centres[:, None]
    energies = (np.square(offsets @ factors) if factors.ndim == 3 else offsets**2 * factors[:, None]).sum(axis=2)
    logits = log_weights - energies.T / 2
    return softmax(logits, axis=1), logsumexp(logits, axis=1)


def moments(X, centres, shares):
    """Return each component's sum of shares, of offsets, and of the offsets' outer products."""
    offsets = X - centres[:, None]
    weighted = offsets * shares.T[:, :, None]
    return shares.sum(axis=0), weighted.sum(axis=1), weighted.transpose(0, 2, 1) @ offsets


def silhouettes(D, labels):
    """Return (b - a) / max(a, b), and 0 for a row that is alone or at no distance from anything."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    is_member = codes[:, None] == np.arange(len(sizes))
    sums = np.where(np.eye(len(D), dtype=bool), 0, D) @ is_member
    a = sums[is_member] / np.maximum(sizes[codes] - 1, 1)
    b = np.where(is_member, np.inf, sums / sizes).min(axis=1)
    greater = np.maximum(a, b)
    return np.divide(b - a, greater, out=np.zeros(len(D)), where=(sizes[codes] > 1) & (greater > 0))
