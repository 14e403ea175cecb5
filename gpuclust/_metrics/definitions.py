"""The metrics that users can name, and how each maps onto a backend formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from gpuclust._backend.protocol import Backend, Matrix, Metric, Space
from gpuclust._core.checks import check_real

FORMULAS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming", "jaccard")
"""The metrics that both backends compute directly."""

ALIASES = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean"}

SCIPY_METRICS = (
    "braycurtis",
    "canberra",
    "dice",
    "jensenshannon",
    "mahalanobis",
    "rogerstanimoto",
    "russellrao",
    "seuclidean",
    "sokalsneath",
    "yule",
)
"""The metrics whose tiles come from SciPy, on the CPU."""

_MINKOWSKI_NAMES = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}


def _unchanged(matrix: Matrix) -> Matrix:
    return matrix


def _centre_rows(matrix: Matrix) -> Matrix:
    rows = matrix.astype(np.float64)
    rows -= rows[:, :1].copy()  # A constant row becomes exactly zero, which its rounded mean would not give.
    rows -= rows.mean(axis=1, keepdims=True)
    return rows


class Definition(NamedTuple):
    """A user's metric: a change to each row alone, then a formula."""

    name: str
    metric: Metric
    prepare: Callable[[Matrix], Matrix] = _unchanged

    def device(self, requested: str) -> str:
        """Return the device to ask for, given the one that the user named."""
        if self.metric.host_tile is None:
            return requested
        if isinstance(requested, str) and requested.startswith("cuda"):
            raise ValueError(f"This {self.name!r} metric comes from SciPy and runs only on device='cpu'.")
        return "cpu" if requested == "auto" else requested

    def space(self, backend: Backend, matrix: Matrix) -> Space:
        """Prepare rows for this metric."""
        if sp.issparse(matrix) and (self.metric.formula not in FORMULAS or self.prepare is not _unchanged):
            raise TypeError(f"The {self.name!r} metric needs dense rows. Sparse rows take {', '.join(FORMULAS)}.")
        return backend.space(self.prepare(matrix), self.metric)


def define_metric(metric: Any, params: Mapping[str, Any]) -> Definition:
    """Look up a metric by name."""
    names = (*FORMULAS, "correlation", "precomputed", *ALIASES, *SCIPY_METRICS)
    if not (isinstance(metric, str) and metric in names):
        raise ValueError(f"metric must be one of {', '.join(names)}; got {metric!r}.")
    name = ALIASES.get(metric, metric)
    if name in SCIPY_METRICS or "w" in params:
        return _define_by_scipy(name, params)
    unknown = sorted(set(params) - ({"p"} if name == "minkowski" else set()))
    if unknown:
        raise TypeError(f"The {metric!r} metric has no parameter {unknown[0]!r}.")
    if name == "minkowski":
        p = check_real(params.get("p", 2), "p", positive=True, finite=False)
        return Definition(name, Metric(_MINKOWSKI_NAMES.get(p, name), p))
    if name == "correlation":
        return Definition(name, Metric("cosine"), _centre_rows)
    return Definition(name, Metric(name))


def _define_by_scipy(name: str, params: Mapping[str, Any]) -> Definition:
    tile = partial(cdist, metric="cityblock" if name == "manhattan" else name, **params)
    return Definition(name, Metric("host", host_tile=tile))


def learn_parameters(metric: Any, params: Mapping[str, Any], rows: Callable[[], np.ndarray]) -> dict[str, Any]:
    """Add the parameters that SciPy would take from the data, since a single tile does not show all of it."""
    learnt = dict(params)
    if metric == "seuclidean" and "V" not in params:
        learnt["V"] = np.var(rows(), axis=0, ddof=1, dtype=np.float64)
        if not (learnt["V"] > 0).all():
            raise ValueError(f"'seuclidean' cannot scale column {np.argmin(learnt['V'] > 0)}: it is constant.")
    if metric == "mahalanobis" and "VI" not in params:
        covariance = np.atleast_2d(np.cov(rows().T))
        if np.linalg.matrix_rank(covariance) < len(covariance):
            raise ValueError("'mahalanobis' needs linearly independent columns, or an explicit VI.")
        learnt["VI"] = np.linalg.inv(covariance)
    return learnt
