// cp.async. The destination is spoilt at once and the data lands only at the wait that demands it.
#pragma once

#include "access.h"

struct PendingCopy {
  void* to;
  const void* from;  // Null for a copy of zeros.
  int group;
};

struct CopyQueue {
  std::vector<PendingCopy> copies;
  int open_group;
};

inline CopyQueue copy_queues[kMaxThreads];

inline void reset_copies(int thread) {
  copy_queues[thread].copies.clear();
  copy_queues[thread].open_group = 0;
}

inline void mark_in_flight(Region& region, void* to, Time time) {
  region.for_each_cell(to, 16, [time](Page& page, size_t cell, size_t) {
    page.stamp(kCopyInFlight, cell).time = time;
  });
}

inline void land(const PendingCopy& copy) {
  if (checks_enabled) {
    Region& region = *find_region(copy.to, 16);
    mark_in_flight(region, copy.to, 0);
    record<kWrite>(region, copy.to, 16);
    if (copy.from) record<kRead>(*find_region(copy.from, 16), copy.from, 16);
  }
  if (copy.from) memcpy(copy.to, copy.from, 16);
  else memset(copy.to, 0, 16);
}

namespace emulator {

EXPORT unsigned emulator_shared_address(const void* pointer) {
  NOTE_CALL_SITE();
  return shared_address_of(pointer);
}

EXPORT void emulator_copy_async(void* to, const void* from, bool valid) {
  NOTE_CALL_SITE();
  if (checks_enabled) {
    Region& region = require_region(to, 16, true, "copy_async destination");
    check_promised_alignment(region, 16);
    record<kWrite>(region, to, 16);
    mark_in_flight(region, to, now);
    if (valid) record<kRead>(require_region(from, 16, false, "copy_async source"), from, 16);
  }
  memset(to, 0xff, 16);
  CopyQueue& queue = copy_queues[current];
  queue.copies.push_back({to, valid ? from : nullptr, queue.open_group});
}

EXPORT void emulator_copy_commit() { ++copy_queues[current].open_group; }

EXPORT void emulator_copy_wait(int pending) {
  NOTE_CALL_SITE();
  CopyQueue& queue = copy_queues[current];
  auto next = queue.copies.begin();
  for (; next != queue.copies.end() && next->group < queue.open_group - pending; ++next) land(*next);
  queue.copies.erase(queue.copies.begin(), next);
}

}  // namespace emulator
