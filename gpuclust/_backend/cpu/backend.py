"""The CPU as a device."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import psutil

from gpuclust._backend.cpu import rows
from gpuclust._backend.cpu.space import CpuSpace
from gpuclust._backend.protocol import Array, Backend, Extent, Matrix, Metric, Space


class CpuBackend(Backend):
    """NumPy arrays and numba kernels."""

    name = "cpu"
    xp = np

    def activate(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def to_device(self, array: Array) -> np.ndarray:
        return np.ascontiguousarray(self.to_host(array))

    def to_host(self, array: Array) -> np.ndarray:
        return array if isinstance(array, np.ndarray) else array.get()

    def has_room(self, n_bytes: int) -> bool:
        return n_bytes <= psutil.virtual_memory().available

    def extent(self, values: np.ndarray) -> Extent:
        return rows.extent(values)

    def space(self, matrix: Matrix, metric: Metric) -> Space:
        return CpuSpace(self, matrix, metric)
