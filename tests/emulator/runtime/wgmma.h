// wgmma.m64nNk16 on tiles in the 128-byte swizzle. A call only queues its product. The operands are read and
// multiplied at wgmma_finish, and until then the accumulators hold NaN, so using either too early shows.
#pragma once

#include "barrier.h"
#include "mma.h"

constexpr int kWarpGroup = 128;
constexpr int kRowBytes = 128;
constexpr int kMostAccumulators = 64;

struct Operand {
  const char* pointer;
  unsigned address;

  // One of the two runs of eight halves that a row supplies. Address bits 7-9 are XORed into bits 4-6.
  const char* chunk(int row, int which) const {
    const unsigned linear = address + row * kRowBytes + which * 16;
    return pointer - address + (linear ^ (linear >> 3 & 0x70));
  }

  void decode(int first_row, int rows, float (*to)[kDepth]) const {
    for (int row = 0; row < rows; ++row)
      for (int which = 0; which < 2; ++which) {
        const auto* halves = reinterpret_cast<const unsigned short*>(chunk(first_row + row, which));
        for (int k = 0; k < 8; ++k) to[row][8 * which + k] = half_to_float(halves[k]);
      }
  }
};

struct Product {
  Operand a, b;
  Time issued;
};

// The calls on one array of accumulators between wgmma_begin and wgmma_finish.
struct Run {
  float* c;
  int count;
  float sums[kMostAccumulators];
  std::vector<Product> products;
};

inline std::vector<Run> open_runs[kMaxThreads];

inline Run* find_run(const float* c) {
  for (Run& run : open_runs[current])
    if (run.c == c) return &run;
  return nullptr;
}

inline Operand operand_at(const void* pointer) {
  const unsigned address = shared_address_of(pointer);
  if (address % 1024 >= kRowBytes || address % (2 * kDepth))
    fail("misaligned wgmma operand: shared address %u is not at a multiple of 16 columns in row 0 of a "
         "1024-byte-aligned tile", address);
  return {static_cast<const char*>(pointer), address};
}

// The warp group's threads divide the checking of the operands, each warp taking its own rows of A.
inline void check_operands(const Product& product, int count) {
  auto check_share = [&](const Operand& operand, int rows) {
    for (int i = current % kWarpGroup; i < 2 * rows; i += kWarpGroup) {
      const char* chunk = operand.chunk(i / 2, i % 2);
      Region& region = require_region(chunk, 16, true, "wgmma operand");
      record<kRead>(region, chunk, 16);
      region.for_each_cell(chunk, 16, [&](Page& page, size_t cell, size_t) {
        const Stamp& write = page.stamp(kWrite, cell);
        if (write.time >= product.issued) fail("shared race: a wgmma operand was overwritten before wgmma_finish");
        if (write.time >= published_to_block[write.first_thread()])
          fail("thread %d wrote a wgmma operand with no wgmma_publish and barrier after it", write.first_thread());
      });
    }
  };
  check_share(product.a, 64);
  check_share(product.b, 2 * count);
}

inline void multiply_runs(void* const* requests, uint32_t lanes) {
  require_whole_warp(lanes, "wgmma");
  auto run = [requests](int lane) { return static_cast<Run*>(requests[lane]); };
  auto same_operands = [](const Product& x, const Product& y) {
    return x.a.pointer == y.a.pointer && x.b.pointer == y.b.pointer;
  };
  const std::vector<Product>& products = run(0)->products;
  for (int lane = 1; lane < kLanes; ++lane) {
    const std::vector<Product>& own = run(lane)->products;
    if (!std::equal(own.begin(), own.end(), products.begin(), products.end(), same_operands))
      fail("divergent wgmma: the lanes of a warp named different operands");
  }
  const int count = run(0)->count;
  for (const Product& product : products) {
    float a[16][kDepth], b[2 * kMostAccumulators][kDepth];
    product.a.decode(current_warp() % 4 * 16, 16, a);
    product.b.decode(0, 2 * count, b);
    for (int lane = 0; lane < kLanes; ++lane)
      for (int j = 0; j < count / 4; ++j) accumulate_fragment(run(lane)->sums + 4 * j, lane, a, b + 8 * j);
  }
}

inline void require_finished_runs() {
  if (!open_runs[current].empty()) fail("the thread exited between wgmma_begin and wgmma_finish");
}

namespace emulator {

EXPORT void emulator_wgmma_publish() { published[current] = ++now; }

EXPORT void emulator_wgmma_begin(float* c, int count) {
  NOTE_CALL_SITE();
  if (current / kWarpGroup >= thread_count / kWarpGroup) fail("wgmma needs a whole group of 128 threads");
  if (find_run(c)) return;
  Run& run = open_runs[current].emplace_back();
  run.c = c;
  run.count = count;
}

EXPORT void emulator_wgmma(float* c, const void* a, const void* b) {
  NOTE_CALL_SITE();
  Run* run = find_run(c);
  if (!run) fail("wgmma outside wgmma_begin and wgmma_finish");
  if (run->products.empty()) {
    memcpy(run->sums, c, run->count * sizeof(float));
    memset(c, 0xff, run->count * sizeof(float));
  }
  run->products.push_back({operand_at(a), operand_at(b), ++now});
  if (checks_enabled) check_operands(run->products.back(), run->count);
}

EXPORT void emulator_wgmma_finish(float* c) {
  NOTE_CALL_SITE();
  Run* run = find_run(c);
  if (!run) fail("wgmma_finish without wgmma_begin");
  if (checks_enabled)
    for (const Product& product : run->products) check_operands(product, run->count);
  meet(~0u, multiply_runs, run);
  if (!run->products.empty()) {
    for (int i = 0; i < run->count; ++i)
      if (__builtin_bit_cast(int, c[i]) != -1) fail("an accumulator was written before wgmma_finish");
    memcpy(c, run->sums, run->count * sizeof(float));
  }
  std::vector<Run>& runs = open_runs[current];
  runs.erase(runs.begin() + (run - runs.data()));
}

}  // namespace emulator
