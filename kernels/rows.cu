// Kernels that look at each row once. Blocks have 256 threads and stride over the input.
#include "common.cuh"

// Magnitudes order as their bits do, with NaN above infinity. `out` starts at zero, and ends with the greatest
// magnitude's bits, and the complement of (the least non-zero one's bits - 1).
template <class Bits>
__global__ void __launch_bounds__(256) extent(const Bits* values, long long count, Bits* out) {
  Bits most = 0, least = 0;
#pragma unroll 8
  for (long long at = Team<1>::first(); at < count; at += Team<1>::stride()) {
    const Bits size = values[at] & ~Bits(0) >> 1;
    most = max(most, size);
    least = max(least, ~(size - 1));
  }
  const auto larger = [](Bits a, Bits b) { return max(a, b); };
  most = block_reduce(most, larger);
  least = block_reduce(least, larger);
  if (threadIdx.x == 0) atomicMax(out, most), atomicMax(out + 1, least);
}

// A thread writes a row's count of non-zeros, or its length summed in column order; and, if asked, the inverse.
template <class T>
__global__ void __launch_bounds__(256) row_sizes(Rows<T> x, bool counts, double* sizes, double* inverses) {
  for (long long i = Team<1>::first(); i < x.n; i += Team<1>::stride()) {
    double sum = 0;
#pragma unroll 8
    for (long long at = x.begin(i), end = x.end(i); at < end; ++at) {
      const double value = widen(x.values[at]);
      sum = __dadd_rn(sum, counts ? value != 0 : __dmul_rn(value, value));
    }
    sizes[i] = counts ? sum : sqrt(sum);
    if (inverses) inverses[i] = sum > 0 ? 1 / sqrt(sum) : 0.0;
  }
}

// A team writes the squared distance from a dense point to the centre that it is labelled with.
template <class T, int Lanes>
__global__ void __launch_bounds__(256) dense_gaps(Rows<T> x, Rows<T> centres, const int* labels, double* out) {
  using Row = Team<Lanes>;
  for (long long i = Row::first(); i < x.n; i += Row::stride()) {
    const double gap = squared_gap<Row>(x, i, centres, labels[i]);
    if (Row::lane() == 0) out[i] = gap;
  }
}

// As dense_gaps, by a thread. What a centre holds outside the row's columns comes from its sum of `squares` and
// its count of non-zeros, unless that would cancel.
template <class T>
__global__ void __launch_bounds__(256) sparse_gaps(Rows<T> x, Rows<T> centres, const double* squares,
                                                   const long long* counts, const int* labels, double* out) {
  for (long long i = Team<1>::first(); i < x.n; i += Team<1>::stride()) {
    const int j = labels[i];
    const T* centre = centres.dense(j);
    double inside = 0, covered = 0;
    long long uncovered = counts[j];
    for (long long at = x.begin(i); at < x.end(i); ++at) {
      const double y = widen(centre[x.columns[at]]), gap = __dmul_rn(widen(x.values[at]), x.scale(i)) - y;
      inside += gap * gap, covered += y * y, uncovered -= y != 0;
    }
    double outside = uncovered ? squares[j] - covered : 0.0;
    if (uncovered && inside + outside < 1e-3 * covered) {
      outside = 0;
      long long at = x.begin(i);
      for (int c = 0; c < x.d; ++c) {
        if (at < x.end(i) && x.columns[at] == c) ++at; else outside += widen(centre[c]) * widen(centre[c]);
      }
    }
    out[i] = inside + outside;
  }
}

// An octet writes the least and the greatest of one run of 32 values. This grid must cover all `count` runs.
template <class V>
__global__ void __launch_bounds__(256) leaf_ranges(const V* values, long long count, V* lows, V* highs) {
  const long long leaf = Octet::first();
  if (leaf >= count) return;
  const V* own = values + leaf * 32 + Octet::lane();
  V low = min(min(own[0], own[8]), min(own[16], own[24])), high = max(max(own[0], own[8]), max(own[16], own[24]));
#pragma unroll
  for (int step = 4; step; step /= 2) {
    low = min(low, __shfl_xor_sync(Octet::mask(), low, step));
    high = max(high, __shfl_xor_sync(Octet::mask(), high, step));
  }
  if (Octet::lane() == 0) lows[leaf] = low, highs[leaf] = high;
}
