"""The medoid methods by their definitions, on a matrix whose entry (i, j) is the distance from row i to medoid j."""

import numpy as np


def cost(D, medoids):
    return D[:, list(medoids)].min(axis=1).sum()


def _cheapest(D, choices):
    """Return the first choice whose cost is the least but for rounding."""
    costs = np.array([cost(D, choice) for choice in choices])
    return choices[np.argmax(costs <= costs.min() * (1 + 1e-11))]


def build(D, k):
    medoids = []
    for _ in range(k):
        medoids = _cheapest(D, [[*medoids, row] for row in range(len(D)) if row not in medoids])
    return medoids


def swaps(medoids, rows):
    medoids = list(medoids)
    return [
        [*medoids[:at], row, *medoids[at + 1 :]] for row in rows if row not in medoids for at in range(len(medoids))
    ]


def pam(D, medoids, max_iter=300):
    for _ in range(max_iter):
        medoids, before = _cheapest(D, [list(medoids), *swaps(medoids, range(len(D)))]), list(medoids)
        if medoids == before:
            break
    return sorted(medoids)


def alternate(D, medoids):
    while True:
        labels = D[:, medoids].argmin(axis=1)
        clusters = [np.flatnonzero(labels == at) for at in range(len(medoids))]
        moved = [_cheapest(D[rows], [[old], *rows[:, None]])[0] for old, rows in zip(medoids, clusters, strict=True)]
        if moved == list(medoids):
            return sorted(moved)
        medoids = moved


def no_swap_helps(D, medoids, eligible=None):
    least = cost(D, medoids) * (1 - 1e-9)
    return all(cost(D, each) >= least for each in swaps(medoids, range(len(D)) if eligible is None else eligible))
