"""Distance matrices and nearest neighbours."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp

from gpuclust._backend.protocol import Backend, Space
from gpuclust._core.checks import check_integer, check_resolution
from gpuclust._core.inputs import Input, read_rows, to_numpy
from gpuclust._core.job import Cost, run_job
from gpuclust._metrics.definitions import define_metric, learn_parameters


def pairwise_distances(X: Any, Y: Any = None, metric: str = "euclidean", *, device: str = "auto", **params: Any) -> Any:
    """Compute the distance from every row of `X` to every row of `Y`.

    Distances come from direct differences, so they keep their accuracy at a large offset and between
    near-duplicate rows.

    Parameters
    ----------
    X : {array-like, table, sparse matrix} of shape (n, d)
    Y : {array-like, table, sparse matrix} of shape (m, d), optional
        Defaults to `X`.
    metric : str, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "correlation", "hamming"
        or "jaccard" on either device; another of SciPy's metrics on the CPU.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    **params
        The metric's parameters, such as `p` for "minkowski".

    Returns
    -------
    distances : array of shape (n, m)
        float32 if both inputs are, and otherwise float64. It is on the GPU, as the same kind of array, if `X` is.

    Examples
    --------
    >>> from gpuclust import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]], metric="manhattan")
    array([[0., 7.],
           [7., 0.]])
    """
    rows = read_rows(X)
    others = rows if Y is None else read_rows(Y, "Y")
    dtype = _shared_dtype(rows, others)
    cost = Cost(
        work=rows.stored * others.shape[0],
        n_bytes=rows.shape[0] * others.shape[0] * dtype.itemsize,
        advice="Pass fewer rows at a time, or use nearest_neighbors, which stores no matrix.",
    )
    with _compare(rows, others, metric, params, device, cost) as (space, other):
        if space.metric.formula == "precomputed":
            return rows.deliver(space.backend, space.matrix.copy())
        distances = space.pairwise(other, dtype)
        if others is rows and space.metric.is_angular:
            distances.reshape(-1)[:: space.n + 1] = 0
        return rows.deliver(space.backend, distances)


def nearest_neighbors(
    X: Any,
    n_neighbors: int,
    *,
    queries: Any = None,
    metric: str = "euclidean",
    device: str = "auto",
    **params: Any,
) -> tuple[Any, Any]:
    """Find the exact nearest rows of `X`.

    Neighbours are ordered by their float64 distance, and equal distances by row number.

    Parameters
    ----------
    X : {array-like, table, sparse matrix} of shape (n, d)
        The rows to search; with `metric="precomputed"`, their square matrix of distances.
    n_neighbors : int
    queries : {array-like, table, sparse matrix} of shape (m, d), optional
        The rows to search for; with `metric="precomputed"`, their distances to the rows of `X`. By default,
        each row of `X` is given its nearest other rows.
    metric : str, default="euclidean"
        As in `pairwise_distances`, or "precomputed".
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    **params
        The metric's parameters.

    Returns
    -------
    distances : array of shape (m, n_neighbors)
    indices : int64 array of shape (m, n_neighbors)

    Examples
    --------
    >>> from gpuclust import nearest_neighbors
    >>> distances, indices = nearest_neighbors([[0], [1], [5]], 1)
    >>> indices.ravel()
    array([1, 0, 1])
    """
    k = check_integer(n_neighbors, "n_neighbors")
    others = read_rows(X)
    rows = others if queries is None else read_rows(queries, "queries")
    available = others.shape[0] - (queries is None)
    if k > available:
        raise ValueError(
            f"n_neighbors={k} is more than the {available} {'other ' if queries is None else ''}rows of X."
        )
    cost = Cost(
        work=rows.stored * others.shape[0],
        n_bytes=20 * rows.shape[0] * k + 2 * (rows.stored + others.stored),
        advice="Pass fewer queries at a time.",
    )
    with _compare(rows, others, metric, params, device, cost) as (space, other):
        distances, indices = space.nearest(other, k, skip_self=queries is None)
        distances = distances.astype(_shared_dtype(rows, others), copy=False)
        return rows.deliver(space.backend, distances), rows.deliver(space.backend, indices)


def _shared_dtype(rows: Input, others: Input) -> np.dtype:
    return np.promote_types(rows.matrix.dtype, others.matrix.dtype)


@contextmanager
def _compare(
    rows: Input, others: Input, metric: str, params: Mapping[str, Any], device: str, cost: Cost
) -> Iterator[tuple[Space, Space]]:
    """Yield two inputs as comparable spaces on the active device."""
    inputs = [rows] if others is rows else [rows, others]
    definition = define_metric(metric, params)
    _check_shapes(rows, others, definition.name == "precomputed")
    with run_job(definition.device(device), inputs, cost) as backend:
        placed = [each.place(backend, _shared_dtype(rows, others)) for each in inputs]
        check_resolution(max((each.extent for each in placed), key=lambda extent: extent.largest), rows.name)
        matrices = [each.matrix for each in placed]
        if any(map(sp.issparse, matrices)):
            matrices = [each if sp.issparse(each) else sp.csr_array(to_numpy(each)) for each in matrices]
        else:
            definition = define_metric(metric, learn_parameters(metric, params, lambda: np.vstack(matrices)))
        spaces = [definition.space(backend, matrix) for matrix in matrices]
        if definition.name == "precomputed":
            _check_distances(backend, spaces[0], rows.name)
        yield spaces[0], spaces[-1]


def _check_shapes(rows: Input, others: Input, precomputed: bool) -> None:
    if precomputed and rows.shape[1] != others.shape[0]:
        raise ValueError(
            f"With metric='precomputed', {rows.name} needs one column for each of the {others.shape[0]} rows of "
            f"{others.name}{', so it must be square' if others is rows else ''}; its shape is {rows.shape}."
        )
    if precomputed:
        return
    if rows.shape[1] != others.shape[1]:
        raise ValueError(f"{rows.name} has {rows.shape[1]} columns, but {others.name} has {others.shape[1]}.")
    if rows.columns and others.columns and rows.columns != others.columns:
        raise ValueError(
            f"{rows.name} and {others.name} must have the same columns in the same order, got "
            f"{rows.columns} and {others.columns}."
        )


def _check_distances(backend: Backend, space: Space, name: str) -> None:
    if float(space.matrix.min()) < 0:
        row = int(backend.xp.argmax(space.matrix.min(axis=1) < 0))
        raise ValueError(f"{name} holds a negative distance, first at row {row}.")
