"""The Bayesian information criterion of a partition into spherical Gaussians, on the host. Higher is better."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy

FEWEST_ROWS = 3
"""Fewer rows say nothing about their own spread."""

VARIANCE_FLOOR = 1e-10
"""As a share of the data's typical variance. It keeps the likelihood of identical rows finite."""


class Summary(NamedTuple):
    """Each cluster's weight, centre and sum of squared distances."""

    sizes: np.ndarray
    centres: np.ndarray
    squares: np.ndarray


@dataclass(frozen=True)
class Criterion:
    """BIC as a sum over clusters, each with its own variance."""

    n: float
    d: int
    variance: float
    """The data's typical variance. A cluster of too few rows is given it, so that only a far outlier stands alone."""
    grain: float = 0.0
    """The variance at which a Gaussian is as dense as one value of rounded rows. No cluster is denser."""

    def terms(self, sizes: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """Return each cluster's log-likelihood, less the cost of its weight, centre and variance."""
        floors = np.where(sizes < FEWEST_ROWS, self.variance, max(VARIANCE_FLOOR * self.variance, self.grain))
        variances = np.maximum(squares / (self.d * np.maximum(sizes - 1, 1)), floors)
        likelihoods = (
            xlogy(sizes, sizes / self.n) - (sizes * self.d * np.log(2 * math.pi * variances) + squares / variances) / 2
        )
        return likelihoods - (self.d + 2) / 2 * math.log(max(self.n, 2))

    def of(self, summary: Summary) -> float:
        """The weights sum to 1, so one of them is free of cost."""
        return float(self.terms(summary.sizes, summary.squares).sum()) + math.log(max(self.n, 2)) / 2

    def merge_down(self, summary: Summary, fewest: int) -> np.ndarray:
        """Merge the best pair again and again, down to `fewest` clusters; return the best centres on the way."""
        sizes, centres, squares = (part.astype(np.float64) for part in summary)
        terms, alive = self.terms(sizes, squares), np.ones(len(sizes), np.bool_)

        def merged_squares(i: int) -> np.ndarray:
            gaps = cdist(centres[i : i + 1], centres, "sqeuclidean")[0]
            return squares[i] + squares + gaps * sizes[i] * sizes / np.maximum(sizes[i] + sizes, 1e-300)

        def gains_with(i: int) -> np.ndarray:
            gains = np.where(alive, self.terms(sizes[i] + sizes, merged_squares(i)) - terms[i] - terms, -np.inf)
            gains[i] = -np.inf
            return gains

        gains = np.array([gains_with(i) for i in range(len(sizes))])
        best, best_gain, gained = centres.copy(), 0.0, 0.0
        for _ in range(len(sizes) - fewest):
            i, j = divmod(int(gains.argmax()), len(sizes))
            gained += gains[i, j]
            squares[i] = merged_squares(i)[j]
            centres[i] += (centres[j] - centres[i]) * sizes[j] / max(sizes[i] + sizes[j], 1e-300)
            sizes[i] += sizes[j]
            terms[i], alive[j] = self.terms(sizes[i], squares[i]), False
            gains[j] = gains[:, j] = -np.inf
            gains[i] = gains[:, i] = gains_with(i)
            if gained > best_gain:
                best, best_gain = centres[alive], gained
        return best
