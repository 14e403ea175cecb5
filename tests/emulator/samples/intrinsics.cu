// Applies each intrinsic to one value per thread. Row r of `out` takes the r-th result of every thread.
#include "ptx.cuh"

template <class T>
struct Rows {
  T* next;
  __device__ void put(T value) {
    next[blockIdx.x * blockDim.x + threadIdx.x] = value;
    next += gridDim.x * blockDim.x;
  }
};

// One warp.
template <class T>
__global__ void shuffles(const T* x, T* out) {
  Rows<T> rows{out};
  const T own = __ldg(x + threadIdx.x);
  rows.put(__shfl_sync(~0u, own, 5));
  rows.put(__shfl_sync(~0u, own, 11, 8));
  rows.put(__shfl_up_sync(~0u, own, 3, 16));
  rows.put(__shfl_down_sync(~0u, own, 3, 16));
  rows.put(__shfl_xor_sync(~0u, own, 6));
  rows.put(threadIdx.x % 2 ? __shfl_sync(0xaaaaaaaa, own, 1) : __shfl_sync(0x55555555, own, 2));
}

// One warp, whose lanes from 24 on have left.
__global__ void votes(const int* x, unsigned* out) {
  Rows<unsigned> rows{out};
  if (threadIdx.x >= 24) return;
  const int own = __ldcs(x + threadIdx.x);
  rows.put(__ballot_sync(~0u, own > 0));
  rows.put(__any_sync(~0u, own == 100));
  rows.put(__all_sync(~0u, own < 100));
  rows.put(__match_any_sync(0xffffff, own));
  rows.put(__syncthreads_count(own > 0));
  rows.put(__syncthreads_or(own > 0));
  rows.put(__syncthreads_and(own > 0));
  rows.put(__syncthreads_and(own < 100));
}

__device__ const int kPrimes[4] = {2, 3, 5, 7};

__global__ void bits(const long long* x, int* out) {
  Rows<int> rows{out};
  const long long own = x[threadIdx.x];
  rows.put(__popcll(own));
  rows.put(__ffsll(own));
  rows.put(__clzll(own));
  rows.put(__clz(int(own)));
  rows.put(kPrimes[own & 3]);
}

__global__ void roundings(const double* x, double* out) {
  Rows<double> rows{out};
  const double own = x[blockIdx.x * blockDim.x + threadIdx.x];
  rows.put(widen(__double2float_rd(own)));
  rows.put(widen(__double2float_ru(own)));
  rows.put(widen(__fadd_ru(narrow(own), 0x1p-80f)));
  rows.put(widen(__fsub_rd(narrow(own), 0x1p-80f)));
  rows.put(widen(to_float(to_half(narrow(own)))));
  rows.put(__double2ll_rn(own));
  rows.put(__dadd_rn(__dmul_rn(own, own), 0.1));
}

__global__ void atomics(const int* x, long long* extremes, unsigned long long* sum, unsigned* flags) {
  const int own = x[blockIdx.x * blockDim.x + threadIdx.x];
  atomicMin(extremes, (long long)own);
  atomicMax(extremes + 1, (long long)own);
  atomicAdd(sum, (unsigned long long)own);
  atomicOr(flags, 1u << (own & 7));
  atomicSub(flags + 1, 1u);
}

// Lists the threads of the grid in the order in which they run.
__global__ void arrivals(int* count, int* out) { out[atomicAdd(count, 1)] = blockIdx.x * blockDim.x + threadIdx.x; }

struct Padded {
  double distance;
  int index;
};

// Passes a padded struct and single bytes to the next lane within each half of a warp.
__global__ void neighbours(int* out) {
  __shared__ Padded records[32];
  __shared__ unsigned char bytes[32];
  const int lane = threadIdx.x, next = lane / 16 * 16 + (lane + 1) % 16;
  records[lane].distance = 0;
  records[lane].index = lane;
  bytes[lane] = lane;
  __syncwarp(lane < 16 ? 0xffff : 0xffff0000);
  Padded record;
  memcpy(&record, records + next, sizeof record);
  out[lane] = record.index + bytes[next];
}
