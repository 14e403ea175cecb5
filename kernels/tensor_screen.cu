// Scores queued rows against every centre on the tensor cores, with no n x k matrix (see halves.cuh).
//
// A block owns 64 queued rows for each of its `Groups` warpgroups, and a warp 16 of them. Centres stream through
// shared memory in tiles of N, CHUNK columns at a time, `Stages` deep; the rows stay there if `row_slots` holds all
// their chunks, and otherwise stream too. The centres are padded to whole tiles and chunks, with infinite floors.
//
// The first pass labels the rows whose two best bounds lie apart, and queues the rest, leaving in place of each
// one's margin the score that a centre must reach to matter. The `Collect` pass lists those centres.
#include "assign.cuh"
#include "halves.cuh"

constexpr int CHUNK = 64;

// Where the 8 halves `piece` of a row lie in a tile. The 128-byte swizzle spreads eight rows over all banks.
__device__ __forceinline__ int swizzled(int row, int piece) { return row * CHUNK + (piece ^ row % 8) * 8; }

// scores += a b^T for this warp's 16 rows of `a`. `meanwhile` runs while the tensor cores work.
template <int N, class Work>
__device__ __forceinline__ void multiply(float (&scores)[N / 2], const Half* a, const Half* b, Work meanwhile) {
#ifdef GPUCLUST_WGMMA
  a += __shfl_sync(FULL_WARP, threadIdx.x / 128, 0) * 64 * CHUNK;  // Tells the compiler that the warp agrees.
  wgmma_begin(scores);
#pragma unroll
  for (int c = 0; c < CHUNK; c += 16) wgmma(scores, a + c, b + c);
  wgmma_commit();
  meanwhile();
  wgmma_finish(scores);
#else
  meanwhile();
  const int lane = Warp::lane();
#pragma unroll
  for (int piece = 0; piece < CHUNK / 8; piece += 2) {
    unsigned rows[4], centres[4];
    load_matrices(rows, a + swizzled(threadIdx.x / 32 * 16 + lane % 16, piece + lane / 16));
#pragma unroll
    for (int j = 0; j < N; j += 16) {
      load_matrices(centres, b + swizzled(j + lane / 16 * 8 + lane % 8, piece + lane / 8 % 2));
      mma(scores + j / 2, rows, centres[0], centres[1]);
      mma(scores + j / 2 + 4, rows, centres[2], centres[3]);
    }
  }
#endif
}

// Of each 32 centres, a lane holds 8 scores for each of its 2 rows.
__device__ __forceinline__ int score_at(int run, int half, int place) { return 16 * run + place / 2 * 4 + 2 * half + place % 2; }
__device__ __forceinline__ int centre_at(int place) { return place / 2 * 8 + threadIdx.x % 4 * 2 + place % 2; }

// Finds the best two of a lane's scores in under three operations each. The runner-up differs from the winner in
// its run or in its place within the run, so it is the second best of one or the other.
struct Leaders {
  BestTwo<float> runs;
  float places[8] = {infinity(), infinity(), infinity(), infinity(), infinity(), infinity(), infinity(), infinity()};

  __device__ __forceinline__ BestTwo<float> result() const {
    BestTwo<float> by_place;
#pragma unroll
    for (int place = 0; place < 8; ++place) by_place.offer(places[place], centre_at(place));
    return {runs.best, fminf(runs.second, by_place.second), runs.winner + by_place.winner};
  }
};

