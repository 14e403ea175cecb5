// __syncthreads and its voting forms. Every thread that has not exited must wait at the same call.
#pragma once

#include "../include/runtime_calls.h"
#include "ordering.h"

struct Barrier {
  int living, waiting, agreed, site;
  bool holds[kMaxThreads];
  emulator::BarrierTally last;
};

inline Barrier barrier;

// When each thread last called wgmma_publish, and the latest such call that a barrier has followed.
inline Time published[kMaxThreads], published_to_block[kMaxThreads];

inline void reset_barrier() {
  barrier = {};
  barrier.living = thread_count;
  std::fill_n(published, thread_count, 0);
  std::fill_n(published_to_block, thread_count, 0);
}

inline void open_barrier_if_full() {
  if (barrier.waiting == 0 || barrier.waiting < barrier.living) return;
  barrier.last = {barrier.waiting, barrier.agreed};
  barrier.waiting = barrier.agreed = 0;
  block_clock.barrier = ++now;
  std::copy_n(published, thread_count, published_to_block);
  for (int i = 0; i < thread_count; ++i) {
    const int thread = order == Order::Reverse ? thread_count - 1 - i : i;
    if (std::exchange(barrier.holds[thread], false)) ready.push_back(thread);
  }
}

inline void leave_barriers() {
  --barrier.living;
  open_barrier_if_full();
}

namespace emulator {

EXPORT BarrierTally emulator_barrier(int site, bool predicate) {
  NOTE_CALL_SITE();
  if (barrier.waiting && site != barrier.site) fail("divergent barrier: other threads wait at another __syncthreads");
  barrier.site = site;
  barrier.holds[current] = true;
  barrier.agreed += predicate;
  ++barrier.waiting;
  open_barrier_if_full();
  suspend();
  // The next barrier cannot open, and overwrite this tally, before this thread has reached it.
  return barrier.last;
}

}  // namespace emulator
