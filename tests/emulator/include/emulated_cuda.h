// What NVRTC gives a kernel without any include: qualifiers, vector types, thread indices and intrinsics.
// It is force-included before the kernel source, and uses no system header, to keep compiles short.
#pragma once

#include "runtime_calls.h"

// g++ does not instrument a struct that is passed to or returned from a call, so calls are inlined.
#define __global__ __attribute__((flatten))
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
// source.py repeats the bound as the kernel's first statement.
#define __launch_bounds__(...)
// The optimiser must not move an access across a barrier on the strength of this promise.
#define __restrict__
// One OS thread runs one block at a time, so the library's thread-local segment serves as its shared memory.
#define __shared__ thread_local

using size_t = decltype(sizeof 0);
using ptrdiff_t = long;

#define EMULATOR_VECTORS(name, T)                                               \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  __forceinline__ name##2 make_##name##2(T x, T y) { return {x, y}; }           \
  __forceinline__ name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }   \
  __forceinline__ name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(uchar, unsigned char)
EMULATOR_VECTORS(ushort, unsigned short)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(longlong, long long)
EMULATOR_VECTORS(ulonglong, unsigned long long)
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(double, double)

// The runtime rewrites these at every switch; no single thread ever sees them change.
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

namespace emulator {

template <class T>
__forceinline__ Bits to_bits(T value) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "warp exchanges and atomics move 4 or 8 bytes");
  if constexpr (sizeof(T) == 4) return __builtin_bit_cast(unsigned, value);
  else return __builtin_bit_cast(Bits, value);
}

template <class T>
__forceinline__ T from_bits(Bits bits) {
  if constexpr (sizeof(T) == 4) return __builtin_bit_cast(T, unsigned(bits));
  else return __builtin_bit_cast(T, bits);
}

__forceinline__ void launch_bounds(int threads, int = 0, int = 0) { emulator_limit_threads(threads); }

__forceinline__ int all_agreed(BarrierTally tally) { return tally.agreed == tally.arrived; }

}  // namespace emulator

#include "emulated_math.h"

#define __syncthreads() ((void)::emulator::emulator_barrier(__COUNTER__, false))
#define __syncthreads_count(...) (::emulator::emulator_barrier(__COUNTER__, int(__VA_ARGS__)).agreed)
#define __syncthreads_or(...) int(__syncthreads_count(__VA_ARGS__) != 0)
#define __syncthreads_and(...) ::emulator::all_agreed(::emulator::emulator_barrier(__COUNTER__, int(__VA_ARGS__)))

__forceinline__ void __threadfence() { emulator::emulator_fence(); }
__forceinline__ void __syncwarp(unsigned mask = ~0u) { emulator::emulator_sync_warp(mask); }
__forceinline__ unsigned __ballot_sync(unsigned mask, int vote) { return emulator::emulator_ballot(mask, vote); }
__forceinline__ int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
__forceinline__ int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T>
__forceinline__ unsigned __match_any_sync(unsigned mask, T value) {
  return emulator::emulator_match(mask, emulator::to_bits(+value));
}

// The unary plus promotes a narrow integer, as CUDA's overloads do, and refuses a struct.
#define EMULATOR_SHUFFLE(name, mode)                                                                    \
  template <class T>                                                                                    \
  __forceinline__ auto name(unsigned mask, T value, int argument, int width = 32) {                     \
    using namespace emulator;                                                                           \
    return from_bits<decltype(+value)>(emulator_shuffle(mask, mode, to_bits(+value), argument, width)); \
  }
EMULATOR_SHUFFLE(__shfl_sync, Shuffle::Index)
EMULATOR_SHUFFLE(__shfl_up_sync, Shuffle::Up)
EMULATOR_SHUFFLE(__shfl_down_sync, Shuffle::Down)
EMULATOR_SHUFFLE(__shfl_xor_sync, Shuffle::Xor)

// Overloads, not templates: a type that CUDA lacks must fail to compile here too.
#define EMULATOR_ATOMIC(name, T, result, ...)                             \
  __forceinline__ T name(T* address, __VA_ARGS__) {                       \
    using namespace emulator;                                             \
    const T old = from_bits<T>(emulator_atomic_load(address, sizeof(T))); \
    emulator_atomic_store(address, sizeof(T), to_bits<T>(result));        \
    return old;                                                           \
  }
#define EMULATOR_ORDER_ATOMICS(T)                                   \
  EMULATOR_ATOMIC(atomicMin, T, value < old ? value : old, T value) \
  EMULATOR_ATOMIC(atomicMax, T, value > old ? value : old, T value) \
  EMULATOR_ATOMIC(atomicAnd, T, old & value, T value)               \
  EMULATOR_ATOMIC(atomicOr, T, old | value, T value)                \
  EMULATOR_ATOMIC(atomicXor, T, old ^ value, T value)
#define EMULATOR_INTEGER_ATOMICS(T)                               \
  EMULATOR_ORDER_ATOMICS(T)                                       \
  EMULATOR_ATOMIC(atomicAdd, T, Bits(old) + Bits(value), T value) \
  EMULATOR_ATOMIC(atomicExch, T, value, T value)                  \
  EMULATOR_ATOMIC(atomicCAS, T, old == expected ? value : old, T expected, T value)
EMULATOR_INTEGER_ATOMICS(int)
EMULATOR_INTEGER_ATOMICS(unsigned)
EMULATOR_INTEGER_ATOMICS(unsigned long long)
EMULATOR_ORDER_ATOMICS(long long)
EMULATOR_ATOMIC(atomicSub, int, Bits(old) - Bits(value), int value)
EMULATOR_ATOMIC(atomicSub, unsigned, old - value, unsigned value)
EMULATOR_ATOMIC(atomicExch, float, value, float value)
EMULATOR_ATOMIC(atomicAdd, float, old + value, float value)
EMULATOR_ATOMIC(atomicAdd, double, old + value, double value)

namespace emulator {
template <class T>
struct Exactly {
  using Type = T;
};
}  // namespace emulator

template <class T>
__forceinline__ T __ldg(const T* address) { return *address; }
template <class T>
__forceinline__ T __ldcs(const T* address) { return *address; }
template <class T>
__forceinline__ T __ldcg(const T* address) { return *address; }
template <class T>
__forceinline__ void __stcs(T* address, typename emulator::Exactly<T>::Type value) { *address = value; }

__forceinline__ void* memset(void* to, int byte, size_t size) {
  emulator::emulator_check_bytes(to, size, true);
  return __builtin_memset(to, byte, size);
}

__forceinline__ void* memcpy(void* to, const void* from, size_t size) {
  emulator::emulator_check_bytes(from, size, false);
  emulator::emulator_check_bytes(to, size, true);
  return __builtin_memcpy(to, from, size);
}

extern "C" int printf(const char* format, ...);

#include "emulated_entry.h"
