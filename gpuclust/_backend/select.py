"""Which device runs a job."""

from __future__ import annotations

import functools
import os
import re
import threading

from gpuclust._backend.cpu.backend import CpuBackend
from gpuclust._backend.cuda.backend import CudaBackend, GpuUnavailableError
from gpuclust._backend.protocol import Backend
from gpuclust._backend.settings import check_device, settings

GPU_WORK = 2e9
"""The multiply-adds from which `"auto"` sends host data to a GPU."""

CPU = CpuBackend()
_opening = threading.Lock()


@functools.cache
def _try_gpu(index: int | None) -> CudaBackend | str:
    try:
        return CudaBackend(index)
    except GpuUnavailableError as error:
        return str(error)


def open_gpu(index: int | None) -> CudaBackend:
    """Return the backend of a GPU, by default CuPy's current one, or raise what is missing."""
    with _opening:
        gpu = _try_gpu(index)
    if isinstance(gpu, str):
        raise GpuUnavailableError(gpu)
    gpu.check_process()
    current = gpu.xp.cuda.runtime.getDevice() if index is None else gpu.index
    return gpu if current == gpu.index else open_gpu(current)


def select_backend(device: str, *, work: float, n_bytes: int, resident: int | None) -> Backend:
    """Choose the device for a job.

    `work` counts its multiply-adds, `n_bytes` is the memory it needs on a GPU, and `resident` is the GPU that
    holds its input, if any.
    """
    check_device(device, "device")
    if device == "auto":
        device = settings().device
    if device == "auto":
        device = check_device(os.environ.get("GPUCLUST_DEVICE") or "auto", "GPUCLUST_DEVICE")
    if device == "cpu":
        return CPU
    if device != "auto" or resident is not None:
        numbered = re.fullmatch(r"cuda:(\d+)", device)
        return open_gpu(int(numbered[1]) if numbered else resident)
    if work < GPU_WORK:
        return CPU
    try:
        gpu = open_gpu(None)
    except GpuUnavailableError:
        return CPU
    with gpu.activate():
        return gpu if gpu.has_room(n_bytes) else CPU
