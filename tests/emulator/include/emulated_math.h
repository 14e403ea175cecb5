// CUDA's arithmetic intrinsics and maths overloads, on the host's IEEE arithmetic and its libm.
// Kernels are compiled with -ffp-contract=off, so a plain operator rounds once, as the _rn intrinsics do.
#pragma once

#define EMULATOR_UNARY(name)                \
  extern "C" double name(double) noexcept;  \
  extern "C" float name##f(float) noexcept; \
  __forceinline__ float name(float x) { return name##f(x); }
#define EMULATOR_BINARY(name)                      \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept; \
  __forceinline__ float name(float x, float y) { return name##f(x, y); }
EMULATOR_UNARY(acos)
EMULATOR_UNARY(asin)
EMULATOR_UNARY(ceil)
EMULATOR_UNARY(cos)
EMULATOR_UNARY(exp)
EMULATOR_UNARY(exp2)
EMULATOR_UNARY(expm1)
EMULATOR_UNARY(fabs)
EMULATOR_UNARY(floor)
EMULATOR_UNARY(log)
EMULATOR_UNARY(log1p)
EMULATOR_UNARY(log2)
EMULATOR_UNARY(rint)
EMULATOR_UNARY(round)
EMULATOR_UNARY(sin)
EMULATOR_UNARY(sqrt)
EMULATOR_UNARY(trunc)
EMULATOR_BINARY(atan2)
EMULATOR_BINARY(copysign)
EMULATOR_BINARY(fmax)
EMULATOR_BINARY(fmin)
EMULATOR_BINARY(nextafter)
EMULATOR_BINARY(pow)

extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
extern "C" double ldexp(double, int) noexcept;
extern "C" float ldexpf(float, int) noexcept;
__forceinline__ float fma(float a, float b, float c) { return fmaf(a, b, c); }
__forceinline__ float ldexp(float x, int exponent) { return ldexpf(x, exponent); }
__forceinline__ double rsqrt(double x) { return 1 / sqrt(x); }
__forceinline__ float rsqrtf(float x) { return 1 / sqrtf(x); }

#define EMULATOR_REAL(T, prefix)                                       \
  __forceinline__ bool isfinite(T x) { return __builtin_isfinite(x); } \
  __forceinline__ bool isinf(T x) { return __builtin_isinf(x); }       \
  __forceinline__ bool isnan(T x) { return __builtin_isnan(x); }       \
  __forceinline__ T abs(T x) { return fabs(x); }                       \
  __forceinline__ T min(T a, T b) { return fmin(a, b); }               \
  __forceinline__ T max(T a, T b) { return fmax(a, b); }               \
  __forceinline__ T prefix##add_rn(T a, T b) { return a + b; }         \
  __forceinline__ T prefix##sub_rn(T a, T b) { return a - b; }         \
  __forceinline__ T prefix##mul_rn(T a, T b) { return a * b; }         \
  __forceinline__ T prefix##div_rn(T a, T b) { return a / b; }         \
  __forceinline__ T prefix##sqrt_rn(T x) { return sqrt(x); }
EMULATOR_REAL(float, __f)
EMULATOR_REAL(double, __d)
__forceinline__ double min(float a, double b) { return fmin(double(a), b); }
__forceinline__ double min(double a, float b) { return fmin(a, double(b)); }
__forceinline__ double max(float a, double b) { return fmax(double(a), b); }
__forceinline__ double max(double a, float b) { return fmax(a, double(b)); }
__forceinline__ float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
__forceinline__ double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

// CUDA mixes signedness but not widths: min(int, long long) is ambiguous there, and so it is here.
#define EMULATOR_MIN_MAX(Result, A, B)                                           \
  __forceinline__ Result min(A a, B b) { return (Result)b < (Result)a ? b : a; } \
  __forceinline__ Result max(A a, B b) { return (Result)b > (Result)a ? b : a; }
#define EMULATOR_INTEGER(T)                            \
  EMULATOR_MIN_MAX(T, T, T)                            \
  EMULATOR_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  EMULATOR_MIN_MAX(unsigned T, T, unsigned T)          \
  EMULATOR_MIN_MAX(unsigned T, unsigned T, T)          \
  __forceinline__ T abs(T x) { return x < 0 ? -x : x; }
EMULATOR_INTEGER(int)
EMULATOR_INTEGER(long)
EMULATOR_INTEGER(long long)

__forceinline__ int __popc(unsigned x) { return __builtin_popcount(x); }
__forceinline__ int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__forceinline__ int __ffs(int x) { return __builtin_ffs(x); }
__forceinline__ int __ffsll(long long x) { return __builtin_ffsll(x); }
__forceinline__ int __clz(int x) { return x ? __builtin_clz(x) : 32; }
__forceinline__ int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

__forceinline__ int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
__forceinline__ unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__forceinline__ float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
__forceinline__ float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
__forceinline__ long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
__forceinline__ double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

// Saturates, and turns NaN into the most negative value.
__forceinline__ long long __double2ll_rn(double x) {
  constexpr long long most = ~0ull >> 1;
  return x >= 0x1p63 ? most : x >= -0x1p63 ? (long long)rint(x) : -most - 1;
}

__forceinline__ float __double2float_rn(double x) { return float(x); }

#define EMULATOR_DIRECTED(suffix, direction)                                                 \
  __forceinline__ float __double2float_##suffix(double x) {                                  \
    return emulator::emulator_narrow_rounded(x, emulator::Rounding::direction);              \
  }                                                                                          \
  __forceinline__ float __fadd_##suffix(float a, float b) {                                  \
    return emulator::emulator_add_rounded(a, b, emulator::Rounding::direction);              \
  }                                                                                          \
  __forceinline__ float __fsub_##suffix(float a, float b) { return __fadd_##suffix(a, -b); } \
  __forceinline__ float __fmul_##suffix(float a, float b) { return __double2float_##suffix(double(a) * b); }
EMULATOR_DIRECTED(ru, Up)
EMULATOR_DIRECTED(rd, Down)
