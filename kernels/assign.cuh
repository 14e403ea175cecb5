// What the stages of an assignment share.
//
// Each row keeps a margin: how much nearer than any other its centre provably is, in the frame. Moving centres wear
// it down (Hamerly, 2010). Rows with none left pass through queues, from the cheapest screen to the exact search,
// and each stage settles those that it can. Counts stay on the device, so a stage's grid covers the worst case.
#pragma once
#include "common.cuh"

struct Verdicts {
  int* labels;
  float* margins;
};

// A row in doubt has this many ints: its count of candidates, then the first of them.
constexpr int CANDIDATE_SLOTS = 8;

// The two least scores seen, and whose the least is. Of equal scores, the lower index wins.
template <class Score>
struct BestTwo {
  Score best = infinity(), second = infinity();
  int winner = 0;

  // Indices must rise from call to call.
  __device__ __forceinline__ void offer(Score score, int index) {
    second = min(second, max(score, best));
    winner = score < best ? index : winner;
    best = min(score, best);
  }

  __device__ __forceinline__ void merge(const BestTwo& other) {
    second = min(min(second, other.second), max(best, other.best));
    if (other.best < best || (other.best == best && other.winner < winner)) winner = other.winner;
    best = min(best, other.best);
  }

  // Leaves each run of `Lanes` lanes with its joint result.
  template <int Lanes>
  __device__ __forceinline__ void merge_lanes() {
#pragma unroll
    for (int step = Lanes / 2; step; step /= 2)
      merge({__shfl_xor_sync(FULL_WARP, best, step), __shfl_xor_sync(FULL_WARP, second, step),
             __shfl_xor_sync(FULL_WARP, winner, step)});
  }
};

// The margin between two float64 distances that are not yet in the frame.
__device__ inline float margin_between(double near, double far, const Frame& frame) {
  return (float)fmin((far * (1 - SAFETY) - near * (1 + SAFETY)) * frame.scale - 2 * frame.floor, 1e38);
}
