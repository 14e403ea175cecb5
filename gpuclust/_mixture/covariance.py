"""The four shapes of a Gaussian mixture's covariances, in scikit-learn's layouts, on the host.

A *factor* is what scikit-learn calls the Cholesky factor of a precision: an upper triangle U with U U^T the
precision, or for the diagonal shapes the inverse of each standard deviation.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

SHAPES = ("full", "tied", "diag", "spherical")


@dataclass(frozen=True)
class Covariance:
    """One shape, for `k` components of `d` columns."""

    kind: str
    k: int
    d: int

    @property
    def is_matrix(self) -> bool:
        return self.kind in ("full", "tied")

    @property
    def shape(self) -> tuple[int, ...]:
        k, d = self.k, self.d
        return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[self.kind]

    @property
    def n_parameters(self) -> int:
        size = int(np.prod(self.shape))
        return size * (self.d + 1) // (2 * self.d) if self.is_matrix else size

    def each(self, values: np.ndarray) -> np.ndarray:
        """Repeat values of this shape for every component and column."""
        if self.is_matrix:
            return np.broadcast_to(values, (self.k, self.d, self.d))
        return np.broadcast_to(values.reshape(self.k, -1), (self.k, self.d))

    def pool(self, spreads: np.ndarray, weights: np.ndarray, regulariser: float) -> np.ndarray:
        """Reduce each component's own covariance matrix, or variances, to this shape."""
        if self.kind == "tied":
            spreads = np.einsum("k,kab->ab", weights / weights.sum(), spreads)
        if self.is_matrix:
            return spreads + regulariser * np.eye(self.d)
        return np.maximum(spreads.mean(axis=1) if self.kind == "spherical" else spreads, 0) + regulariser

    def factors(self, covariances: np.ndarray) -> np.ndarray:
        """Return the factors of the precisions, or say which component has none."""
        if not self.is_matrix:
            if not (covariances > 1e-300).all():
                raise _singular(int(np.argmin((self.each(covariances) > 1e-300).all(axis=1))))
            return 1 / np.sqrt(covariances)
        factors = np.empty((covariances.size // self.d**2, self.d, self.d))
        for component, matrix in enumerate(covariances.reshape(factors.shape)):
            lower, failed = dpotrf(matrix, lower=True)
            if failed or not np.isfinite(lower).all():
                raise _singular(component)
            factors[component] = dtrtri(lower, lower=True)[0].T
        return factors.reshape(self.shape)

    def factors_of_precisions(self, precisions: np.ndarray) -> np.ndarray:
        """Return the factors of precisions that a user gave."""
        if not self.is_matrix:
            if not (precisions > 0).all():
                raise ValueError(f"precisions_init: '{self.kind} precision' should be positive.")
            return np.sqrt(precisions)
        if not np.allclose(precisions, precisions.swapaxes(-1, -2)) or np.linalg.eigvalsh(precisions).min() <= 0:
            raise ValueError(f"precisions_init: '{self.kind} precision' should be symmetric, positive-definite.")
        # Reversing rows and columns turns the usual lower triangle into the upper one.
        return np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1].copy()

    def precisions(self, factors: np.ndarray) -> np.ndarray:
        return factors @ factors.swapaxes(-1, -2) if self.is_matrix else factors**2

    def invert(self, values: np.ndarray) -> np.ndarray:
        return np.linalg.inv(values) if self.is_matrix else 1 / values


def _singular(component: int) -> ValueError:
    return ValueError(
        f"Fitting the mixture model failed because some components have ill-defined empirical covariance: component "
        f"{component} is singular. Its rows are too few or identical, or lie in a plane (constant or collinear "
        "columns). Increase reg_covar, use fewer components, or scale the data."
    )
