"""What the estimators with a mixture of independent columns share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils import Tags

from gpuclust._backend.protocol import Backend
from gpuclust._backend.soft import SoftLabels
from gpuclust._core.base import Clusterer
from gpuclust._core.checks import LARGEST, check_real
from gpuclust._core.inputs import Input, to_numpy
from gpuclust._core.job import Cost, run_job
from gpuclust._mixture.independent import Layout, Parameters
from gpuclust._tables.columns import read_table
from gpuclust._tables.encoder import TableEncoder
from gpuclust._tables.scaling import as_rows


def table_cost(rows: Input, k: int, passes: int) -> Cost:
    """Estimate the cost of sharing the rows among `k` components, `passes` times."""
    return Cost(32.0 * rows.stored * k * passes, 24 * rows.stored + 64 * rows.shape[0], "Use fewer rows or columns.")


def check_min_std(value: Any) -> float:
    """Return a least deviation whose square and its inverse are both finite."""
    min_std = check_real(value, "min_std", positive=True)
    if not 1 / LARGEST <= min_std <= LARGEST:
        raise ValueError(f"min_std must lie between {1 / LARGEST:g} and {LARGEST:g}, got {value}.")
    return min_std


class TableMixture(Clusterer):
    """A clusterer that labels each row by its most probable component."""

    _score_metric = "gower"

    def predict(self, X: Any) -> Any:
        """Return each row's most probable component. A level that `fit` did not see counts as missing."""
        with self._shared_out(X) as (rows, backend, found):
            return rows.deliver(backend, found.labels.astype(np.int64))

    def predict_proba(self, X: Any) -> Any:
        """Return the probability of each component, for each row."""
        with self._shared_out(X, with_shares=True) as (rows, backend, found):
            return rows.deliver(backend, found.shares)

    def score_samples(self, X: Any) -> Any:
        """Return the log-density at each row, over the cells that it has."""
        with self._shared_out(X) as (rows, backend, found):
            return rows.deliver(backend, found.scores)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-density of the rows."""
        return float(to_numpy(self.score_samples(X)).mean())

    def bic(self, X: Any) -> float:
        """Return the Bayesian information criterion on `X`. Lower is better."""
        scores = to_numpy(self.score_samples(X))
        return float(-2 * scores.sum() + self._layout.n_parameters(self.n_components_) * math.log(len(scores)))

    def aic(self, X: Any) -> float:
        """Return Akaike's information criterion on `X`. Lower is better."""
        return float(-2 * to_numpy(self.score_samples(X)).sum() + 2 * self._layout.n_parameters(self.n_components_))

    def _read_training_rows(self, X: Any) -> Input:
        table = read_table(X, "X")
        self._layout = Layout(TableEncoder.learn(table, "X"))
        return as_rows(X, table, self._layout.encoder.encode(table, "X"), "X", None)

    def _read_like_training_rows(self, X: Any) -> Input:
        table = read_table(X, "X")
        return as_rows(X, table, self._layout.encoder.encode(table, "X"), "X", None)

    def _arranged(self, rows: Input) -> np.ndarray:
        return self._layout.arrange(to_numpy(rows.matrix))

    def _publish(self, rows: Input, backend: Backend, parameters: Parameters) -> None:
        layout, k = self._layout, len(parameters.weights)
        self._parameters, self.n_components_, self.device_ = parameters, k, backend.name
        self.weights_, self.means_, self.stds_ = (rows.deliver(backend, part.copy()) for part in parameters[:3])
        names = [meaning.name for meaning in layout.encoder.meanings]
        self.numeric_columns_ = [names[at] for at in layout.numbers]
        self.categories_ = {names[at]: list(layout.encoder.meanings[at].levels) for at in layout.categories}
        self.category_probabilities_ = {
            names[at]: parameters.probabilities[:, run].copy() for at, run in layout.categories.items()
        }
        centres = np.full((k, len(names)), np.nan)
        centres[:, layout.numbers] = parameters.means
        for at, run in layout.categories.items():
            centres[:, at] = parameters.probabilities[:, run].argmax(axis=1)
        self.cluster_centers_ = layout.encoder.decode(centres) if rows.gpu is None else rows.deliver(backend, centres)
        labels = parameters.share_out(backend, self._arranged(rows)).labels
        self.labels_ = rows.deliver(backend, labels.astype(np.int64))

    @contextmanager
    def _shared_out(self, X: Any, with_shares: bool = False) -> Iterator[tuple[Input, Backend, SoftLabels]]:
        rows = self._read_new_rows(X)
        cost = table_cost(rows, self.n_components_, 1)
        cost = cost._replace(n_bytes=cost.n_bytes + 8 * rows.shape[0] * self.n_components_ * with_shares)
        with run_job(self._predict_device, [rows], cost) as backend:
            yield rows, backend, self._parameters.share_out(backend, self._arranged(rows), with_shares)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
