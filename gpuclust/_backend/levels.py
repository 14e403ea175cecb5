"""Sums of floats that are exact, and so the same in any order.

A term is cut into pieces, one for each level: `piece = (term + rounder) - rounder`, and the remainder goes on
to the next. A level's pieces are multiples of one power of two, and small enough that float64 adds them all with
no rounding (Demmel and Nguyen's pre-rounding). So threads and atomics may add in any order, and a row is taken
out of a sum by adding its negated pieces.
"""

import math
from typing import NamedTuple

import numpy as np

LOWEST_EXPONENT = -1000
"""No level is finer than this, which keeps every piece a normal number."""


class Levels(NamedTuple):
    """How the terms of a sum are cut."""

    rounders: np.ndarray
    """One for each level, the coarsest first."""
    unit: float
    """Weights are summed as one more column, which holds this power of two in every row."""


def plan_levels(n_terms: int, values: tuple[float, float], weights: tuple[float, float], dtype: np.dtype) -> Levels:
    """Choose levels that keep every significant bit of each `value * weight`.

    `values` and `weights` are the least and the greatest non-zero magnitudes.
    """
    (least_value, greatest_value), (least_weight, greatest_weight) = (
        [math.frexp(magnitude)[1] for magnitude in pair] for pair in (values, weights)
    )
    top = greatest_value + greatest_weight
    bottom = max(least_value + least_weight - np.finfo(dtype).nmant - 3, LOWEST_EXPONENT)
    bits = 51 - n_terms.bit_length()
    count = max(1, math.ceil((top - bottom) / bits))
    exponents = np.maximum(top - bits * np.arange(1, count + 1), LOWEST_EXPONENT)
    return Levels(np.ldexp(1.5, exponents + 52), math.ldexp(1.0, greatest_value))
