"""Builds the stand-in's functions from NumPy's, behind CuPy's signatures. To offer another, add its name."""

import numpy as np

from . import creation, real_cupy
from .array import apply, ndarray
from .state import counters

# These pass through: they are NumPy's own objects in CuPy too, or never touch the elements.
_CONSTANTS = """bool bool_ dtype e finfo float16 float32 float64 iinfo inf int8 int16 int32 int64 intp
    issubdtype nan newaxis pi uint8 uint16 uint32 uint64"""
_CREATORS = """arange array asarray asnumpy astype empty empty_like eye from_dlpack full full_like ones
    ones_like zeros zeros_like"""
_ELEMENTWISE = """abs absolute add arccos arcsin asin bitwise_and bitwise_or bitwise_xor ceil cos deg2rad
    divide equal exp floor floor_divide fmax fmin frexp greater isfinite isinf isnan ldexp left_shift less log
    log1p log2 logical_and logical_not logical_or maximum minimum multiply negative nextafter not_equal pow
    power radians right_shift rint sign sin sqrt square subtract"""
_OTHERS = """all allclose amax amin any argmax argmin argpartition argsort array_equal ascontiguousarray
    bincount broadcast_to clip concat concatenate copyto count_nonzero cumsum diag diff dot expand_dims
    flatnonzero flip hstack isin matmul max mean min nonzero outer partition prod put_along_axis ravel repeat reshape
    round searchsorted sort squeeze stack std sum take take_along_axis tile transpose unique var vstack
    where"""
# CuPy waits for the device to learn the size of these results.
_SYNCHRONIZING = {"bincount", "flatnonzero", "nonzero", "unique"}
_SCATTERING = {"add", "maximum", "minimum"}

OFFERED = " ".join((_CONSTANTS, _CREATORS, _ELEMENTWISE, _OTHERS)).split()


def lookup(name):
    """Return the stand-in's `cupy.<name>`."""
    if name not in real_cupy.NAMES:
        raise AttributeError(f"CuPy {real_cupy.VERSION} has no attribute {name!r}")
    if name in _CONSTANTS.split():
        return real_cupy.NAMES[name]
    if name in _CREATORS.split():
        return getattr(creation, name)
    if name in _ELEMENTWISE.split():
        return _elementwise(name)
    if name in _OTHERS.split():
        return _routine(name)
    raise AttributeError(f"cupy.{name} is not emulated yet: add it to {__name__}")


def _elementwise(name):
    ufunc = getattr(np, name)
    check = real_cupy.call_checker(name, real_cupy.NAMES[name])

    def function(*args, **kwargs):
        check(args, kwargs)
        if any(isinstance(operand, tuple) for operand in args):
            raise TypeError("Unsupported type <class 'tuple'> in a device operation")
        return apply(ufunc, args, kwargs)

    if name in _SCATTERING:
        function.at = lambda a, indices, b: apply(ufunc.at, (a, indices, b), {})
    return function


def _routine(name):
    routine = _ADAPTED.get(name) or getattr(np, name)
    check = real_cupy.call_checker(name, real_cupy.NAMES[name])

    def function(*args, **kwargs):
        check(args, kwargs)
        if args and not _is_on_device(args[0]):
            raise TypeError(f"cupy.{name} takes a device array, not {type(args[0]).__name__}")
        if name in _SYNCHRONIZING or (name == "where" and len(args) == 1):
            counters.count_synchronization()
        return apply(routine, args, kwargs)

    return function


def _is_on_device(value):
    if isinstance(value, tuple | list):
        return all(isinstance(part, ndarray) for part in value)
    return isinstance(value, ndarray)


def _stable(sort):
    def function(a, axis=-1, kind=None):
        if kind not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        return sort(a, axis, kind="stable")

    return function


def _bincount(x, weights=None, minlength=None):
    return np.bincount(x, weights if x.size else None, minlength or 0)


def _searchsorted(a, v, side="left", sorter=None):
    if not isinstance(v, np.ndarray | int | float):
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    return np.searchsorted(a, v, side, sorter)


# Where CuPy's answer, or its type, differs from NumPy's.
_ADAPTED = {
    "allclose": lambda *args, **kwargs: np.bool_(np.allclose(*args, **kwargs)),
    "argsort": _stable(np.argsort),
    "array_equal": lambda *args, **kwargs: np.bool_(np.array_equal(*args, **kwargs)),
    "bincount": _bincount,
    "count_nonzero": lambda a, axis=None: np.asarray(np.count_nonzero(a, axis)),
    "searchsorted": _searchsorted,
    "sort": _stable(np.sort),
}
