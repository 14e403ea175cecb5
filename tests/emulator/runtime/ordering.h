// Decides whether an earlier access is ordered before what the running thread does now.
// One logical clock ticks at every synchronisation, and each access is stamped with its time and its threads.
// Barriers and __syncwarp order memory; shuffles and votes do not.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "scheduler.h"

using Time = uint32_t;

// Accesses of one kind to one place that are not ordered among themselves. Time 0 means none.
struct Stamp {
  Time time;
  uint32_t lanes;
  int warp;

  int first_thread() const { return warp * kLanes + __builtin_ctz(lanes); }
};

constexpr int kSeveralWarps = -1;

struct WarpClock {
  Time all_synced;
  Time synced[kLanes][kLanes];  // Lane a has seen whatever lane b did before synced[a][b].
};

// A block hands data over with __threadfence and then an atomic or volatile write. This is tracked per block,
// not per thread and address, so a kernel that fences can hide a race.
struct BlockClock {
  Time start, barrier, fenced, released, acquired;
};

inline Time now;
inline BlockClock block_clock;
inline WarpClock warp_clocks[kMaxWarps];
inline std::vector<BlockClock> releasing_blocks;

inline void reset_clocks() {
  now = 0;
  block_clock = {};
  releasing_blocks.clear();
  memset(warp_clocks, 0, (thread_count + kLanes - 1) / kLanes * sizeof(WarpClock));
}

inline void start_block_clock() {
  if (block_clock.released) releasing_blocks.push_back(block_clock);
  ++now;
  block_clock = {now, now, 0, 0, 0};
}

inline void order_lanes(uint32_t lanes) {
  WarpClock& clock = warp_clocks[current_warp()];
  ++now;
  if (lanes == ~0u) {
    clock.all_synced = now;
    return;
  }
  Time pooled[kLanes];
  for (int b = 0; b < kLanes; ++b) pooled[b] = lanes >> b & 1 ? now : 0;
  for (uint32_t rest = lanes; rest; rest &= rest - 1)
    for (int b = 0; b < kLanes; ++b) pooled[b] = std::max(pooled[b], clock.synced[__builtin_ctz(rest)][b]);
  for (uint32_t rest = lanes; rest; rest &= rest - 1) memcpy(clock.synced[__builtin_ctz(rest)], pooled, sizeof pooled);
}

inline bool ordered_within_warp(const Stamp& stamp) {
  const WarpClock& clock = warp_clocks[stamp.warp];
  if (stamp.time < clock.all_synced) return true;
  for (uint32_t others = stamp.lanes & ~(1u << current_lane()); others; others &= others - 1)
    if (stamp.time >= clock.synced[current_lane()][__builtin_ctz(others)]) return false;
  return true;
}

__attribute__((noinline)) inline bool handed_over(Time time) {
  if (time >= block_clock.start) return time < block_clock.released;
  auto block = std::partition_point(releasing_blocks.begin(), releasing_blocks.end(),
                                    [time](const BlockClock& earlier) { return earlier.released <= time; });
  return block != releasing_blocks.end() && block->start <= time;
}

// Shared memory starts afresh in every block, so there an earlier block's stamp counts as none.
inline bool is_ordered(const Stamp& stamp, bool is_shared) {
  if (stamp.time >= block_clock.start) {
    if (stamp.time < block_clock.barrier) return true;
    if (stamp.warp == current_warp() && ordered_within_warp(stamp)) return true;
  } else if (is_shared || stamp.time == 0) {
    return true;
  }
  return !is_shared && stamp.time < block_clock.acquired && handed_over(stamp.time);
}

// An ordered stamp can be forgotten: whatever follows this access follows that one too.
inline void add_current_thread(Stamp& stamp, bool is_shared) {
  if (is_ordered(stamp, is_shared)) stamp = {now, 1u << current_lane(), current_warp()};
  else if (stamp.warp == current_warp()) stamp.lanes |= 1u << current_lane();
  else stamp.warp = kSeveralWarps;
}
