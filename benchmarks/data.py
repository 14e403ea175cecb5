"""Seeded data sets, made on the device that uses them. Neighbouring jobs share them through a cache."""

import importlib
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.preprocessing import normalize

Array = Any  # NumPy, CuPy, PyTorch or SciPy sparse.

MIN_ROWS = 400  # Keeps a scaled-down job meaningful.


def scaled(n_rows: int, scale: float) -> int:
    return max(round(n_rows * scale), MIN_ROWS)


def shape_name(n_rows: int, n_features: int) -> str:
    rows = f"{n_rows // 10**6}M" if n_rows % 10**6 == 0 else f"{n_rows // 1000}k"
    return f"{rows}x{n_features}"


def namespace(device: str) -> ModuleType:
    return importlib.import_module("cupy" if device == "cuda" else "numpy")


def to_host(array: Array) -> Array:
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "__cuda_array_interface__") else array


def sample_rows(n_rows: int, size: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).choice(n_rows, min(size, n_rows), replace=False)


@lru_cache(maxsize=2)
def blobs(device: str, n: int, d: int, k: int, dtype: str, sep: float = 4.0) -> Array:
    """Draw from k unit Gaussians whose centres are `sep` apart (root mean square)."""
    xp, rng = namespace(device), np.random.default_rng(1)
    centres = xp.asarray(rng.normal(0, sep / np.sqrt(2 * d), (k, d)), dtype=dtype)
    X = xp.random.default_rng(2).standard_normal((n, d), dtype=np.dtype(dtype).type)
    X += centres[xp.asarray(rng.integers(k, size=n))]
    return X


def structureless(device: str, n: int, d: int, k: int, dtype: str) -> Array:
    """Draw from one Gaussian, where bounds prune the least."""
    return blobs(device, n, d, 1, dtype, sep=0.0)


def embeddings(device: str, n: int, d: int, k: int, dtype: str) -> Array:
    """Draw unit vectors around k topics, with variances that fall as 1 / rank along rotated axes."""
    xp = namespace(device)
    rotation = np.linalg.qr(np.random.default_rng(3).normal(size=(d, d)))[0]
    mixing = xp.asarray(rotation / np.sqrt(np.arange(1, d + 1))[:, None], dtype=dtype)
    X = blobs(device, n, d, k, dtype, sep=np.sqrt(d)) @ mixing
    return X / xp.linalg.norm(X, axis=1, keepdims=True)


def text(device: str, n: int, d: int, k: int, dtype: str) -> Array:
    """Draw sparse unit rows of 100 Zipf-distributed words, half of them from one of k topics."""
    rng, length = np.random.default_rng(4), 100
    frequency = 1 / np.arange(1, d + 1)
    words = rng.choice(d, (n, length), p=frequency / frequency.sum())
    words[:, ::2] += rng.integers(d, size=k)[rng.integers(k, size=n), None]
    cells = np.repeat(np.arange(n), length), words.ravel() % d
    counts = scipy.sparse.csr_matrix((np.ones(n * length, dtype), cells), shape=(n, d))
    return normalize(counts.log1p())
