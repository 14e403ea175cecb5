"""The shape of the vector registers that numba compiles for. It affects speed and nothing else."""

import platform

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba import config

_NAME = config.CPU_NAME or get_host_cpu_name()
_FEATURES = get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")

CPU_IDENTITY = f"{_NAME} {_FEATURES}"

if "+avx512bw" in _FEATURES:
    REGISTER_BYTES = 64
elif "+avx2" in _FEATURES or (_IS_X86 and not _FEATURES and _NAME != "generic"):
    REGISTER_BYTES = 32
else:
    REGISTER_BYTES = 16

PANEL_BYTES = REGISTER_BYTES * (2 if _IS_X86 and REGISTER_BYTES < 64 else 4)
"""Tile loops keep four accumulators of this size, which is half of the registers."""
