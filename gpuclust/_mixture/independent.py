"""Mixtures in whose components the columns are independent: Gaussian or categorical, with missing cells left out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuclust._backend.metric import Metric
from gpuclust._backend.protocol import Array, Backend
from gpuclust._backend.soft import Components, Moments, SoftLabels
from gpuclust._backend.space import Space
from gpuclust._core.driver import Ending, converge
from gpuclust._core.progress import Progress
from gpuclust._mixture.em import LEAST_WEIGHT, LONG_STEP, sum_given_shares
from gpuclust._tables.encoder import TableEncoder


class Parameters(NamedTuple):
    """By component; `probabilities` has the levels of all categorical columns side by side."""

    weights: np.ndarray
    means: np.ndarray
    stds: np.ndarray
    probabilities: np.ndarray

    def components(self) -> Components:
        parts = self.stds**-2, 2 * np.log(self.stds) + math.log(2 * math.pi), -2 * np.log(self.probabilities)
        return Components(self.means, np.hstack(parts), np.log(self.weights), is_mixed=True)

    def share_out(self, backend: Backend, cells: np.ndarray, with_shares: bool = False) -> SoftLabels:
        """Label arranged host cells, which are overwritten.

        A column on which all components agree is scored apart. A constant one has so small a deviation that the term
        of any other value would round away those of all the other columns.
        """
        means, stds = self.means[0], self.stds[0]
        agreed = np.flatnonzero(((self.means == means) & (self.stds == stds)).all(axis=0))
        terms = ((cells[:, agreed] - means[agreed]) / stds[agreed]) ** 2 + np.log(2 * math.pi * stds[agreed] ** 2)
        cells[:, agreed] = np.nan
        space = backend.space(backend.to_device(cells), Metric("euclidean"))
        found = space.soft_labels(self.components(), with_shares=with_shares)
        return found._replace(scores=found.scores - backend.to_device(np.nansum(terms, axis=1) / 2))


@dataclass(frozen=True)
class Layout:
    """Where an encoder's columns lie for the soft step: the quantities first, then the levels."""

    encoder: TableEncoder

    @cached_property
    def numbers(self) -> list[int]:
        return [at for at, meaning in enumerate(self.encoder.meanings) if meaning.is_quantity]

    @cached_property
    def categories(self) -> dict[int, slice]:
        """Each categorical column's run of the probabilities."""
        runs, start = {}, 0
        for at, meaning in enumerate(self.encoder.meanings):
            if meaning.levels:
                runs[at], start = slice(start, start + len(meaning.levels)), start + len(meaning.levels)
        return runs

    @property
    def n_levels(self) -> int:
        return sum(run.stop - run.start for run in self.categories.values())

    def arrange(self, cells: np.ndarray) -> np.ndarray:
        """Order encoded cells for the soft step. A level that was never seen says nothing, like a missing cell."""
        columns = [cells[:, at] for at in self.numbers]
        columns += [
            np.where(cells[:, at] < run.stop - run.start, cells[:, at] + run.start, np.nan)
            for at, run in self.categories.items()
        ]
        if not columns:
            raise ValueError("Every cell of X is missing, so there is nothing to cluster by.")
        return np.stack(columns, axis=1)

    def n_parameters(self, k: int) -> int:
        return k * (1 + 2 * len(self.numbers) + self.n_levels - len(self.categories)) - 1


class Run(NamedTuple):
    parameters: Parameters
    log_likelihood: float
    """The mean, before the last step."""
    ending: Ending


class IndependentColumns:
    """Fits such mixtures to arranged cells on a device, by Weka's rules."""

    def __init__(self, backend: Backend, layout: Layout, cells: Array, weights: Array | None, min_std: float) -> None:
        self._space: Space = backend.space(cells, Metric("euclidean"))
        self._layout, self._weights, self._min_std = layout, weights, min_std
        numbers = cells[:, : len(layout.numbers)]
        origin = backend.to_host(backend.xp.where(backend.xp.isnan(numbers), -np.inf, numbers).max(axis=0))
        whole = self._sum_labels(backend.xp.zeros(len(cells), dtype=np.int32), np.nan_to_num(origin, neginf=0)[None])
        present, self._means, variances = self._spread(*whole)
        self._column_stds = np.maximum(np.sqrt(variances * present / np.maximum(present - 1, LEAST_WEIGHT)), min_std)
        self._total = float(whole[0].weights[0])

    def from_labels(self, labels: Array, k: int, prior: float = 0.0) -> Parameters:
        """One M-step on hard labels. A row labelled -1 is left out, and each component's weight starts at `prior`."""
        return self._maximise(*self._sum_labels(labels, np.repeat(self._means, k, axis=0)), prior)

    def expectation_maximisation(self, parameters: Parameters, max_iter: int, tol: float, progress: Progress) -> Run:
        """Iterate until the mean log-likelihood changes by less than `tol`.

        A deviation that has collapsed twice stays the whole column's, or it would shrink and be replaced without end.
        """
        last, collapses = -math.inf, np.zeros(parameters.stds.shape, np.int64)

        def iterate() -> bool:
            nonlocal parameters, last
            moments = self._space.soft_step(parameters.components(), self._weights)
            moved, before, last = self._maximise(moments, parameters.means), last, moments.score / self._total
            collapses[(moved.stds == self._column_stds) & (parameters.stds != self._column_stds)] += 1
            parameters = moved._replace(stds=np.where(collapses >= 2, self._column_stds, moved.stds))
            return abs(last - before) < tol

        ending = converge(iterate, max_iter, progress, "EM")
        return Run(parameters, last, ending)

    def _sum_labels(self, labels: Array, centres: np.ndarray) -> tuple[Moments, np.ndarray]:
        """Sum about `centres`, and again about the means if those lie so far off that the variances lost their bits."""
        xp, (k, numbers) = self._space.backend.xp, centres.shape

        def shares(start: int, stop: int) -> Array:
            return (labels[start:stop, None] == xp.arange(k, dtype=np.int32)).astype(np.float64)

        for _ in range(3):
            about = Components(centres, np.zeros((k, 2 * numbers + self._layout.n_levels)), np.zeros(k), is_mixed=True)
            moments = sum_given_shares(self._space, self._weights, about, shares)
            _, means, variances = self._spread(moments, centres)
            summed_about, centres = centres, means
            if ((means - summed_about) ** 2 <= LONG_STEP * variances).all():
                break
        return moments, summed_about

    def _spread(self, moments: Moments, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weight of the cells that are present, their means, and their variances."""
        numbers = centres.shape[1]
        present = moments.seconds[:, numbers : 2 * numbers]
        steps, squares = (sums / np.maximum(present, 1e-300) for sums in (moments.firsts, moments.seconds[:, :numbers]))
        return present, centres + steps, np.maximum(squares - steps**2, 0)

    def _maximise(self, moments: Moments, centres: np.ndarray, prior: float = 0.0) -> Parameters:
        """A deviation of `min_std` or less would make a spike, so the whole column's stands in for it."""
        _, means, variances = self._spread(moments, centres)
        # Rounding leaves identical values a spread of their own, which may well exceed `min_std`.
        is_flat = variances <= np.maximum(self._min_std**2, 1e-14 * (means - centres) ** 2)
        counts = moments.seconds[:, 2 * centres.shape[1] :] + 1
        for run in self._layout.categories.values():
            counts[:, run] /= counts[:, run].sum(axis=1, keepdims=True)
        weights = moments.weights + prior + LEAST_WEIGHT
        return Parameters(
            weights / weights.sum(), means, np.where(is_flat, self._column_stds, np.sqrt(variances)), counts
        )
