"""Runs the project's CUDA code with no GPU.

`tests.emulator.cupy` stands in for CuPy and runs kernels on the host, checking every access;
`tests.emulator.nvrtc` compiles the same kernels for real architectures.
"""

from .errors import KernelError
from .state import counters, settings

__all__ = ["KernelError", "counters", "settings"]
