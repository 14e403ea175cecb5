"""Loads the runtime library, and mirrors the structs of runtime/launch.cpp."""

import ctypes
import functools
import struct
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p

from .build import build_runtime

ORDERS = ("forward", "reverse", "random")

# Grid, block, dynamic shared bytes, device, order, checks, seed, watchdog seconds.
LAUNCH = struct.Struct("3I3IIiiiQd")


class SharedVariable(ctypes.Structure):
    _fields_ = (("offset", c_size_t), ("size", c_size_t), ("alignment", c_size_t))


class Program(ctypes.Structure):
    _fields_ = (
        ("entry", c_void_p),
        ("locate_anchor", c_void_p),
        ("anchor_offset", c_size_t),
        ("image_start", c_size_t),
        ("image_size", c_size_t),
        ("variables", POINTER(SharedVariable)),
        ("variable_count", c_size_t),
    )


@functools.cache
def library():
    # PyDLL keeps the interpreter lock, so no thread can launch, allocate or free during another's launch.
    loaded = ctypes.PyDLL(str(build_runtime()))
    for function, result, parameters in (
        (loaded.emulator_register, None, (c_size_t, c_size_t, c_int)),
        (loaded.emulator_unregister, None, (c_size_t,)),
        (loaded.emulator_launch, c_char_p, (POINTER(Program), c_char_p, c_char_p, c_size_t)),
        (loaded.emulator_fault_site, c_size_t, ()),
    ):
        function.restype, function.argtypes = result, parameters
    return loaded
