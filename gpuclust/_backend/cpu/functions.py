"""The exponential and the logarithm of float64 vectors, within about two units of rounding."""

from __future__ import annotations

import math
from typing import Any

from llvmlite import ir

from gpuclust._backend.cpu.jit import inlined
from gpuclust._backend.cpu.vectors import call_llvm, fma, maximum, primitive, repeat, rint, where

LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""ln 2 in two parts, the first so short that its products with exponents are exact."""

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


def _constant(builder: Any, value: Any, lanes: int) -> Any:
    return repeat(builder, ir.DoubleType()(value) if isinstance(value, float) else ir.IntType(64)(value), lanes)


def _polynomial(coefficients: tuple[float, ...]) -> Any:
    def horner(_: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, *rest = (_constant(builder, coefficient, x.lanes) for coefficient in coefficients)
            for coefficient in rest:
                value = call_llvm(builder, f"llvm.fmuladd.{x.suffix}", x.llvm, value, args[0], coefficient)
            return value

        return x(x), emit

    return primitive(horner)


_exp_series, _atanh_series = _polynomial(_EXP_SERIES), _polynomial(_ATANH_SERIES)


@primitive
def _two_to(_: Any, x: Any) -> Any:
    """2 ** x for whole x from -1022 to 1023. Adding 2 ** 52 moves an integer into the lowest bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.fadd(args[0], _constant(builder, 2.0**52 + 1023, x.lanes))
        words = builder.bitcast(biased, ir.VectorType(ir.IntType(64), x.lanes))
        return builder.bitcast(builder.shl(words, _constant(builder, 52, x.lanes)), x.llvm)

    return x(x), emit


@primitive
def _exponent(_: Any, x: Any) -> Any:
    """The floor of the binary logarithm of a positive normal number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.bitcast(args[0], ir.VectorType(ir.IntType(64), x.lanes))
        biased = builder.or_(
            builder.lshr(words, _constant(builder, 52, x.lanes)), _constant(builder, 1075 << 52, x.lanes)
        )
        return builder.fsub(builder.bitcast(biased, x.llvm), _constant(builder, 2.0**52 + 1023, x.lanes))

    return x(x), emit


@inlined
def exp(x: Any) -> Any:
    """For x up to 700. Below -460 it is 0, so that no product of such shares is a slow subnormal number."""
    bounded = maximum(x, -460.0)
    twos = rint(bounded * (1 / math.log(2)))
    rest = fma(twos, -LN2_LOW, fma(twos, -LN2_HIGH, bounded))
    return where(x > -460.0, _exp_series(rest) * _two_to(twos), 0.0)


@inlined
def log(x: Any) -> Any:
    """For x from 1e-300 to 1e300."""
    twos = _exponent(x * math.sqrt(2))
    near_one = x * _two_to(0.0 - twos)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return fma(twos, LN2_HIGH, fma(twos, LN2_LOW, ratio * _atanh_series(ratio * ratio)))
