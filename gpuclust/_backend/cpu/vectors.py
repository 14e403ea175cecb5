"""Explicit SIMD for numba: a vector type, its operators, and its arithmetic.

Everything is generic LLVM, so it is right on any CPU; LLVM splits a vector wider than a register. Operators round
each step as IEEE 754 does. Only `fma` may fuse. A scalar beside a vector is cast to its type and repeated.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

I32 = ir.IntType(32)


class Vector(types.Type):
    """`lanes` numbers, or booleans, held in registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")

    @property
    def llvm(self) -> Any:
        if self.dtype == types.boolean:
            return ir.VectorType(ir.IntType(1), self.lanes)
        floats = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
        return ir.VectorType(floats.get(self.dtype) or ir.IntType(self.dtype.bitwidth), self.lanes)

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def suffix(self) -> str:
        """The type's name within the name of an LLVM intrinsic."""
        return f"v{self.lanes}{'f' if self.is_float else 'i'}{self.dtype.bitwidth}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def primitive(define: Callable[..., Any]) -> Any:
    """Declare an intrinsic whose integer constants arrive as literals."""
    return intrinsic(prefer_literal=True)(define)


def call_llvm(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    """Emit a call to an LLVM intrinsic."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, kind, name), args, **flags)


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    """Emit a vector of the given lanes of two others, laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(order)), order))


def repeat(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with `value` in every lane."""
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, I32(0))
    return shuffle(builder, first, first, [0] * lanes)


def _operands(context: Any, builder: Any, vector: Vector, kinds: Any, values: Any) -> list[Any]:
    return [
        value if kind == vector else repeat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _common(*kinds: Any) -> Any:
    """Return the one vector type among some operands, or None."""
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _define_operator(op: Any, for_floats: Callable[..., Any], for_integers: Any, compares: bool = False) -> None:
    @type_callable(op)
    def _type(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            vector = _common(left, right)
            return Vector(types.boolean, vector.lanes) if vector and compares else vector

        return typer

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _common(*signature.args)
        operands = _operands(context, builder, vector, signature.args, args)
        return (for_floats if vector.is_float else for_integers)(builder, *operands)

    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(op, *kinds)(emit)


def _define_comparison(op: Any, symbol: str) -> None:
    _define_operator(
        op,
        lambda builder, a, b: builder.fcmp_ordered(symbol, a, b),
        lambda builder, a, b: builder.icmp_signed(symbol, a, b),
        compares=True,
    )


_define_operator(operator.add, ir.IRBuilder.fadd, ir.IRBuilder.add)
_define_operator(operator.sub, ir.IRBuilder.fsub, ir.IRBuilder.sub)
_define_operator(operator.mul, ir.IRBuilder.fmul, ir.IRBuilder.mul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv, None)
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.ne, "!=")


def _elementwise(kinds: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """Return the signature and code of `build(builder, vector type, *operands)`."""
    vector = _common(*kinds)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, vector, *_operands(context, builder, vector, signature.args, args))

    return vector(*kinds), emit


def _llvm_function(name: str, *kinds: Any) -> Any:
    return _elementwise(kinds, lambda b, v, *args: call_llvm(b, f"llvm.{name}.{v.suffix}", v.llvm, *args))


def _pick(symbol: str, *kinds: Any) -> Any:
    def build(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        compare = builder.fcmp_ordered if vector.is_float else builder.icmp_signed
        return builder.select(compare(symbol, a, b), a, b)

    return _elementwise(kinds, build)


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the CPU can."""
    return _llvm_function("fmuladd", a, b, c)


@primitive
def sqrt(_: Any, a: Any) -> Any:
    return _llvm_function("sqrt", a)


@primitive
def absolute(_: Any, a: Any) -> Any:
    return _llvm_function("fabs", a)


@primitive
def power(_: Any, a: Any, b: Any) -> Any:
    return _llvm_function("pow", a, b)


@primitive
def rint(_: Any, a: Any) -> Any:
    return _llvm_function("rint", a)


@primitive
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller; `b` if either is NaN."""
    return _pick("<", a, b)


@primitive
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger; `b` if either is NaN."""
    return _pick(">", a, b)


@primitive
def where(_: Any, mask: Any, then: Any, otherwise: Any) -> Any:
    """Choose lane by lane. Two scalars give float64."""
    vector = _common(then, otherwise) or Vector(types.float64, mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, vector, signature.args[1:], args[1:]))

    return vector(mask, then, otherwise), emit


