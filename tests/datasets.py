"""Seeded rows: ordinary ones, and kinds on which fast arithmetic goes wrong."""

import numpy as np
import scipy.sparse as sp


def normal(n, d, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal((n, d)).astype(dtype)


def blobs(n, d, k, dtype=np.float64, spread=4.0, seed=0):
    """Return unit Gaussians around `k` random places, interleaved."""
    rng = np.random.default_rng(seed)
    return (spread * rng.standard_normal((k, d))[np.arange(n) % k] + rng.standard_normal((n, d))).astype(dtype)


def sparse(n, d, dtype=np.float64, density=0.2, seed=0):
    rng = np.random.default_rng(seed)
    return sp.csr_array((rng.standard_normal((n, d)) * (rng.random((n, d)) < density)).astype(dtype))


def graph(distances, is_stored):
    """Return the chosen distances as a sparse graph, zeros included."""
    return sp.csr_array((distances[is_stored], np.nonzero(is_stored)), shape=distances.shape)


def uneven_blobs(n, d, dtype=np.float64, seed=0):
    """Return five clusters of unequal spread, and a tenth of the rows as noise, shuffled."""
    rng = np.random.default_rng(seed)
    which = rng.integers(5, size=n)
    X = rng.uniform(-9, 9, (5, d))[which] + rng.uniform(0.2, 1, (5, 1))[which] * rng.standard_normal((n, d))
    return np.where(rng.random((n, 1)) < 0.1, rng.uniform(-12, 12, (n, d)), X).astype(dtype)


def _near_duplicates(rng, n, d, dtype):
    originals = rng.standard_normal((7, d))[rng.integers(7, size=n)]
    return originals * (1 + np.finfo(dtype).eps * rng.integers(-3, 4, (n, d)))


def _with_outliers(rng, n, d, size):
    X = rng.standard_normal((n, d)) + 5 * rng.integers(3, size=(n, 1))
    X[[1, n // 2, n - 1]] = size * rng.uniform(-1, 1, (3, d))
    return X


def _far_groups(rng, n, d, dtype):
    apart = 1e5 if dtype == np.float32 else 1e12
    return apart * rng.standard_normal((3, d))[rng.integers(3, size=n)] + rng.standard_normal((n, d))


def _scaled(narrow, wide):
    return lambda rng, n, d, dtype: np.ldexp(rng.uniform(-1, 1, (n, d)), narrow if dtype == np.float32 else wide)


_KINDS = {
    "normal": lambda rng, n, d, _: rng.standard_normal((n, d)),
    "offset": lambda rng, n, d, _: 1e6 + rng.standard_normal((n, d)),
    "near_duplicates": _near_duplicates,
    "duplicates": lambda rng, n, d, _: rng.standard_normal((11, d))[rng.integers(11, size=n)],
    "grid": lambda rng, n, d, _: rng.integers(-1, 3, (n, d)),
    "one_decimal": lambda rng, n, d, _: rng.integers(1, 7, (n, d)) / 10,
    "outliers_1e15": lambda rng, n, d, _: _with_outliers(rng, n, d, 1e15),
    "outliers_3e38": lambda rng, n, d, _: _with_outliers(rng, n, d, 3e38),
    "far_groups": _far_groups,
    "tiny": _scaled(-100, -430),
    "huge": _scaled(126, 450),
    "subnormal": _scaled(-140, -140),
    "uneven_columns": lambda rng, n, d, _: rng.standard_normal((n, d)) * np.logspace(6, -6, d),
    "uneven_rows": lambda rng, n, d, _: rng.standard_normal((n, d)) * 10 ** rng.uniform(-8, 8, (n, 1)),
    "mostly_zero_rows": lambda rng, n, d, _: rng.standard_normal((n, d)) * (np.arange(n) % 5 == 0)[:, None],
    "collinear": lambda rng, n, d, _: rng.integers(-40, 41, (n, 1)) * rng.standard_normal(d),
}
KINDS = tuple(_KINDS)


def awkward(kind, n, d, dtype=np.float32, seed=0):
    return _KINDS[kind](np.random.default_rng(seed), n, d, np.dtype(dtype)).astype(dtype)


def some_rows(X, k, seed=0):
    """Return `k` dense rows of `X`, its first two among them."""
    rest = 2 + np.random.default_rng(seed).permutation(X.shape[0] - 2) if k > 2 else []
    rows = X[np.array([0, 1, *rest[:k]][:k])]
    return rows.toarray() if sp.issparse(rows) else rows


def with_directions(centres):
    """Replace rows of length zero, which no centre has under the cosine metric, by ones."""
    return np.where(np.linalg.norm(centres.astype(np.float64), axis=1, keepdims=True) > 1e-145, centres, 1)
