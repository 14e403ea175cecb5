"""Seeded mixed tables, and Gower's distance, k-prototypes and mixtures of independent columns by their definitions."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import norm


def mixed_table(n, k=3, missing=0.0, seed=0, apart=6.0):
    """Return two numeric and two categorical columns, in which row i belongs to group i % k."""
    rng, groups = np.random.default_rng(seed), np.arange(n) % k
    colours = np.where(rng.random(n) < 0.9, groups % 3, rng.integers(3, size=n))
    table = pd.DataFrame(
        {
            "length": rng.normal(apart * groups),
            "colour": pd.Categorical.from_codes(colours, ["red", "green", "blue"]),
            "price": 1000 + 50 * rng.normal(apart * ((groups + 1) % k)),
            "shape": pd.Categorical.from_codes(groups % 2, ["round", "flat"]),
        }
    )
    is_missing = rng.random(table.shape) < missing
    is_missing[:k] = False
    return table.mask(is_missing)


def recorded_table(case):
    """Return the table of a recorded case, with its levels in their declared order."""
    cells, levels, ordered = (case.table[part] for part in ("cells", "levels", "ordered"))
    return pd.DataFrame(
        {
            name: pd.Categorical(values, levels[name], name in ordered) if name in levels else np.array(values, float)
            for name, values in cells.items()
        }
    )


def is_category(column):
    return isinstance(column.dtype, pd.CategoricalDtype)


def imputed(table):
    return table.fillna(
        {name: column.mode()[0] if is_category(column) else column.mean() for name, column in table.items()}
    )


def _scaled(table):
    columns = [
        column.cat.codes.where(column.notna()) if is_category(column) else column / (column.max() - column.min())
        for _, column in table.items()
    ]
    return np.column_stack(columns).astype(float), np.array([is_category(column) for _, column in table.items()])


def gower(table):
    """A pair with no shared column is at distance 1."""
    cells, is_level = _scaled(table)
    gaps = np.abs(cells[:, None] - cells)
    shared = (~np.isnan(gaps)).sum(axis=2)
    return np.where(shared, np.nansum(np.where(is_level, np.sign(gaps), gaps), axis=2) / np.maximum(shared, 1), 1)


def k_prototypes(table, rows, gamma=1.0, weights=None):
    """Return the labels and the inertia. No cluster may become empty."""
    (cells, is_level), labels = _scaled(imputed(table)), None
    centres, weights = cells[rows], np.ones(len(cells)) if weights is None else weights
    while True:
        gaps = cells[:, None] - centres
        squares = np.where(is_level, gamma * (gaps != 0), gaps**2).sum(axis=2)
        if np.array_equal(labels, squares.argmin(axis=1)):
            return labels, weights @ squares.min(axis=1)
        labels = squares.argmin(axis=1)
        for cluster, at in np.ndindex(centres.shape):
            values, counts = cells[labels == cluster, at], weights[labels == cluster]
            centres[cluster, at] = (
                np.bincount(values.astype(int), counts).argmax() if is_level[at] else np.average(values, weights=counts)
            )


def log_densities(model, table):
    """Return each row's log-density under a model's public parameters, and its shares of the components."""
    joint = np.tile(np.log(model.weights_), (len(table), 1))
    for at, name in enumerate(model.numeric_columns_):
        joint += np.nan_to_num(norm.logpdf(table[[name]].to_numpy(), model.means_[:, at], model.stds_[:, at]))
    for name, probabilities in model.category_probabilities_.items():
        codes = table[name].cat.codes.to_numpy()
        joint += np.where(codes[:, None] < 0, 0, np.log(probabilities.T[codes]))
    totals = logsumexp(joint, axis=1)
    return totals, np.exp(joint - totals[:, None])


def maximise(table, shares):
    """Return the means, deviations and level probabilities that the shares give, over the cells that are present."""
    numbers = table.select_dtypes("number").to_numpy()
    counts = shares[:, :, None] * ~np.isnan(numbers[:, None])
    means = np.nansum(counts * numbers[:, None], axis=0) / counts.sum(axis=0)
    variances = np.nansum(counts * (numbers[:, None] - means) ** 2, axis=0) / counts.sum(axis=0)
    votes = {name: shares.T @ pd.get_dummies(each).to_numpy() + 1 for name, each in table.items() if is_category(each)}
    return means, np.sqrt(variances), {name: each / each.sum(axis=1, keepdims=True) for name, each in votes.items()}