@primitive
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in every lane."""
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector(vector.dtype, lanes), lambda context, builder, _, args: repeat(builder, args[0], vector.lanes)


@primitive
def lane_numbers(_: Any, lanes: Any) -> Any:
    """The int32 vector 0, 1, 2, ..."""
    vector = Vector(types.int32, lanes.literal_value)
    return vector(lanes), lambda *_: ir.Constant(vector.llvm, list(range(vector.lanes)))


@primitive
def convert(_: Any, a: Any, dtype: Any) -> Any:
    """Convert each lane to a NumPy scalar type."""
    result = Vector(dtype.instance_type, a.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if a.is_float != result.is_float:
            return (builder.fptosi if a.is_float else builder.sitofp)(args[0], result.llvm)
        grow, shrink = (builder.fpext, builder.fptrunc) if a.is_float else (builder.sext, builder.trunc)
        return (grow if result.dtype.bitwidth > a.dtype.bitwidth else shrink)(args[0], result.llvm)

    return result(a, dtype), emit


def _reduction(a: Any, combine: Callable[..., Any]) -> Any:
    """Fold halves together, which fixes the order of a sum."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, half = args[0], a.lanes // 2
        while half:
            low, high = (shuffle(builder, value, value, list(range(at, at + half))) for at in (0, half))
            value, half = combine(builder, low, high), half // 2
        return builder.extract_element(value, I32(0))

    return a.dtype(a), emit


@primitive
def total(_: Any, a: Any) -> Any:
    """The sum of the lanes of a float vector."""
    return _reduction(a, ir.IRBuilder.fadd)


@primitive
def greatest(_: Any, a: Any) -> Any:
    """The largest lane of a float vector that holds no NaN."""
    return _reduction(a, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))


@primitive
def lane(_: Any, a: Any, index: Any) -> Any:
    """One lane, as a scalar."""
    return a.dtype(a, types.intp), lambda context, builder, _, args: builder.extract_element(*args)


@primitive
def bits(_: Any, mask: Any) -> Any:
    """A mask as an int64, lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@primitive
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(1))


@primitive
def highest_bit(_: Any, word: Any) -> Any:
    """The position of the highest set bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(63), builder.ctlz(args[0], ir.IntType(1)(1)))

    return types.int64(types.int64), emit


@primitive
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@primitive
def low_bits(_: Any, count: Any, lanes: Any) -> Any:
    """The bits of the first `count` lanes of a vector, for a count of at least 1."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = args[0].type
        spare = call_llvm(
            builder, "llvm.smax.i64", word, builder.sub(word(64), args[0]), word(64 - lanes.literal_value)
        )
        return builder.lshr(word(-1), spare)

    return types.int64(types.int64, lanes), emit


@primitive
def as_floats(_: Any, a: Any) -> Any:
    """The bits of an int32 vector, read as float32."""
    result = Vector(types.float32, a.lanes)
    return result(a), lambda context, builder, _, args: builder.bitcast(args[0], result.llvm)


@primitive
def just_below(_: Any, value: Any) -> Any:
    """The float64 before a positive one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        return builder.bitcast(builder.sub(builder.bitcast(args[0], word), word(1)), ir.DoubleType())

    return types.float64(types.float64), emit


@primitive
def add_pair_products(_: Any, sums: Any, pairs: Any, pair: Any) -> Any:
    """Read each int32 as two int16, and add the dot product of each lane with `pair` to `sums`.

    x86 turns this pattern into pmaddwd, or with VNNI into a single vpdpwssd.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = 2 * sums.lanes
        a, b = (
            builder.sext(builder.bitcast(words, ir.VectorType(ir.IntType(16), count)), ir.VectorType(I32, count))
            for words in (args[1], repeat(builder, args[2], sums.lanes))
        )
        products = builder.mul(a, b)
        even, odd = (shuffle(builder, products, products, list(range(first, count, 2))) for first in (0, 1))
        return builder.add(args[0], builder.add(even, odd))

    return sums(sums, pairs, types.int32), emit
