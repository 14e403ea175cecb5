// Rows, and the ways that threads work together.
//
// A struct that a kernel takes by value lists its fields first, one a line: the launcher reads them from here.
#pragma once
#include "ptx.cuh"

constexpr unsigned FULL_WARP = 0xffffffffu;

// The share by which float32 bounds are widened, to cover their own rounding.
constexpr float SAFETY = 1e-6f;

__device__ __forceinline__ float infinity() { return __int_as_float(0x7f800000); }

// n rows of d values: dense and C-contiguous, or CSR with sorted columns if `starts` is set.
// A row's point is the row times its scale, which only angular metrics have. `rules` belong to ruled metrics. A band of
// stored distances holds only the rows from `first_row` on.
template <class T>
struct Rows {
  const T* values;
  const int* columns;
  const long long* starts;
  const double* sizes;
  const double* scales;
  int n;
  int d;
  const double* rules;
  int first_row;

  __device__ long long begin(int i) const { return starts ? starts[i] : (long long)i * d; }
  __device__ long long end(int i) const { return starts ? starts[i + 1] : (long long)i * d + d; }
  __device__ const T* dense(int i) const { return values + (long long)i * d; }
  __device__ double size(int i) const { return sizes ? sizes[i] : 1.0; }
  __device__ double scale(int i) const { return scales ? scales[i] : 1.0; }
};

// Screens see a point x as (x - origin) * scale. The reference may order two distances that differ by less
// than `floor`, in those units, either way.
struct Frame {
  const double* origin;
  double scale;
  float floor;

  __device__ float place(double point, int c) const { return narrow((point - origin[c]) * scale); }
};

// A list of row numbers that kernels fill in any order.
struct Queue {
  int* rows;
  int* count;
};

__device__ __forceinline__ double optional(const double* values, long long i) { return values ? values[i] : 1.0; }

// Adjacent lanes that share one row. Teams of a warp may take different branches.
template <int Lanes>
struct Team {
  static constexpr int size = Lanes;
  static __device__ int lane() { return threadIdx.x % Lanes; }
  static __device__ long long first() { return ((long long)blockIdx.x * blockDim.x + threadIdx.x) / Lanes; }
  static __device__ int stride() { return gridDim.x * (blockDim.x / Lanes); }
  static __device__ unsigned mask() { return FULL_WARP >> (32 - Lanes) << (threadIdx.x % 32 / Lanes * Lanes); }

  // Every lane gets the same bits.
  template <class V>
  static __device__ V sum(V value) {
#pragma unroll
    for (int step = Lanes / 2; step; step /= 2) value += __shfl_xor_sync(mask(), value, step);
    return value;
  }
};

// Eight lanes read one 32-byte sector of floats at a time.
using Octet = Team<8>;
using Warp = Team<32>;

// The squared distance between two dense points, to float64 rounding but not in the reference order.
template <class Lanes, class T>
__device__ double squared_gap(const Rows<T>& x, int i, const Rows<T>& y, int j) {
  const T *a = x.dense(i), *b = y.dense(j);
  const double a_scale = x.scale(i), b_scale = y.scale(j);
  double sum = 0;
#pragma unroll 8
  for (int c = Lanes::lane(); c < x.d; c += Lanes::size) {
    const double gap = __dmul_rn(widen(a[c]), a_scale) - __dmul_rn(widen(b[c]), b_scale);
    sum = fma(gap, gap, sum);
  }
  return Lanes::sum(sum);
}

// Combines one value from each thread of a block of whole warps, in a fixed order. All threads get the result.
template <class V, class Combine>
__device__ V block_reduce(V value, Combine combine) {
  __shared__ V partial[32];
#pragma unroll
  for (int step = 16; step; step /= 2) value = combine(value, __shfl_xor_sync(FULL_WARP, value, step));
  __syncthreads();  // An earlier call has finished reading.
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  value = partial[0];
  for (int warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, partial[warp]);
  return value;
}

template <class V>
__device__ V block_sum(V value) {
  return block_reduce(value, [](V a, V b) { return a + b; });
}

// Returns the sum of the values of the threads before this one, and sets `total`.
template <class V>
__device__ V block_scan(V value, V& total) {
  __shared__ V partial[32];
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    const V other = __shfl_up_sync(FULL_WARP, value, step);
    if (threadIdx.x % 32 >= step) value += other;
  }
  const V before = __shfl_up_sync(FULL_WARP, value, 1);
  __syncthreads();  // An earlier call has finished reading.
  if (threadIdx.x % 32 == 31) partial[threadIdx.x / 32] = value;
  __syncthreads();
  V earlier = 0;
  total = 0;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) {
    if (warp == threadIdx.x / 32) earlier = total;
    total += partial[warp];
  }
  return threadIdx.x % 32 ? earlier + before : earlier;
}

// Adds the rows of the threads that want to, with one atomic for the block. Every thread must call it.
__device__ inline void block_append(const Queue& queue, bool wanted, int row) {
  __shared__ int base;
  int total;
  const int place = block_scan((int)wanted, total);
  if (total == 0) return;
  if (threadIdx.x == 0) base = atomicAdd(queue.count, total);
  __syncthreads();
  if (wanted) queue.rows[base + place] = row;
}

__device__ inline void append(const Queue& queue, int row) { queue.rows[atomicAdd(queue.count, 1)] = row; }
