"""Scaling by the mean absolute deviation."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from gpuclust._backend.protocol import Array, Backend
from gpuclust._core.base import Estimator
from gpuclust._core.inputs import Input, import_array
from gpuclust._core.job import Cost, run_job


class MeanAbsoluteDeviationScaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Scales each column to (x - mean) / mean |x - mean|, as R's `daisy(stand = TRUE)` does.

    An outlier inflates this less than it does a standard deviation, and so stays visible. NaN is ignored and kept.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Attributes
    ----------
    mean_, scale_ : float64 array of shape (n_features,)
        The scale of a constant or empty column is 1.
    n_features_in_ : int
    feature_names_in_ : array of str
    device_ : str

    Examples
    --------
    >>> from gpuclust import MeanAbsoluteDeviationScaler
    >>> MeanAbsoluteDeviationScaler().fit_transform([[0], [4], [float("nan")]]).ravel()
    array([-1.,  1., nan])
    """

    def __init__(self, *, device: str = "auto") -> None:
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's mean and mean absolute deviation."""
        with self._fitting(X) as rows, _placed(rows, self.device) as (backend, values):
            xp, is_missing = backend.xp, backend.xp.isnan(values)
            counts = xp.maximum((~is_missing).sum(axis=0), 1)

            def mean(terms: Array) -> Array:
                return xp.where(is_missing, 0.0, terms).sum(axis=0) / counts

            # Offsets from one of a column's own values are exact zeros if it is constant.
            origin = xp.where(is_missing, -np.inf, values).max(axis=0)
            origin = xp.where(xp.isinf(origin), 0.0, origin)
            shift = mean(values - origin)
            scale = mean(abs(values - origin - shift))
            self.mean_, self.scale_ = (rows.deliver(backend, each) for each in (origin + shift, scale + (scale == 0)))
            self.device_ = backend.name
        return self

    def transform(self, X: Any) -> Any:
        """Centre and scale the columns."""
        return self._apply(X, inverse=False)

    def inverse_transform(self, X: Any) -> Any:
        """Undo `transform`."""
        return self._apply(X, inverse=True)

    def _apply(self, X: Any, inverse: bool) -> Any:
        rows = self._read_new_rows(X, check_names=not inverse)
        with _placed(rows, self._predict_device) as (backend, values):
            mean, scale = (backend.to_device(import_array(each)) for each in (self.mean_, self.scale_))
            result = values * scale + mean if inverse else (values - mean) / scale
            return rows.deliver(backend, result.astype(rows.matrix.dtype, copy=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@contextmanager
def _placed(rows: Input, device: str) -> Iterator[tuple[Backend, Array]]:
    rows.require_dense("MeanAbsoluteDeviationScaler")
    with run_job(device, [rows], Cost(0, 32 * rows.stored, "Pass fewer rows at a time.")) as backend:
        yield backend, rows.place(backend, np.dtype(np.float64), allow_missing=True).matrix
