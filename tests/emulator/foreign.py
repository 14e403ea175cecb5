"""A GPU tensor of some other framework, which shares its memory only through DLPack.

The module doubles as the tensor's array-API namespace.
"""

import sys

import numpy as np

from . import creation
from .device import Device

float32, float64, int32, int64 = map(np.dtype, ("float32", "float64", "int32", "int64"))


class Tensor:
    """Wraps an array of the CuPy stand-in."""

    def __init__(self, array):
        self._array = array
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype
        self.device = f"cuda:{array.device.id}"

    def __array__(self, dtype=None, copy=None):
        raise TypeError("a tensor on a GPU cannot be converted to a NumPy array")

    def __array_namespace__(self, *, api_version=None):
        return sys.modules[__name__]

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def from_dlpack(x, /, *, device=None, copy=None):
    return asarray(Tensor(creation.from_dlpack(x)), device=device, copy=copy)


def asarray(obj, /, *, dtype=None, device=None, copy=None):
    if isinstance(obj, Tensor):
        obj, device = obj._array, device or obj.device
    with Device(None if device is None else int(device.removeprefix("cuda:"))):
        return Tensor(creation.asarray(obj, dtype, copy=copy))


def astype(x, dtype, /, *, copy=True):
    return asarray(x, dtype=dtype, copy=copy or None)