template <int N, int Groups, int Stages, bool Collect>
__global__ void __launch_bounds__(128 * Groups, (N == 64 ? 6 : 4) / Groups)
    tensor_screen(Halves x, Halves centres, int k, int row_slots, float floor, Queue queue, Verdicts verdicts,
                  Queue doubtful, int* candidates) {
  constexpr int ROWS = 64 * Groups, THREADS = 128 * Groups, PER_PASS = THREADS / 8;
  extern __shared__ __align__(1024) unsigned char memory[];
  const int count = *queue.count, first = blockIdx.x * ROWS;
  if (first >= count) return;

  const int chunks = centres.width / CHUNK, tiles = (k + N - 1) / N, steps = tiles * chunks;
  const bool rows_stay = row_slots >= chunks;
  Half* const row_tiles = (Half*)(memory + (-shared_address(memory) & 1023));
  Half* const centre_tiles = row_tiles + row_slots * ROWS * CHUNK;
  float* const floor_tiles = (float*)(centre_tiles + min(Stages, steps) * N * CHUNK);
  __shared__ int numbers[ROWS], found[ROWS];
  __shared__ float bests[ROWS], seconds[ROWS];
  if (threadIdx.x < ROWS) numbers[threadIdx.x] = queue.rows[min(first + (int)threadIdx.x, count - 1)], found[threadIdx.x] = 0;
  __syncthreads();

  int next_tile = 0, next_chunk = 0, next_slot = 0;
  const auto fetch = [&]() {
    if (next_tile < tiles) {
      const int r = threadIdx.x / 8, column = next_chunk * CHUNK + threadIdx.x % 8 * 8, at = swizzled(r, threadIdx.x % 8);
      if (next_tile == 0 || !rows_stay) {
        Half* to = row_tiles + (rows_stay ? next_chunk : next_slot) * ROWS * CHUNK + at;
#pragma unroll
        for (int more = 0; more < ROWS; more += PER_PASS)
          copy_async(to + more * CHUNK, x.row(numbers[r + more]) + min(column, x.width - 8), column < x.width);
      }
      const Half* from = centres.row(next_tile * N + r) + column;
#pragma unroll
      for (int more = 0; more < N; more += PER_PASS)
        copy_async(centre_tiles + (next_slot * N + more) * CHUNK + at, from + (long long)more * centres.width, true);
      if (next_chunk == 0 && threadIdx.x < N / 4)
        copy_async(floor_tiles + next_slot * N + threadIdx.x * 4, centres.floors + next_tile * N + threadIdx.x * 4, true);
      if (++next_chunk == chunks) next_chunk = 0, ++next_tile;
      if (++next_slot == Stages) next_slot = 0;
    }
    copy_commit();
  };
  for (int stage = 1; stage < Stages; ++stage) fetch();

  const int own_row = threadIdx.x / 32 * 16 + Warp::lane() / 4;
  Leaders leaders[2];
  float limits[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) limits[half] = Collect ? verdicts.margins[numbers[own_row + 8 * half]] : 0.0f;

  for (int tile = 0, slot = 0; tile < tiles; ++tile) {
    float scores[N / 2];
    const auto arrive = [&]() {
      copy_wait<Stages - 2>();
#ifdef GPUCLUST_WGMMA
      wgmma_publish();
#endif
      __syncthreads();  // This step's tiles have landed, and the last step's slot is free to refill.
    };
    arrive();
#pragma unroll
    for (int j = 0; j < N; j += 8) {
      const float2 floors = *(const float2*)(floor_tiles + slot * N + j + threadIdx.x % 4 * 2);
      scores[j / 2] = scores[j / 2 + 2] = floors.x;
      scores[j / 2 + 1] = scores[j / 2 + 3] = floors.y;
    }
    for (int chunk = 0;;) {
      multiply<N>(scores, row_tiles + (rows_stay ? chunk : slot) * ROWS * CHUNK, centre_tiles + slot * N * CHUNK, fetch);
      if (++slot == Stages) slot = 0;
      if (++chunk == chunks) break;
      arrive();
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int run = 0; run < N / 32; ++run) {
        float least = infinity();
#pragma unroll
        for (int place = 0; place < 8; ++place) {
          const float score = scores[score_at(run, half, place)];
          least = place ? fminf(least, score) : score;
          if (!Collect) leaders[half].places[place] = fminf(leaders[half].places[place], score);
        }
        if (!Collect) {
          leaders[half].runs.offer(least, tile * N + 32 * run);
        } else if (!(least > limits[half])) {
          const int r = own_row + 8 * half;
          unsigned close = 0;
#pragma unroll
          for (int place = 0; place < 8; ++place) close |= !(scores[score_at(run, half, place)] > limits[half]) << place;
          for (; close && first + r < count; close &= close - 1) {
            const int centre = tile * N + 32 * run + centre_at(__ffs(close) - 1);
            const int at = centre < k ? atomicAdd(found + r, 1) + 1 : CANDIDATE_SLOTS;
            if (at < CANDIDATE_SLOTS) candidates[(long long)(first + r) * CANDIDATE_SLOTS + at] = centre;
          }
        }
      }
    }
  }

  if (!Collect) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      BestTwo<float> two = leaders[half].result();
      two.merge_lanes<4>();
      const int r = own_row + 8 * half;
      if (threadIdx.x % 4 == 0) bests[r] = two.best, seconds[r] = two.second, found[r] = two.winner;
    }
  }
  __syncthreads();
  const int r = threadIdx.x;
  const bool has_row = r < ROWS && first + r < count;
  if (Collect) {
    if (has_row) candidates[(long long)(first + r) * CANDIDATE_SLOTS] = found[r];
    return;
  }
  bool in_doubt = false;
  const int i = has_row ? numbers[r] : 0;
  if (has_row) {
    const float own_floor = x.floors[i], high = bests[r] + own_floor + 2 * (x.slacks[i] + centres.slacks[found[r]]);
    const float reach = sqrtf(high < 0 ? 0.0f : high) * (1 + SAFETY) + floor;  // NaN for a far row.
    const float margin = sqrtf(fmaxf(seconds[r] + own_floor, 0.0f)) * (1 - SAFETY) - reach;
    in_doubt = !(margin > 0);
    verdicts.labels[i] = found[r];
    verdicts.margins[i] = in_doubt ? reach * reach * (1 + SAFETY) - own_floor : margin;
  }
  block_append(doubtful, in_doubt, i);
}
