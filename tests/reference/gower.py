"""Distances between the rows of a pandas table, one pair and one column at a time."""

import math

import numpy as np
import pandas as pd


def _cells(series, like):
    """Return a column's cells, with None for a null, and whether gaps between them have a size."""
    if isinstance(like.dtype, pd.CategoricalDtype) and like.cat.ordered:
        return [None if pd.isna(cell) else list(like.cat.categories).index(cell) for cell in series], True
    return [None if pd.isna(cell) else cell for cell in series], like.dtype.kind in "iufmM"


def _gap(a, b, learnt):
    span = max(learnt) - min(learnt)
    return abs(a - b) / span if span else 0.0


def gower(X, Y=None, *, weights=None, asymmetric=(), log_ratio=(), nominal=()):
    """Gower (1971): the weighted mean over the columns that count, with the ranges of `X`; NaN if none counts."""
    Y = X if Y is None else Y
    sums, counts = np.zeros((2, len(X), len(Y)))
    for name in X:
        (left, is_ranged), (right, _) = _cells(X[name], X[name]), _cells(Y[name], X[name])
        if name in log_ratio:
            left, right = ([None if cell is None else math.log(cell) for cell in cells] for cells in (left, right))
        learnt, weight = [cell for cell in left if cell is not None], (weights or {}).get(name, 1)
        for i, a in enumerate(left):
            for j, b in enumerate(right):
                if a is None or b is None or (name in asymmetric and not a and not b):
                    continue
                is_gap = is_ranged and name not in (*nominal, *asymmetric)
                sums[i, j] += weight * (_gap(a, b, learnt) if is_gap else a != b)
                counts[i, j] += weight
    distances = np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)
    if Y is X:
        np.fill_diagonal(distances, 0)
    return distances


def mixed_euclidean(X, Y=None):
    """Weka's distance, after filling each null with the mean or the first mode of its column in `X`."""
    Y = X if Y is None else Y
    squares = np.zeros((len(X), len(Y)))
    for name in X:
        learnt, is_ranged = X[name].dropna(), X[name].dtype.kind in "iufmM"
        if len(learnt):
            fill = learnt.mean() if is_ranged else learnt.mode().iloc[0]
            left, right = ([fill if pd.isna(cell) else cell for cell in table[name]] for table in (X, Y))
            ends = [learnt.min(), learnt.max()] if is_ranged else None
            squares += [[_gap(a, b, ends) ** 2 if is_ranged else a != b for b in right] for a in left]
    return np.sqrt(squares)


def nan_minkowski(X, Y, p):
    """The sum over the columns that both rows have, scaled up to all columns; NaN if there is none."""
    distances = np.full((len(X), len(Y)), np.nan)
    for i, a in enumerate(np.asarray(X, float)):
        for j, b in enumerate(np.asarray(Y, float)):
            if terms := [abs(x - y) ** p for x, y in zip(a, b, strict=True) if not math.isnan(x - y)]:
                distances[i, j] = (sum(terms) * len(a) / len(terms)) ** (1 / p)
    return distances
