// Resolves an address to the region that holds it: a live device allocation or the block's shared memory.
#pragma once

#include <map>

#include "shadow.h"

constexpr size_t kMostDynamicShared = 256 << 10;

extern "C" {
// Every `extern __shared__` array names this buffer.
__attribute__((visibility("default"), aligned(1024))) char emulator_dynamic_shared[kMostDynamicShared];
}

// Never destroyed, because Python may free an array while the process exits.
inline auto& allocations = *new std::map<uintptr_t, Region>;
inline std::vector<Region> shared_regions;
inline std::vector<Region*> touched_regions;
inline int current_device;

// The kernel's own library, which holds its constant tables and __device__ variables.
inline uintptr_t image_start, image_size;

constexpr size_t kRecentCount = 1024;
inline Region* recent_regions[kRecentCount];

EXPORT void emulator_register(uintptr_t start, size_t size, int device) {
  allocations[start] = {start, size, device, false, 0, 16, nullptr};
}

EXPORT void emulator_unregister(uintptr_t start) { allocations.erase(start); }

__attribute__((noinline)) inline Region* search_regions(uintptr_t address, size_t bytes) {
  Region* found = nullptr;
  for (Region& region : shared_regions)
    if (region.holds(address, bytes)) found = &region;
  if (!found) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin() || !(--after)->second.holds(address, bytes)) return nullptr;
    found = &after->second;
    if (found->device != current_device)
      fail("access to memory of device %d from device %d", found->device, current_device);
  }
  if (!found->pages) {
    found->pages = arena.make<Page>(found->size / kPageBytes + 1);
    touched_regions.push_back(found);
  }
  return found;
}

inline Region* find_region(const void* pointer, size_t bytes) {
  const uintptr_t address = uintptr_t(pointer);
  Region*& recent = recent_regions[address / 256 % kRecentCount];
  if (!recent || !recent->holds(address, bytes)) recent = search_regions(address, bytes);
  return recent;
}

[[noreturn]] inline void fail_out_of_bounds(const void* pointer, size_t bytes, const char* verb) {
  constexpr long kNearby = 4096;
  const uintptr_t address = uintptr_t(pointer);
  if (address < kNearby) fail("out-of-bounds %s through a null pointer", verb);
  const Region* nearest = nullptr;
  long least = kNearby;
  auto consider = [&](const Region& region) {
    const long gap = std::max(long(region.start - address), long(address - region.start - region.size));
    if (gap < least) least = gap, nearest = &region;
  };
  for (const Region& region : shared_regions) consider(region);
  for (const auto& entry : allocations) consider(entry.second);
  if (!nearest) fail("out-of-bounds %s of %zu bytes at %p, far from any live allocation", verb, bytes, pointer);
  fail("out-of-bounds %s of %zu bytes at offset %ld of the nearest live %s memory, which has %zu bytes", verb, bytes,
       long(address - nearest->start), nearest->is_shared ? "shared" : "global", nearest->size);
}

// For the operands of PTX instructions, which name their memory space and need natural alignment.
inline Region& require_region(const void* pointer, size_t bytes, bool shared, const char* operand) {
  Region* region = find_region(pointer, bytes);
  if (!region) fail_out_of_bounds(pointer, bytes, operand);
  if (region->is_shared != shared) fail("%s is not in %s memory", operand, shared ? "shared" : "global");
  if (uintptr_t(pointer) % bytes) fail("misaligned %s", operand);
  return *region;
}

// One past the end of an array is a valid address too.
inline unsigned shared_address_of(const void* pointer) {
  for (const size_t slack : {0, 1})
    for (const Region& region : shared_regions)
      if (const size_t offset = uintptr_t(pointer) - region.start; offset < region.size + slack)
        return region.shared_address + offset;
  fail("out-of-bounds pointer where a shared-memory address is needed");
}

inline void forget_shadows() {
  for (Region* region : touched_regions) region->pages = nullptr;
  touched_regions.clear();
  memset(recent_regions, 0, sizeof recent_regions);
  arena.reset();
}
