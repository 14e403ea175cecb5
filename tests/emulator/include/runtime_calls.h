// The calls that a compiled kernel makes into the runtime library. Both sides include this file.
// Anything long lives behind one of these calls, so that it is compiled once and not once per kernel.
#pragma once

namespace emulator {

using Bits = unsigned long long;

enum class Shuffle { Index, Up, Down, Xor };
enum class Rounding { Down, Up };

struct BarrierTally {
  int arrived;
  int agreed;
};

extern "C" {

extern char emulator_dynamic_shared[];

void emulator_limit_threads(int most);
BarrierTally emulator_barrier(int site, bool predicate);
void emulator_fence();

void emulator_sync_warp(unsigned mask);
Bits emulator_shuffle(unsigned mask, Shuffle mode, Bits value, int argument, int width);
unsigned emulator_ballot(unsigned mask, bool predicate);
unsigned emulator_match(unsigned mask, Bits value);

// No other thread runs between the load and the store, which makes the pair atomic.
Bits emulator_atomic_load(void* address, int size);
void emulator_atomic_store(void* address, int size, Bits value);
void emulator_check_bytes(const void* address, unsigned long size, bool is_write);

float emulator_add_rounded(float a, float b, Rounding direction);
float emulator_narrow_rounded(double x, Rounding direction);
unsigned short emulator_to_half(float x);
float emulator_from_half(unsigned short bits);

unsigned emulator_shared_address(const void* pointer);
void emulator_copy_async(void* to, const void* from, bool valid);
void emulator_copy_commit();
void emulator_copy_wait(int pending);
void emulator_load_matrices(unsigned* registers, const void* row);
void emulator_mma(float* c, const unsigned* a, unsigned b0, unsigned b1);
void emulator_wgmma_publish();
void emulator_wgmma_begin(float* c, int count);
void emulator_wgmma(float* c, const void* a, const void* b);
void emulator_wgmma_finish(float* c);

}  // extern "C"
}  // namespace emulator
