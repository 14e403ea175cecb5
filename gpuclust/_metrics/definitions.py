"""The metrics that users can name, and how each maps onto a backend formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from gpuclust._backend.metric import SPHERES, Metric
from gpuclust._backend.protocol import Backend, Matrix
from gpuclust._backend.space import Space
from gpuclust._core.checks import check_real, check_resolution
from gpuclust._core.inputs import Input, to_numpy
from gpuclust._metrics.domains import check_coordinates, check_distances

FORMULAS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming", "jaccard")
"""The metrics that both backends compute from dense or sparse rows."""

ALIASES = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean", "p": "minkowski", "infinity": "chebyshev"}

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


class Definition(NamedTuple):
    """A user's metric, with all its parameters."""

    name: Any
    """A name with no alias, or a function of two rows."""
    params: dict[str, Any]

    @property
    def metric(self) -> Metric:
        """The formula that the backends compute, on rows that `spaces` has prepared."""
        if callable(self.name) or self.name in SCIPY_METRICS or "w" in self.params:
            name = "cityblock" if self.name == "manhattan" else self.name
            return Metric("host", host_tile=partial(cdist, metric=name, **self.params))
        if self.name == "minkowski":
            p = float(self.params.get("p", 2))
            return Metric(_MINKOWSKI_NAMES.get(p, "minkowski"), p)
        return Metric("cosine" if self.name == "correlation" else self.name)

    def device(self, requested: str) -> str:
        """Return the device to ask for, given the one that the user named."""
        if self.metric.host_tile is None:
            return requested
        if isinstance(requested, str) and requested.startswith("cuda"):
            raise ValueError(f"This {self.name!r} metric comes from SciPy and runs only on device='cpu'.")
        return "cpu" if requested == "auto" else requested

    def learn(self, inputs: Sequence[Input]) -> Definition:
        """Add the parameters that SciPy would take from the data, since a single tile does not show all of it."""
        missing = {"seuclidean": "V", "mahalanobis": "VI"}.get(self.name) if isinstance(self.name, str) else None
        if missing is None or missing in self.params or any(sp.issparse(rows.matrix) for rows in inputs):
            return self
        values = np.vstack([to_numpy(rows.matrix) for rows in inputs], dtype=np.float64)
        if not np.isfinite(values).all():
            return self  # Placing the rows names the cell.
        return self._replace(params={**self.params, missing: (_variances if missing == "V" else _precision)(values)})

    def spaces(self, backend: Backend, inputs: Sequence[Input]) -> list[Space]:
        """Check some inputs, and prepare them on a device so that they can be compared with each other."""
        metric = self.metric
        if metric.is_stored:
            return [backend.space(check_distances(backend, rows), metric) for rows in inputs]
        dtype = np.result_type(*(rows.matrix.dtype for rows in inputs))
        placed = [rows.place(backend, dtype) for rows in inputs]
        check_resolution(max((each.extent for each in placed), key=lambda extent: extent.largest), inputs[0].name)
        matrices = [each.matrix for each in placed]
        if any(map(sp.issparse, matrices)):
            if metric.formula not in FORMULAS or self.name == "correlation":
                raise TypeError(f"The {self.name!r} metric needs dense rows. Sparse rows take {', '.join(FORMULAS)}.")
            matrices = [each if sp.issparse(each) else sp.csr_array(to_numpy(each)) for each in matrices]
        if metric.formula in SPHERES:
            for rows, matrix in zip(inputs, matrices, strict=True):
                check_coordinates(backend, matrix, rows.name, metric.formula)
        prepare: Callable[[Matrix], Matrix] = _centre_rows if self.name == "correlation" else lambda matrix: matrix
        return [backend.space(prepare(matrix), metric) for matrix in matrices]


def define_metric(metric: Any, params: Mapping[str, Any] | None) -> Definition:
    """Look up a metric, and check its parameters."""
    if not (params is None or isinstance(params, Mapping)):
        raise TypeError(f"metric_params must be a dict or None, got {params!r}.")
    names = (*FORMULAS, "correlation", *SPHERES, "precomputed", *ALIASES, *SCIPY_METRICS)
    if not (callable(metric) or (isinstance(metric, str) and metric in names)):
        raise ValueError(f"metric must be a function or one of {', '.join(names)}; got {metric!r}.")
    definition = Definition(metric if callable(metric) else ALIASES.get(metric, metric), dict(params or {}))
    if definition.name == "minkowski":
        check_real(definition.params.get("p", 2), "p", positive=True, finite=False)
    if definition.name == "mahalanobis" and "V" in definition.params:  # scikit-learn's trees take the covariance.
        definition.params.setdefault("VI", np.linalg.inv(definition.params.pop("V")))
    unknown = sorted(set(definition.params) - ({"p"} if definition.name == "minkowski" else set()))
    if unknown and (definition.metric.host_tile is None or definition.name in (*SPHERES, "precomputed")):
        raise TypeError(f"The {metric!r} metric has no parameter {unknown[0]!r}.")
    return definition


def _centre_rows(matrix: Matrix) -> Matrix:
    rows = matrix.astype(np.float64)
    rows -= rows[:, :1].copy()  # A constant row becomes exactly zero, which its rounded mean would not give.
    rows -= rows.mean(axis=1, keepdims=True)
    return rows


def _variances(values: np.ndarray) -> np.ndarray:
    variances = np.var(values, axis=0, ddof=1)
    if not (variances > 0).all():
        raise ValueError(f"'seuclidean' cannot scale column {np.argmin(variances > 0)}: it is constant.")
    return variances


def _precision(values: np.ndarray) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(values.T))
    if np.linalg.matrix_rank(covariance) < len(covariance):
        raise ValueError("'mahalanobis' needs linearly independent columns, or an explicit VI.")
    return np.linalg.inv(covariance)
