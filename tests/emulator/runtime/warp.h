// Warp-wide operations. Lanes meet when all that the mask names, bar those that have exited, wait with the same
// mask and operation; the operation then runs once, over the requests that they left on their stacks.
#pragma once

#include "../include/runtime_calls.h"
#include "ordering.h"

using WarpOperation = void (*)(void* const* requests, uint32_t lanes);

struct Warp {
  uint32_t living, waiting;
  uint32_t masks[kLanes];
  WarpOperation operations[kLanes];
  void* requests[kLanes];
};

inline Warp warps[kMaxWarps];

#define FOR_EACH_LANE(lane, lanes)          \
  for (int lane = 0; lane < kLanes; ++lane) \
    if ((lanes) >> lane & 1)

inline void reset_warps() {
  for (int first = 0; first < thread_count; first += kLanes) {
    warps[first / kLanes].living = ~0u >> std::max(0, first + kLanes - thread_count);
    warps[first / kLanes].waiting = 0;
  }
}

inline void run_if_all_met(Warp& warp, int waiting_lane) {
  const uint32_t mask = warp.masks[waiting_lane], lanes = mask & warp.living;
  const WarpOperation operation = warp.operations[waiting_lane];
  if (lanes & ~warp.waiting) return;
  FOR_EACH_LANE(lane, lanes) {
    if (warp.masks[lane] != mask || warp.operations[lane] != operation) return;
  }
  operation(warp.requests, lanes);
  warp.waiting &= ~lanes;
  for (int i = 0; i < kLanes; ++i) {
    const int lane = order == Order::Reverse ? i : kLanes - 1 - i;
    if (lanes >> lane & 1) ready.push_front(current_warp() * kLanes + lane);
  }
}

inline void meet(uint32_t mask, WarpOperation operation, void* request) {
  Warp& warp = warps[current_warp()];
  const int lane = current_lane();
  if (!(mask >> lane & 1)) fail("the mask %#x of a warp operation leaves out the calling lane", mask);
  warp.masks[lane] = mask;
  warp.operations[lane] = operation;
  warp.requests[lane] = request;
  warp.waiting |= 1u << lane;
  run_if_all_met(warp, lane);
  suspend();
}

inline void leave_warp() {
  Warp& warp = warps[current_warp()];
  warp.living &= ~(1u << current_lane());
  if (!warp.waiting) return;
  FOR_EACH_LANE(lane, warp.waiting) run_if_all_met(warp, lane);
}

namespace emulator {

struct Exchange {
  Bits given;
  int source;
  Bits result;
};

inline Exchange& exchange_at(void* const* requests, int lane) { return *static_cast<Exchange*>(requests[lane]); }

inline Bits exchange(uint32_t mask, WarpOperation operation, Bits value, int source = 0) {
  Exchange request{value, source, 0};
  meet(mask, operation, &request);
  return request.result;
}

// What an absent lane supplies is undefined, so it reads as NaN or -1. The mode keeps unlike shuffles from meeting.
template <Shuffle mode>
void shuffle_lanes(void* const* requests, uint32_t lanes) {
  FOR_EACH_LANE(lane, lanes) {
    Exchange& request = exchange_at(requests, lane);
    request.result = lanes >> request.source & 1 ? exchange_at(requests, request.source).given : ~0ull;
  }
}

inline void count_votes(void* const* requests, uint32_t lanes) {
  Bits votes = 0;
  FOR_EACH_LANE(lane, lanes) votes |= exchange_at(requests, lane).given << lane;
  FOR_EACH_LANE(lane, lanes) exchange_at(requests, lane).result = votes;
}

inline void match_values(void* const* requests, uint32_t lanes) {
  FOR_EACH_LANE(lane, lanes) {
    Exchange& request = exchange_at(requests, lane);
    FOR_EACH_LANE(other, lanes) request.result |= Bits(exchange_at(requests, other).given == request.given) << other;
  }
}

// The mask decides, not who is left: a lane that has exited is ordered only if the mask names it.
inline void synchronise_lanes(void* const*, uint32_t lanes) {
  order_lanes(warps[current_warp()].masks[__builtin_ctz(lanes)]);
}

EXPORT Bits emulator_shuffle(unsigned mask, Shuffle mode, Bits value, int argument, int width) {
  NOTE_CALL_SITE();
  if (width < 1 || width > kLanes || width & (width - 1)) fail("shuffle width %d is no power of two up to 32", width);
  const int lane = current_lane(), first = lane / width * width, end = first + width, step = argument & (kLanes - 1);
  switch (mode) {
    case Shuffle::Index:
      return exchange(mask, shuffle_lanes<Shuffle::Index>, value, first + step % width);
    case Shuffle::Up:
      return exchange(mask, shuffle_lanes<Shuffle::Up>, value, lane - step >= first ? lane - step : lane);
    case Shuffle::Down:
      return exchange(mask, shuffle_lanes<Shuffle::Down>, value, lane + step < end ? lane + step : lane);
    default:
      return exchange(mask, shuffle_lanes<Shuffle::Xor>, value, (lane ^ step) < end ? lane ^ step : lane);
  }
}

EXPORT unsigned emulator_ballot(unsigned mask, bool predicate) {
  NOTE_CALL_SITE();
  return exchange(mask, count_votes, predicate);
}

EXPORT unsigned emulator_match(unsigned mask, Bits value) {
  NOTE_CALL_SITE();
  return exchange(mask, match_values, value);
}

EXPORT void emulator_sync_warp(unsigned mask) {
  NOTE_CALL_SITE();
  meet(mask, synchronise_lanes, nullptr);
}

}  // namespace emulator
