"""The one launcher. A RawKernel checks nothing, so this holds each argument to the C++ signature."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from gpuclust._backend.cuda.catalogue import CATALOGUE, name_expression, spell
from gpuclust._backend.cuda.source import Declaration, kernel_signature, load_source, struct_fields

_DTYPES = {
    "bool": np.dtype(np.bool_),
    "int": np.dtype(np.int32),
    "long long": np.dtype(np.int64),
    "unsigned short": np.dtype(np.uint16),
    "unsigned": np.dtype(np.uint32),
    "unsigned long long": np.dtype(np.uint64),
    "Half": np.dtype(np.float16),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}

_Converter = Callable[[Any], Any]


class Kernel:
    """One instantiation from the catalogue, compiled for one device.

    Numbers are passed as Python's, null pointers as None, and a struct as any object that has its fields.
    """

    def __init__(self, cupy: ModuleType, options: tuple[str, ...], name: str, variant: tuple[object, ...]) -> None:
        file, variants = CATALOGUE[name]
        self._name = name_expression(name, variant)
        if variant not in variants:
            raise LookupError(f"{self._name} is not in the catalogue.")
        self._array_type, self._source = cupy.ndarray, load_source(file)
        templates, parameters = kernel_signature(self._source, name)
        types = dict(zip(templates, map(spell, variant), strict=True))
        self._converters = [self._converter(parameter, types) for parameter in parameters]
        module = cupy.RawModule(code=self._source, options=options, name_expressions=[self._name])
        self._function = module.get_function(self._name)
        self._shared_limit = 0

    def __call__(self, grid: int | tuple[int, int], block: int, *args: Any, shared: int = 0) -> None:
        """Launch on the current stream."""
        self.bind(grid, block, *args, shared=shared)()

    def bind(self, grid: int | tuple[int, int], block: int, *args: Any, shared: int = 0) -> Callable[..., None]:
        """Check the first arguments once, and return a launch that takes the rest."""
        if shared > self._shared_limit:
            self._function.max_dynamic_shared_size_bytes = self._shared_limit = shared
        shape = grid if isinstance(grid, tuple) else (grid,), (block,)
        bound = tuple([convert(arg) for convert, arg in zip(self._converters, args, strict=False)])
        remaining = self._converters[len(args) :]

        def launch(*rest: Any, keep_alive: Any = args) -> None:
            """A struct holds bare addresses, so the launch holds on to the arrays behind them."""
            if len(args) + len(rest) != len(self._converters):
                raise TypeError(f"{self._name} takes {len(self._converters)} arguments, got {len(args) + len(rest)}.")
            late = [convert(arg) for convert, arg in zip(remaining, rest, strict=True)] if rest else ()
            self._function(*shape, (*bound, *late), shared_mem=shared)

        return launch

    def _converter(self, declared: Declaration, types: dict[str, str]) -> _Converter:
        dtype = _DTYPES.get(types.get(declared.kind, declared.kind))
        if dtype is None:
            return self._struct_converter(declared, types)
        if declared.is_pointer:
            return lambda array: self._checked(array, dtype, declared.name)
        if dtype.kind in "iu":
            return lambda number: dtype.type(operator.index(number))  # NumPy refuses one that does not fit.
        return dtype.type

    def _struct_converter(self, declared: Declaration, types: dict[str, str]) -> _Converter:
        inner = {"T": types.get(declared.argument, declared.argument)} if declared.argument else {}
        fields = struct_fields(self._source, types.get(declared.kind, declared.kind))
        layout = np.dtype([(f.name, np.uint64 if f.is_pointer else _DTYPES[f.kind]) for f in fields], align=True)
        plan = [(field.name, field.is_pointer, self._converter(field, inner)) for field in fields]

        def convert(struct: Any) -> np.ndarray:
            values = []
            for name, is_pointer, convert_field in plan:
                value = convert_field(getattr(struct, name))
                values.append(value if not is_pointer else 0 if value is None else value.data.ptr)
            return np.array([tuple(values)], layout)

        return convert

    def _checked(self, array: Any, dtype: np.dtype, name: str) -> Any:
        if array is None or (isinstance(array, self._array_type) and array.dtype == dtype and array.flags.c_contiguous):
            return array
        found = f"{type(array).__module__}.{type(array).__name__} of {getattr(array, 'dtype', 'no dtype')}"
        raise TypeError(f"{self._name} needs a C-contiguous device array of {dtype} for {name}, got {found}.")


def blocks_for(count: int, per_block: int) -> int:
    """Return how many blocks cover `count` items."""
    return -(-count // per_block)


def round_up(count: int, multiple: int) -> int:
    return blocks_for(count, multiple) * multiple
