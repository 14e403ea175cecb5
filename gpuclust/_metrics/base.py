"""What the estimators that take any metric share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import joblib
from sklearn.utils import Tags

from gpuclust._backend.protocol import Backend
from gpuclust._backend.settings import config, settings
from gpuclust._backend.space import Space
from gpuclust._core.base import Clusterer
from gpuclust._core.inputs import Input, read_rows
from gpuclust._core.job import Cost, run_job
from gpuclust._metrics.definitions import Definition, define_metric
from gpuclust._metrics.distances import search_cost
from gpuclust._metrics.domains import check_square


class MetricClusterer(Clusterer):
    """A clusterer with a metric, and a cap on threads."""

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    def _definition(self) -> Definition:
        """Return the metric. scikit-learn's separate `p` belongs to Minkowski's alone."""
        definition, p = define_metric(self.metric, self.metric_params), getattr(self, "p", None)
        if definition.name == "minkowski" and p is not None:
            return define_metric(self.metric, {"p": p, **definition.params})
        return definition

    @contextmanager
    def _job(self, device: str, inputs: list[Input], cost: Cost) -> Iterator[Backend]:
        if not (self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs != 0)):
            raise ValueError(f"n_jobs must be None or an integer other than 0, got {self.n_jobs!r}.")
        threads = self.n_jobs and joblib.effective_n_jobs(self.n_jobs)
        threads = threads and min(threads, settings().n_threads or threads)
        with config(n_threads=threads), run_job(device, inputs, cost) as backend:
            yield backend

    @contextmanager
    def _training_space(self, rows: Input, cost: Cost) -> Iterator[Space]:
        """Yield the training rows on the chosen device."""
        definition = self._definition()
        if definition.metric.is_stored:
            check_square(rows)
        definition = definition.learn([rows])
        with self._job(definition.device(self.device), [rows], cost) as backend:
            yield definition.spaces(backend, [rows])[0]
        self._fitted_metric, self.device_ = tuple(definition), backend.name

    @contextmanager
    def _beside(self, rows: Input, training_rows: Any) -> Iterator[tuple[Space, Space]]:
        """Yield new rows and training rows on one device. Precomputed rows are their own."""
        definition = Definition(*self._fitted_metric)
        inputs = [rows] if definition.metric.is_stored else [rows, read_rows(training_rows, "the training rows")]
        with self._job(definition.device(self._predict_device), inputs, search_cost(rows, inputs[-1], 1)) as backend:
            spaces = definition.spaces(backend, inputs)
            yield spaces[0], spaces[-1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
