"""The data and the answer of a k-means job, and the check of one against the other."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.metrics import pairwise_distances_argmin

from ..data import Array, sample_rows, to_host
from ..job import Quality

SAMPLE_ROWS = 20_000
SAMPLE_CELLS = 8_000_000  # Bounds the dense float64 sample when rows are wide.
ROUNDING = 1e-12  # Two float64 sums of the same squares may differ by this much.


class Problem(NamedTuple):
    X: Array
    k: int
    init: Array | str  # Centres, or the name of a seeding.
    iterations: int


class Fit(NamedTuple):
    centres: Array
    labels: Array | Callable[[], Array] | None = None  # A function is called outside the timed part.
    iterations: int | None = None


def dense(rows: Array) -> Array:
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


def check(problem: Problem, fit: Fit) -> Quality:
    """On a sample, count the rows that have a nearer centre than their label's, and average the loss."""
    n, d = problem.X.shape
    rows = sample_rows(n, min(SAMPLE_ROWS, SAMPLE_CELLS // d), seed=1)
    X = dense(to_host(problem.X[rows])).astype(np.float64)
    centres = to_host(fit.centres).astype(np.float64)

    def loss(labels: np.ndarray) -> np.ndarray:
        return np.square(X - centres[labels]).sum(axis=1)

    # The search only nominates a centre; direct differences decide, so its rounding accuses nobody.
    least = loss(pairwise_distances_argmin(X, centres))
    if fit.labels is None:
        return Quality(objective=float(least.mean()))
    labels = to_host(fit.labels() if callable(fit.labels) else fit.labels)[rows]
    wrong = np.count_nonzero((labels < 0) | (loss(labels) > least * (1 + ROUNDING)))
    return Quality(int(wrong), len(rows), float(least.mean()), fit.iterations)
