// Small correct matrix products through kernels/ptx.cuh: c = a b^T, with 64 halves in each row of a and b.
#include "ptx.cuh"

// One warp; a has 16 rows and b has 16, of which those from `b_rows` on count as zero.
__global__ void mma_product(const Half* a, const Half* b, int b_rows, float* c) {
  __shared__ __align__(16) Half tile_a[16][64];
  __shared__ __align__(16) Half tile_b[16][64];
  const int lane = threadIdx.x;
  for (int i = lane; i < 128; i += 32) copy_async(&tile_a[i / 8][i % 8 * 8], a + 8 * i, true);
  copy_commit();
  for (int i = lane; i < 128; i += 32) copy_async(&tile_b[i / 8][i % 8 * 8], b + 8 * i, i / 8 < b_rows);
  copy_commit();
  copy_wait<0>();
  __syncwarp();
  float sums[8] = {};
  for (int k = 0; k < 64; k += 16) {
    unsigned from_a[4], from_b[4];
    load_matrices(from_a, &tile_a[lane % 16][k + lane / 16 * 8]);
    load_matrices(from_b, &tile_b[lane % 16][k + lane / 16 * 8]);
    mma(sums, from_a, from_b[0], from_b[2]);
    mma(sums + 4, from_a, from_b[1], from_b[3]);
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) c[(lane / 4 + i / 2 % 2 * 8) * 16 + i / 4 * 8 + lane % 4 * 2 + i % 2] = sums[i];
}

#ifdef GPUCLUST_WGMMA

// One warp group; a has 64 rows and b has N.
template <int N>
__global__ void __launch_bounds__(128) wgmma_product(const Half* a, const Half* b, float* c) {
  extern __shared__ __align__(1024) unsigned char memory[];
  Half* tile_a = (Half*)memory;
  Half* tile_b = tile_a + 64 * 64;
  auto stage = [](Half* tile, const Half* from, int rows) {
    for (int i = threadIdx.x; i < 8 * rows; i += 128) copy_async(tile + 8 * (i ^ i / 8 % 8), from + 8 * i, true);
  };
  stage(tile_a, a, 64);
  stage(tile_b, b, N);
  copy_commit();
  copy_wait<0>();
  wgmma_publish();
  __syncthreads();
  float sums[N / 2] = {};
  wgmma_begin(sums);
#pragma unroll
  for (int k = 0; k < 64; k += 16) wgmma(sums, tile_a + k, tile_b + k);
  wgmma_commit();
  wgmma_finish(sums);
  const int lane = threadIdx.x % 32, row = threadIdx.x / 32 * 16 + lane / 4;
#pragma unroll
  for (int i = 0; i < N / 2; ++i) c[(row + i / 2 % 2 * 8) * N + i / 4 * 8 + lane % 4 * 2 + i % 2] = sums[i];
}

#endif
