"""What the soft step takes and gives.

Each row is shared out among k components, and the shares weigh its offsets from their centres. Sums of offsets lose
nothing to cancellation, however far the data lies from the origin.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._backend.visits import Array


class Components(NamedTuple):
    """Float64 host arrays. A row's *energy* in a component is the squared length of its scaled offset.

    With `factors`, shares are responsibilities: in proportion to exp(log_weights - energy / 2), and a row's score is
    the logarithm of their sum. Without, they are fuzzy memberships, which weigh the sums as their m-th powers, and a
    row's score is its part of the objective.
    """

    centres: np.ndarray
    factors: np.ndarray | None = None
    """As (k, d), what multiplies each squared offset. As (k, d, d), upper triangles that multiply the offsets."""
    log_weights: np.ndarray | None = None
    m: float = 0.0
    is_mixed: bool = False
    """If so, the centres cover only the first columns, and the other cells are places in a table of energies. A
    component's factors are its precisions, a constant for each of those columns, and that table; its second moments
    are likewise sums of squares, the weight of each column's cells, and of each place. NaN cells are left out."""

    @property
    def kind(self) -> str:
        if self.factors is None:
            return "fuzzy"
        return "mixed" if self.is_mixed else "diagonal" if self.factors.ndim == 2 else "full"

    @property
    def width(self) -> int:
        """How many sums a component has."""
        return 1 + self.centres.shape[1] + (0 if self.factors is None else self.factors[0].size)


class Moments(NamedTuple):
    """Weighted sums over the rows, on the host. They add across chunks of rows."""

    score: float
    weights: np.ndarray
    firsts: np.ndarray
    seconds: np.ndarray
    """In the shape of the components' factors; empty without any."""

    @classmethod
    def unpack(cls, components: Components, score: float, sums: np.ndarray) -> Moments:
        """Read the (k, width) sums of a kernel, which need fill only the lower triangles."""
        k, d = components.centres.shape
        seconds = sums[:, 1 + d :]
        if components.kind == "full":
            lower = np.tril(seconds.reshape(k, d, d))
            seconds = lower + np.tril(lower, -1).transpose(0, 2, 1)
        return cls(score, sums[:, 0], sums[:, 1 : 1 + d], seconds)

    def plus(self, other: Moments) -> Moments:
        return Moments(self.score + other.score, *(a + b for a, b in zip(self[1:], other[1:], strict=True)))


class SoftLabels(NamedTuple):
    """What the soft step knows of each row, on the device."""

    scores: Array
    labels: Array
    """The first component of greatest share, as int32."""
    shares: Array
    """As (n, k), in the rows' type; None unless asked for."""
