"""What an algorithm may ask of a device.

An algorithm is written once, against `Backend.xp` and the primitives here. Every decision that a primitive
makes is the *reference* one: sum the metric's terms over the columns in order, in float64 and unfused, finish
the sum, compare finished values, and let the lowest index win a tie.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from gpuclust._backend.frame import Frame, fit_frame, sample_rows
from gpuclust._backend.levels import Levels

Array: TypeAlias = Any
"""An array of the backend in use: NumPy's or CuPy's."""

Matrix: TypeAlias = Any
"""Rows of float32 or float64: a C-contiguous `Array`, or a canonical SciPy CSR array on the host."""

GAIN_TIE = 1e-11
"""Seeding gains within this share of the potential are equal, so rounding never picks between them."""


@dataclass(frozen=True)
class Metric:
    """A distance formula that the tile loops know by name, or one given as a host function of two blocks."""

    formula: str
    p: float = 2.0
    host_tile: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    @property
    def is_angular(self) -> bool:
        """Whether the metric sees rows as unit vectors."""
        return self.formula == "cosine"

    @property
    def is_euclidean(self) -> bool:
        """Whether the metric grows with the Euclidean distance between *points* (see `Space`)."""
        return self.formula in ("euclidean", "sqeuclidean", "cosine")


class Extent(NamedTuple):
    """The range of the magnitudes in an array."""

    smallest: float
    """The least that is not zero, or 0 if all are."""
    largest: float
    """NaN or infinity if any value is."""


class Step(NamedTuple):
    """The result of moving centres to their clusters' means."""

    centres: Array
    shift: float
    """The sum of the squared distances that the centres moved."""
    empty: np.ndarray
    """The clusters that hold no weight. Their centres stay where they were."""

    @classmethod
    def from_shifts(cls, centres: Array, shifts: np.ndarray) -> Step:
        """Read a kernel's squared shifts, in which -1 marks an empty cluster."""
        return cls(centres, float(np.maximum(shifts, 0).sum()), (shifts < 0).nonzero()[0])


class Assigner(ABC):
    """Finds every row's nearest centre, again and again as the centres move."""

    @abstractmethod
    def assign(self, centres: Array) -> Array:
        """Return int32 labels, in an array that the next call overwrites."""


class ClusterSums(ABC):
    """Each cluster's weighted sum of points, held exactly, so that no order of addition changes a bit."""

    @abstractmethod
    def update(self, labels: Array) -> None:
        """Move the rows whose label differs from the last call's."""

    @abstractmethod
    def means(self, centres: Array, *, unit: bool) -> Step:
        """Return the means in the dtype of `centres`, scaled to length 1 if `unit`."""


class Seeder(ABC):
    """The state of greedy k-means++: every row's squared distance to its nearest seed."""

    seeds: Array
    """The int64 row numbers chosen so far, then unset entries."""

    @abstractmethod
    def add_seed(self, step: int) -> None:
        """Set `seeds[step]`.

        Each of `fractions[step - 1]` draws a row, by inverting the cumulative weighted squared distances; the
        first of those rows to lower their total the most wins. A total of zero repeats the first seed.
        """


class Space(ABC):
    """Rows on a device, with the metric that compares them.

    A row's *point* is the row itself, or under an angular metric the row scaled to length 1 (a zero row stays
    zero). Centres and sums are about points.
    """

    def __init__(self, backend: Backend, matrix: Matrix, metric: Metric) -> None:
        self.backend = backend
        self.matrix = matrix
        self.metric = metric
        self.n: int = matrix.shape[0]
        self.d: int = matrix.shape[1]
        self.dtype: np.dtype = matrix.dtype
        self.is_sparse: bool = sp.issparse(matrix)

    def take(self, indices: Array) -> Array:
        """Return the given rows as a dense array."""
        if self.is_sparse:
            return self.backend.to_device(self.matrix[self.backend.to_host(indices)].toarray())
        return self.matrix[self.backend.to_device(indices)]

    def alike(self, matrix: Matrix) -> Space:
        """Return a space of other rows that can be compared with these."""
        if self.is_sparse and not sp.issparse(matrix):
            matrix = sp.csr_array(self.backend.to_host(matrix))
        return self.backend.space(matrix, self.metric)

    @cached_property
    def frame(self) -> Frame:
        """The coordinates in which screens round these points."""
        if self.is_sparse:
            return fit_frame(np.zeros((1, self.d)), self.metric.is_angular)
        return fit_frame(self.backend.to_host(self.matrix[sample_rows(self.n)]), self.metric.is_angular)

    @property
    @abstractmethod
    def sizes(self) -> Array:
        """What the metric needs of each row alone: its length (cosine) or count of non-zeros (jaccard)."""

    @abstractmethod
    def pairwise(self, other: Space, dtype: np.dtype) -> Array:
        """Return the distances from these rows to those of `other`."""

    @abstractmethod
    def nearest(self, other: Space, k: int, *, skip_self: bool = False) -> tuple[Array, Array]:
        """Return each row's `k` nearest in `other`, in order: float64 distances and int64 indices."""

    @abstractmethod
    def squared_distances(self, centres: Array, labels: Array) -> Array:
        """Return the float64 squared distance from each point to its own centre."""

    @abstractmethod
    def assigner(self, k: int) -> Assigner:
        """Start labelling rows by `k` dense centres. The metric is euclidean, or cosine with no zero centre."""

    @abstractmethod
    def cluster_sums(self, k: int, weights: Array | None, levels: Levels) -> ClusterSums:
        """Start `k` empty sums, split into the given levels."""

    @abstractmethod
    def seeder(self, first: int, weights: Array | None, fractions: np.ndarray) -> Seeder:
        """Start from row `first`; `fractions` holds a row of uniform draws for each further seed."""


class Backend(ABC):
    """One device."""

    name: str
    """`"cpu"` or `"cuda:N"`."""
    xp: ModuleType
    """The array namespace."""

    @abstractmethod
    def activate(self) -> AbstractContextManager[Any]:
        """Make this the current device. Every other method needs that."""

    @abstractmethod
    def to_device(self, array: Array) -> Array:
        """Return a C-contiguous array on this device, copying only if needed."""

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray:
        """Return a NumPy array, copying only if needed."""

    @abstractmethod
    def has_room(self, n_bytes: int) -> bool:
        """Whether that much memory is free."""

    @abstractmethod
    def extent(self, values: Array) -> Extent:
        """Return the range of the magnitudes of float32 or float64 values."""

    @abstractmethod
    def space(self, matrix: Matrix, metric: Metric) -> Space:
        """Prepare rows for the primitives."""
