"""Weighted rows, as the centre-based methods see them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust._backend.frame import unit_rows
from gpuclust._backend.levels import Levels, plan_levels
from gpuclust._backend.metric import Metric
from gpuclust._backend.protocol import Array, Backend, ClusterSums, Extent
from gpuclust._backend.space import Space
from gpuclust._core.checks import check_integer
from gpuclust._core.inputs import Input, Placed, read_weights
from gpuclust._core.job import Cost

_ONES = Extent(1.0, 1.0)


def check_cluster_count(n_clusters: Any, rows: Input) -> int:
    """Return a number of clusters that the rows can fill."""
    k = check_integer(n_clusters, "n_clusters")
    if k > rows.shape[0]:
        raise ValueError(f"n_samples={rows.shape[0]} should be >= n_clusters={k}. Ask for fewer clusters.")
    return k


def centre_cost(rows: Input, k: int, passes: int) -> Cost:
    """Estimate the cost of comparing every row with `k` centres, `passes` times."""
    n, d = rows.shape
    screen, row_state, centre_state = 2 * rows.stored, 48 * n, 48 * k * d
    return Cost(rows.stored * k * passes, screen + row_state + centre_state, "Use fewer rows, columns or clusters.")


@dataclass(frozen=True)
class Points:
    """Rows in a space, with their weights and the plan for summing them."""

    space: Space
    weights: Array | None
    """Scaled by a power of two so that none exceeds 1. None stands for all ones."""
    weight_scale: float
    """Turns `weights` back into the user's."""
    levels: Levels

    @classmethod
    def read(cls, backend: Backend, rows: Input, sample_weight: Any, metric: Metric) -> Points:
        """Place a user's rows and weights on a device."""
        weights = read_weights(sample_weight, backend, rows.shape[0])
        return cls.of(backend, rows.place_training(backend), weights, metric)

    @classmethod
    def of(cls, backend: Backend, rows: Placed, weights: Placed | None, metric: Metric) -> Points:
        """Wrap rows and weights that are already on a device."""
        space = backend.space(rows.matrix, metric)
        values = rows.extent
        if metric.is_angular and values.largest > 0:
            values = Extent(values.smallest / (values.largest * math.sqrt(space.d)), 1.0)
        if weights is None:
            return cls(space, None, 1.0, plan_levels(space.n, values, _ONES, space.dtype))
        scale = math.ldexp(1.0, math.frexp(weights.extent.largest)[1])
        scaled = Extent(weights.extent.smallest / scale, weights.extent.largest / scale)
        return cls(space, weights.matrix / scale, scale, plan_levels(space.n, values, scaled, space.dtype))

    def weigh(self, values: Array) -> Array:
        """Multiply one value a row by the row's weight."""
        return values if self.weights is None else values * self.weights

    def cluster_sums(self, k: int) -> ClusterSums:
        """Start `k` empty sums of these points."""
        return self.space.cluster_sums(k, self.weights, self.levels)

    def inertia(self, centres: Array, labels: Array) -> float:
        """Return the weighted sum of squared distances from the points to their centres."""
        return float(self.weigh(self.space.squared_distances(centres, labels)).sum()) * self.weight_scale

    def as_centres(self, rows: Array) -> Array:
        """Return dense rows as centres: in the data's type, and of length 1 under an angular metric."""
        return (unit_rows(rows) if self.space.metric.is_angular else rows).astype(self.space.dtype, copy=False)

    def eligible_weights(self) -> Array | None:
        """Return the weights with which rows may become centres. A zero row has no direction to offer."""
        if not self.space.metric.is_angular or float(self.space.sizes.min()) > 0:
            return self.weights
        return self.weigh((self.space.sizes > 0).astype(np.float64))

    def eligible_rows(self) -> np.ndarray:
        """Return the rows that may become centres, on the host."""
        weights = self.eligible_weights()
        return np.arange(self.space.n) if weights is None else np.flatnonzero(self.space.backend.to_host(weights))

    def sample(self, rows: Array) -> Points:
        """Return some of these points, no more than there are in all, each of weight 1."""
        space = self.space.subset(rows)
        space.frame = self.space.frame
        return Points(space, None, 1.0, self.levels)

    def means(self, labels: Array, k: int) -> Array:
        """Return the mean point of each of `k` clusters; zeros for an empty one."""
        sums = self.cluster_sums(k)
        sums.update(labels)
        return sums.means(self.space.backend.xp.zeros((k, self.space.d), dtype=self.space.dtype), unit=False).centres

    def total_weight(self) -> float:
        return (self.space.n if self.weights is None else float(self.weights.sum())) * self.weight_scale

    def mean_variance(self) -> float:
        """Return the weighted variance of a column, averaged over the columns."""
        labels = self.space.backend.xp.zeros(self.space.n, dtype=np.int32)
        return self.inertia(self.means(labels, 1), labels) / self.total_weight() / self.space.d
