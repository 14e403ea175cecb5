// A host body for every function of kernels/ptx.cuh, which defines `Half` and then includes this file.
#pragma once

__forceinline__ double widen(float x) { return x; }
__forceinline__ float narrow(double x) { return float(x); }
__forceinline__ float quick_sqrt(float x) { return sqrtf(fabsf(x) < 0x1p-126f ? copysignf(0, x) : x); }
__forceinline__ Half to_half(float x) { return {emulator::emulator_to_half(x)}; }
__forceinline__ float to_float(Half h) { return emulator::emulator_from_half(h.bits); }
__forceinline__ unsigned shared_address(const void* p) { return emulator::emulator_shared_address(p); }

__forceinline__ void copy_async(void* to, const void* from, bool valid) {
  emulator::emulator_copy_async(to, from, valid);
}

__forceinline__ void copy_commit() { emulator::emulator_copy_commit(); }

template <int Pending>
__forceinline__ void copy_wait() {
  emulator::emulator_copy_wait(Pending);
}

__forceinline__ void load_matrices(unsigned (&r)[4], const void* row) { emulator::emulator_load_matrices(r, row); }

__forceinline__ void mma(float* c, const unsigned (&a)[4], unsigned b0, unsigned b1) {
  emulator::emulator_mma(c, a, b0, b1);
}

#ifdef GPUCLUST_WGMMA

__forceinline__ void wgmma_publish() { emulator::emulator_wgmma_publish(); }

template <int Count>
__forceinline__ void pin_registers(float (&)[Count]) {}

template <int Count>
__forceinline__ void wgmma_begin(float (&c)[Count]) {
  emulator::emulator_wgmma_begin(c, Count);
}

__forceinline__ void wgmma_commit() {}

template <int Count>
__forceinline__ void wgmma_finish(float (&c)[Count]) {
  emulator::emulator_wgmma_finish(c);
}

__forceinline__ unsigned long long swizzled_descriptor(const Half* p) {
  return (shared_address(p) & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

__forceinline__ void wgmma(float (&c)[32], const Half* a, const Half* b) { emulator::emulator_wgmma(c, a, b); }
__forceinline__ void wgmma(float (&c)[64], const Half* a, const Half* b) { emulator::emulator_wgmma(c, a, b); }

#endif  // GPUCLUST_WGMMA
