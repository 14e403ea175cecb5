// The float16 screen: cheap lower bounds on the squared distances between points, in their frame.
//
// With r the length of what rounding lost from a point x, Cauchy-Schwarz and 2ab <= a^2 / t + t b^2 bound the
// error of the expanded squared distance between two points by the sum of their slacks, where
//
//     slack = (t + rounding) |x|^2 + (1 / t + 1) r^2,    floor = |x|^2 - slack.
//
// So floor_x + floor_c - 2 x.c is at most the squared distance, and adding twice both slacks gives at least that.
// `rounding` allows every float32 addition, in the tensor cores too, to truncate. Centres are stored times -2.
#pragma once
#include "common.cuh"

// The usual r / |x| of float16, at which the bound is tightest.
constexpr float BALANCE = 2.2e-4f;

// Points past these squared lengths would overflow, and are stored as zeros. A far row's bounds say nothing. A far
// centre is at least 20,000 from every other row, which FAR_FLOOR states, so it slows no row but its own.
constexpr float FAR_ROW = 1e8f, FAR_CENTRE = 9e8f, FAR_FLOOR = 2.9e8f;

// Rows of `width` halves, a multiple of 8, zero past the last column.
struct Halves {
  Half* values;
  float* floors;
  float* slacks;
  int width;

  __device__ Half* row(int i) const { return values + (long long)i * width; }
};

// A team rounds point i of x into row `to`.
template <class Lanes, bool IsCentre, class T>
__device__ void pack_point(const Rows<T>& x, int i, const Frame& frame, const Halves& out, int to) {
  const T* values = x.dense(i);
  const double scale = x.scale(i);
  unsigned* pairs = (unsigned*)out.row(to);
  float square = 0, lost = 0;
#pragma unroll 4
  for (int c = 2 * Lanes::lane(); c < out.width; c += 2 * Lanes::size) {
    unsigned pair = 0;
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      const float value = c + e < x.d ? frame.place(__dmul_rn(widen(values[c + e]), scale), c + e) : 0.0f;
      // Subnormal halves are dropped here, so that it does not matter what the hardware makes of them.
      const float rounded = fabsf(value) < 6.2e-5f ? 0.0f : to_float(to_half(value));
      square = fmaf(value, value, square);
      lost = fmaf(value - rounded, value - rounded, lost);
      pair |= (unsigned)to_half(IsCentre ? -2 * rounded : rounded).bits << 16 * e;
    }
    pairs[c / 2] = pair;
  }
  square = Lanes::sum(square);
  lost = Lanes::sum(lost);
  const bool is_near = square < (IsCentre ? FAR_CENTRE : FAR_ROW);
  if (!is_near)
    for (int c = 2 * Lanes::lane(); c < out.width; c += 2 * Lanes::size) pairs[c / 2] = 0;
  if (Lanes::lane()) return;
  const float rounding = (x.d + 32) * 3.5e-7f + 2e-6f;
  const float slack = (BALANCE + rounding) * square + (1 / BALANCE + 1) * (1 + rounding) * lost;
  out.floors[to] = is_near ? square - slack : IsCentre ? FAR_FLOOR : -infinity();
  out.slacks[to] = is_near ? slack : infinity();
}
