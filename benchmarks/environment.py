"""The environment that jobs run in: how it is set up, and what is recorded about it."""

import importlib
import importlib.metadata
import os
import platform
import re
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

CPU_TARGETS = ("native", "haswell", "generic")
ROOT = Path(__file__).resolve().parent.parent


def worker_variables(threads: int, cpu_target: str) -> dict[str, str]:
    """Give every library the same threads, and let OpenBLAS and numba choose their best kernels."""
    overrides = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")
    variables = {name: value for name, value in os.environ.items() if name not in overrides}
    variables |= {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "OPENBLAS", "MKL")}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    if cpu_target != "native":
        variables |= {"NUMBA_CPU_NAME": cpu_target, "NUMBA_CPU_FEATURES": ""}
    return variables


def _cpu_field(name: str) -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(rf"^{name}\s*: (.*)", info.read_text(), re.MULTILINE) if info.exists() else None
    return match[1] if match else ""


def _has_avx512() -> bool:
    return "avx512vl" in _cpu_field("flags")


def import_faiss() -> ModuleType:
    """Import faiss, whose old OpenBLAS takes a slow kernel on AVX-512 processors that it does not know."""
    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": "SkylakeX"} if _has_avx512() else {}):
        return importlib.import_module("faiss")


def version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "(version unknown)"


def describe(device: str, threads: int, distributions: list[str]) -> dict[str, Any]:
    """Name the hardware, the versions, and the kernel of each BLAS loaded so far."""
    from threadpoolctl import threadpool_info

    processor = _cpu_field("model name") or platform.processor() or platform.machine()
    hardware = f"{processor}{' (AVX-512)' if _has_avx512() else ''}, {threads} threads"
    software = [f"Python {platform.python_version()}"]
    software += [f"{name} {version(name)}" for name in ("numpy", "numba", *distributions)]
    if device == "cuda":
        import cupy

        hardware = f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}; host {hardware}"
        software.append(f"cupy {cupy.__version__}")
    blas = [
        f"{Path(pool['filepath']).parent.name.removesuffix('.libs')}: "
        f"{pool['internal_api']} {pool['version']} {pool.get('architecture', '')}".strip()
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    return {"hardware": hardware, "software": software, "blas": sorted(blas)}
