"""The CuPy functions that make an array or move one between host and device."""

import numpy as np

from .array import DLPACK_CUDA, Capsule, ndarray, place, upload
from .state import current


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


def full(shape, fill_value, dtype=None, order="C"):
    if dtype is None:
        dtype = fill_value.dtype if isinstance(fill_value, ndarray) else np.asarray(fill_value).dtype
    result = empty(shape, dtype, order)
    result[...] = fill_value
    return result


def zeros(shape, dtype=float, order="C"):
    return full(shape, 0, np.dtype(dtype), order)


def ones(shape, dtype=float, order="C"):
    return full(shape, 1, np.dtype(dtype), order)


def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    if not isinstance(prototype, ndarray):
        raise TypeError(f"expected a device array, not {type(prototype).__name__}")
    if order in "KA":
        order = "F" if prototype.flags.f_contiguous and not prototype.flags.c_contiguous else "C"
    return empty(prototype.shape if shape is None else shape, prototype.dtype if dtype is None else dtype, order)


def full_like(a, fill_value, *args, **kwargs):
    result = empty_like(a, *args, **kwargs)
    result[...] = fill_value
    return result


def zeros_like(a, *args, **kwargs):
    return full_like(a, 0, *args, **kwargs)


def ones_like(a, *args, **kwargs):
    return full_like(a, 1, *args, **kwargs)


def arange(start, stop=None, step=1, dtype=None):
    return place(np.arange(*((0, start) if stop is None else (start, stop)), step, dtype=dtype))


def eye(*args, **kwargs):
    return place(np.eye(*args, **kwargs))


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    """Also copies from another device, as CuPy does."""
    if isinstance(a, ndarray) and a.device.id == current.device:
        result = a.astype(a.dtype if dtype is None else dtype, order or "K", copy=bool(copy))
    elif isinstance(a, ndarray):
        result = place(np.asarray(a._host, dtype, order))
    else:
        result = upload(np.asarray(a, dtype, order))
    if copy is False and result is not a:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return result


def array(obj, dtype=None, *, copy=True, order="K"):
    return asarray(obj, dtype, order, copy=copy)


def astype(x, dtype, /, *, copy=True):
    if not isinstance(x, ndarray):
        raise TypeError(f"expected a device array, not {type(x).__name__}")
    return x.astype(dtype, copy=copy)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(order=order, out=out) if isinstance(a, ndarray) else np.asarray(a, order=order)


def from_dlpack(x, /, *, device=None, copy=None):
    """Share the memory of an emulated array, or of any object that exports one. It stays on its device."""
    if device is not None:
        raise NotImplementedError("from_dlpack() does not support the device argument")
    if x.__dlpack_device__()[0] != DLPACK_CUDA:
        raise TypeError("CPU arrays cannot be directly imported to CuPy. Use `cupy.array` instead.")
    capsule = x.__dlpack__(stream=1)
    if not isinstance(capsule, Capsule):
        raise TypeError("the emulator can only import memory that it allocated")
    shared = capsule.array[...]
    return shared.copy() if copy else shared
