// Directed rounding and binary16 conversion, in portable code: g++ has no _Float16 on every host.
#pragma once

#include <cfenv>

#include "../include/runtime_calls.h"
#include "scheduler.h"

inline float half_to_float(unsigned bits) {
  const unsigned sign = (bits & 0x8000) << 16, rest = bits & 0x7fff;
  const float magnitude = rest < 0x400    ? rest * 0x1p-24f
                          : rest < 0x7c00 ? __builtin_bit_cast(float, (rest << 13) + ((127 - 15) << 23))
                                          : __builtin_bit_cast(float, rest << 13 | 0x7f800000);
  return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, magnitude) | sign);
}

// Tensor cores truncate their sums, so an error bound that assumes rounding to nearest fails here as well.
inline float truncate_to_float(double x) {
  constexpr uint64_t kDroppedBits = (uint64_t(1) << (52 - 23)) - 1;
  return __builtin_bit_cast(double, __builtin_bit_cast(uint64_t, x) & ~kDroppedBits);
}

namespace emulator {

// The volatile values pin the arithmetic between the two changes of mode.
template <class Compute>
float with_rounding(Rounding direction, Compute compute) {
  fesetround(direction == Rounding::Up ? FE_UPWARD : FE_DOWNWARD);
  const volatile float result = compute();
  fesetround(FE_TONEAREST);
  return result;
}

EXPORT float emulator_add_rounded(float a, float b, Rounding direction) {
  const volatile float pinned = a;
  return with_rounding(direction, [&] { return pinned + b; });
}

EXPORT float emulator_narrow_rounded(double x, Rounding direction) {
  const volatile double pinned = x;
  return with_rounding(direction, [&] { return float(pinned); });
}

EXPORT float emulator_from_half(unsigned short bits) { return half_to_float(bits); }

EXPORT unsigned short emulator_to_half(float x) {
  if (x != x) return 0x7fff;
  const unsigned bits = __builtin_bit_cast(unsigned, x), sign = bits >> 16 & 0x8000;
  const float magnitude = __builtin_fabsf(x);
  if (magnitude >= 65520.0f) return sign | 0x7c00;
  if (magnitude < 0x1p-14f) return sign | unsigned(__builtin_rintf(magnitude * 0x1p24f));
  // Ties go to even, and a carry out of the fraction raises the exponent.
  const unsigned rebiased = (bits & 0x7fffffff) - ((127 - 15) << 23);
  return sign | (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13;
}

}  // namespace emulator
