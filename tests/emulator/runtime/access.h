// Checks one load or store for bounds, alignment, races and uninitialised shared memory.
// Kernels are compiled with -fsanitize but not linked to the sanitisers' libraries: the hooks here receive the calls.
#pragma once

#include "../include/runtime_calls.h"
#include "regions.h"

inline bool checks_enabled;

[[noreturn]] __attribute__((noinline)) inline void fail_race(const Region& region, size_t offset, Mark mark,
                                                             Mark earlier, const Stamp& stamp) {
  static const char* const names[] = {"read", "write", "volatile read", "atomic or volatile write"};
  char culprit[32] = "another block";
  if (stamp.time >= block_clock.start) {
    const uint32_t others = stamp.warp == current_warp() ? stamp.lanes & ~(1u << current_lane()) : stamp.lanes;
    if (stamp.warp == kSeveralWarps) snprintf(culprit, sizeof culprit, "several warps");
    else snprintf(culprit, sizeof culprit, "thread %d", stamp.warp * kLanes + __builtin_ctz(others));
  }
  fail("%s race: %s after %s by %s, at offset %zu of %zu bytes", region.is_shared ? "shared" : "global", names[mark],
       names[earlier], culprit, offset, region.size);
}

// Two accesses conflict if one writes and one is plain.
constexpr bool conflict(Mark a, Mark b) {
  return (a == kWrite || a == kSyncWrite || b == kWrite || b == kSyncWrite) && (a <= kWrite || b <= kWrite);
}

template <Mark mark, Mark earlier>
inline void check_against(const Region& region, const Page& page, size_t cell, size_t offset) {
  if (conflict(mark, earlier) && page.marks[earlier] && !is_ordered(page.marks[earlier][cell], region.is_shared))
    fail_race(region, offset, mark, earlier, page.marks[earlier][cell]);
}

// A struct is copied with its padding, which nobody writes, so only every eighth byte of one must be initialised.
template <Mark mark>
inline void record(Region& region, const void* address, size_t bytes, bool may_hold_padding = false) {
  const size_t first = uintptr_t(address) - region.start;
  region.for_each_cell(address, bytes, [&](Page& page, size_t cell, size_t offset) {
    if (region.is_shared) {
      if (page.time_of(kCopyInFlight, cell) >= block_clock.start)
        fail("shared race: access at offset %zu while a copy_async is in flight", offset);
      if (mark != kWrite && page.time_of(kWrite, cell) < block_clock.start &&
          !(may_hold_padding && (offset - first) % 8))
        fail("read of uninitialised shared memory at offset %zu of %zu bytes", offset, region.size);
    }
    check_against<mark, kWrite>(region, page, cell, offset);
    check_against<mark, kRead>(region, page, cell, offset);
    check_against<mark, kSyncWrite>(region, page, cell, offset);
    check_against<mark, kSyncRead>(region, page, cell, offset);
    add_current_thread(page.stamp(mark, cell), region.is_shared);
  });
}

inline void check_promised_alignment(const Region& region, size_t alignment) {
  if (alignment > region.alignment)
    fail("misaligned %zu-byte access: the __shared__ array needs __align__(%zu)", alignment, alignment);
}

// `alignment` is 1 for a struct or a run of bytes.
template <Mark mark>
__attribute__((noinline)) void check_access(const void* address, size_t bytes, size_t alignment) {
  constexpr bool reads = mark == kRead || mark == kSyncRead;
  stop_if_out_of_time();
  Region* region = find_region(address, bytes);
  if (!region) {
    if (bytes == 0 || uintptr_t(address) - image_start < image_size) return;
    fail_out_of_bounds(address, bytes, reads ? "read" : "write");
  }
  // A struct of two doubles also arrives as a 16-byte access; the alignment sanitiser covers the vector types.
  if (uintptr_t(address) & (std::min<size_t>(alignment, 8) - 1)) fail("misaligned %zu-byte access", bytes);
  check_promised_alignment(*region, alignment);
  record<mark>(*region, address, bytes, alignment == 1 || bytes > 8);
}

inline void note_acquire() { block_clock.acquired = now + 1; }
inline void note_release() { block_clock.released = block_clock.fenced; }

// In shared memory, volatile excuses no race.
template <Mark plain, Mark sync>
void check_volatile(const void* address, size_t bytes) {
  maybe_preempt();
  const Region* region = find_region(address, bytes);
  if (region && region->is_shared) return check_access<plain>(address, bytes, bytes);
  check_access<sync>(address, bytes, bytes);
  if (sync == kSyncRead) note_acquire();
  else note_release();
}

#define ACCESS_HOOK(name, check, ...)              \
  EXPORT void name(void* address, ##__VA_ARGS__) { \
    if (is_local(address)) return;                 \
    NOTE_CALL_SITE();                              \
    check;                                         \
  }
#define SIZED_HOOKS(bytes)                                                                     \
  ACCESS_HOOK(__tsan_read##bytes, check_access<kRead>(address, bytes, bytes))                  \
  ACCESS_HOOK(__tsan_write##bytes, check_access<kWrite>(address, bytes, bytes))                \
  ACCESS_HOOK(__tsan_volatile_read##bytes, (check_volatile<kRead, kSyncRead>(address, bytes))) \
  ACCESS_HOOK(__tsan_volatile_write##bytes, (check_volatile<kWrite, kSyncWrite>(address, bytes)))
SIZED_HOOKS(1)
SIZED_HOOKS(2)
SIZED_HOOKS(4)
SIZED_HOOKS(8)
SIZED_HOOKS(16)
ACCESS_HOOK(__tsan_read_range, check_access<kRead>(address, bytes, 1), size_t bytes)
ACCESS_HOOK(__tsan_write_range, check_access<kWrite>(address, bytes, 1), size_t bytes)
EXPORT void __tsan_init() {}

#define FAULT_HOOK(name, message)       \
  EXPORT void __ubsan_handle_##name() { \
    NOTE_CALL_SITE();                   \
    fail(message);                      \
  }
FAULT_HOOK(type_mismatch_v1, "misaligned access")
FAULT_HOOK(out_of_bounds, "out-of-bounds array index")
FAULT_HOOK(add_overflow, "signed overflow in an addition")
FAULT_HOOK(sub_overflow, "signed overflow in a subtraction")
FAULT_HOOK(mul_overflow, "signed overflow in a multiplication")
FAULT_HOOK(negate_overflow, "signed overflow in a negation")
FAULT_HOOK(divrem_overflow, "integer division by zero, or signed overflow in a division")
FAULT_HOOK(shift_out_of_bounds, "shift by a negative count, or by the type's width or more")

namespace emulator {

EXPORT void emulator_check_bytes(const void* address, unsigned long size, bool is_write) {
  if (!checks_enabled || is_local(address)) return;
  NOTE_CALL_SITE();
  if (is_write) check_access<kWrite>(address, size, 1);
  else check_access<kRead>(address, size, 1);
}

EXPORT Bits emulator_atomic_load(void* address, int size) {
  NOTE_CALL_SITE();
  if (is_local(address)) fail("atomic on a thread's local memory");
  maybe_preempt();
  if (checks_enabled) check_access<kSyncWrite>(address, size, size);
  note_acquire();
  note_release();
  return size == 4 ? *static_cast<unsigned*>(address) : *static_cast<Bits*>(address);
}

EXPORT void emulator_atomic_store(void* address, int size, Bits value) {
  if (size == 4) *static_cast<unsigned*>(address) = value;
  else *static_cast<Bits*>(address) = value;
}

EXPORT void emulator_fence() { block_clock.fenced = ++now; }

}  // namespace emulator
