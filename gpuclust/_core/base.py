"""What every estimator shares."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust._core.checks import check_integer
from gpuclust._core.inputs import Input, gpu_of, read_rows, to_numpy
from gpuclust._core.progress import Progress, bar, silent


class Clusterer(ClusterMixin, BaseEstimator):
    """A scikit-learn clusterer that runs on a chosen device, and pickles with host arrays only."""

    device: str
    verbose: int
    _is_loaded = False

    @contextmanager
    def _fitting(self, X: Any, *, reset: bool = True) -> Iterator[Input]:
        """Read the training rows. If the block fails or is interrupted, the estimator stays as it was."""
        before = dict(vars(self))
        try:
            rows = read_rows(X)
            validate_data(self, X if rows.columns else rows.matrix, skip_check_array=True, reset=reset)
            yield rows
        except BaseException:
            self.__dict__ = before
            raise
        if reset:
            self.__dict__.pop("_is_loaded", None)

    def _read_new_rows(self, X: Any) -> Input:
        """Read rows that must have the columns seen in `fit`."""
        check_is_fitted(self)
        rows = read_rows(X)
        validate_data(self, X if rows.columns else rows.matrix, skip_check_array=True, reset=False)
        return rows

    def _progress(self) -> Progress:
        return bar if check_integer(self.verbose, "verbose", 0) else silent

    @property
    def _predict_device(self) -> str:
        """A loaded model may be on a machine that lacks the GPU it was fitted on."""
        return "auto" if self._is_loaded else self.device

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value if gpu_of(value) is None else to_numpy(value) for name, value in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "device_" in state:
            self._is_loaded = True
