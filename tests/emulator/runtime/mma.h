// ldmatrix and mma.m16n8k16, lane for lane in the fragment layouts of the PTX ISA.
// Lane l holds the column pair that starts at 2 * (l % 4), of rows l / 4 and l / 4 + 8.
#pragma once

#include "access.h"
#include "numbers.h"
#include "warp.h"

constexpr int kDepth = 16;  // The columns that one tensor-core instruction sums over.

inline void require_whole_warp(uint32_t lanes, const char* instruction) {
  if (lanes != ~0u) fail("%s needs all 32 lanes of the warp", instruction);
}

// Adds one lane's share of a (16 rows) times the transpose of b (8 rows) to its four accumulators.
inline void accumulate_fragment(float* c, int lane, const float (*a)[kDepth], const float (*b)[kDepth]) {
  for (int i = 0; i < 4; ++i) {
    const float *row = a[lane / 4 + i / 2 * 8], *column = b[lane % 4 * 2 + i % 2];
    double sum = c[i];
    for (int k = 0; k < kDepth; ++k) sum += row[k] * column[k];
    c[i] = truncate_to_float(sum);
  }
}

namespace emulator {

struct MatrixLoad {
  unsigned* registers;
  const void* row;
};

inline void distribute_matrices(void* const* requests, uint32_t lanes) {
  require_whole_warp(lanes, "load_matrices");
  auto load = [requests](int lane) { return static_cast<MatrixLoad*>(requests[lane]); };
  for (int matrix = 0; matrix < 4; ++matrix)
    for (int lane = 0; lane < kLanes; ++lane)
      load(lane)->registers[matrix] = static_cast<const unsigned*>(load(8 * matrix + lane / 4)->row)[lane % 4];
}

struct Fragments {
  float* c;
  const unsigned* a;
  unsigned b[2];
};

inline void multiply_fragments(void* const* requests, uint32_t lanes) {
  require_whole_warp(lanes, "mma");
  float a[16][kDepth], b[8][kDepth];
  auto unpack = [](float* to, unsigned pair) {
    to[0] = half_to_float(pair & 0xffff);
    to[1] = half_to_float(pair >> 16);
  };
  for (int lane = 0; lane < kLanes; ++lane) {
    const Fragments& held = *static_cast<Fragments*>(requests[lane]);
    const int row = lane / 4, column = lane % 4 * 2;
    for (int r = 0; r < 4; ++r) unpack(&a[row + r % 2 * 8][column + r / 2 * 8], held.a[r]);
    for (int r = 0; r < 2; ++r) unpack(&b[row][column + r * 8], held.b[r]);
  }
  for (int lane = 0; lane < kLanes; ++lane) accumulate_fragment(static_cast<Fragments*>(requests[lane])->c, lane, a, b);
}

EXPORT void emulator_load_matrices(unsigned* registers, const void* row) {
  NOTE_CALL_SITE();
  if (checks_enabled) {
    Region& region = require_region(row, 16, true, "load_matrices row");
    check_promised_alignment(region, 16);
    record<kRead>(region, row, 16);
  }
  MatrixLoad request{registers, row};
  meet(~0u, distribute_matrices, &request);
}

EXPORT void emulator_mma(float* c, const unsigned* a, unsigned b0, unsigned b1) {
  NOTE_CALL_SITE();
  Fragments request{c, a, {b0, b1}};
  meet(~0u, multiply_fragments, &request);
}

}  // namespace emulator
