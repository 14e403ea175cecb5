"""A strict stand-in for CuPy, to be put in `sys.modules["cupy"]`.

It refuses host arrays in device operations, implicit conversion to NumPy, arrays of another device, and
any name or keyword that the real CuPy lacks. `settings` and `counters` are its only additions.
Reach submodules as attributes (`cupy.cuda.runtime`): `from cupy.cuda import ...` finds the real ones.
"""

from . import real_cupy as _real_cupy
from . import routines as _routines
from .array import ndarray
from .device import cuda
from .kernel import RawKernel, RawModule
from .memory import MemoryPool as _MemoryPool
from .state import counters, settings

__all__ = ["RawKernel", "RawModule", "counters", "cuda", "get_default_memory_pool", "ndarray", "settings"]
__version__ = _real_cupy.VERSION

_pool = _MemoryPool()


def get_default_memory_pool():
    return _pool


def __getattr__(name):
    globals()[name] = found = _routines.lookup(name)
    return found
