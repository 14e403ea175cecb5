"""What the density estimators share: labelling new rows from the training rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._backend.protocol import Array, Backend
from gpuclust._core.checks import check_integer, check_option
from gpuclust._core.inputs import Input, import_array
from gpuclust._metrics.base import MetricClusterer


class DensityClusterer(MetricClusterer):
    """A clusterer with no model but its training rows."""

    def _check_hints(self, algorithm: str, leaf_size: int) -> None:
        check_option(algorithm, "algorithm", ("auto", "ball_tree", "kd_tree", "brute"))
        check_integer(leaf_size, "leaf_size")

    def _remember(self, rows: Input, backend: Backend, labels: Array, reaches: Array) -> None:
        """Keep the training rows, their labels, and how far from each its label extends."""
        self._rows = None if self._definition().metric.is_stored else rows.take(backend, np.arange(rows.shape[0]))
        self._row_labels = rows.deliver(backend, labels.astype(np.int32))
        self._reaches = rows.deliver(backend, reaches)

    def predict(self, X: Any) -> Any:
        """Give each row the label of its nearest training row, or -1 if it lies beyond that cluster's reach.

        With `metric="precomputed"`, `X` holds the distances from the new rows to the training rows.
        """
        return self._label_by_nearest(self._read_new_rows(X))

    def _label_by_nearest(self, rows: Input) -> Any:
        with self._beside(rows, self._rows) as (space, other):
            backend, xp = space.backend, space.backend.xp
            labels, reaches = (backend.to_device(import_array(kept)) for kept in (self._row_labels, self._reaches))
            distances, nearest = (found[:, 0] for found in space.nearest(other, 1))
            nearest = xp.minimum(nearest, len(labels) - 1)
            is_reached = (distances <= reaches[nearest]) & (distances < np.inf)
            return rows.deliver(backend, xp.where(is_reached, labels[nearest], np.int32(-1)).astype(np.int64))
