// Finds each row's k nearest rows of y, by reference distance and then index.
//
// Block (b, s), of 256 threads, owns 64 rows of x and slice s of y, `span` rows long. Each row has a sorted list
// for each slice, laid out as [row][slice][k], which arrives full of infinite distances and the largest index. A
// warp owns the lists of its 8 rows, and measures exactly only the pairs that might enter one.
#include "distances.cuh"

struct List {
  double* distances;
  long long* indices;
  int k;

  __device__ bool is_after(int at, double distance, long long index) const {
    return distances[at] > distance || (distances[at] == distance && indices[at] > index);
  }

  // Shifts the later entries up, 32 at a time from the end, and drops the last.
  __device__ void insert(double distance, long long index) const {
    for (int at = k - 1 - Warp::lane();; at -= 32) {
      const bool changes = at >= 0 && is_after(at, distance, index);
      const bool shifts = changes && at > 0 && is_after(at - 1, distance, index);
      const double new_distance = shifts ? distances[at - 1] : distance;
      const long long new_index = shifts ? indices[at - 1] : index;
      __syncwarp();
      if (changes) distances[at] = new_distance, indices[at] = new_index;
      __syncwarp();
      if (!__all_sync(FULL_WARP, shifts)) return;
    }
  }
};

// Offers one column from each lane that has one, and returns the list's new limit.
template <class Metric, bool IsReference, class T>
__device__ __noinline__ double offer(const Rows<T>& x, int i, const Rows<T>& y, int j, double p, bool has_one,
                                     double distance, List list) {
  if (has_one && !IsReference) distance = reference_distance<Metric>(x, i, y, j, p);
  for (;;) {
    has_one = has_one && list.is_after(list.k - 1, distance, j);
    const unsigned waiting = __ballot_sync(FULL_WARP, has_one);
    if (!waiting) return list.distances[list.k - 1];
    const int lane = __ffs(waiting) - 1;
    list.insert(__shfl_sync(FULL_WARP, distance, lane), __shfl_sync(FULL_WARP, j, lane));
    has_one = has_one && lane != Warp::lane();
  }
}

template <class T, class Sum, class Metric, bool Sparse>
__global__ void __launch_bounds__(256) nearest(const __grid_constant__ Rows<T> x, const __grid_constant__ Rows<T> y,
                                               double p, int k, bool skip_self, int span, int jump,
                                               double* distances, long long* indices) {
  using Tiles = Distances<T, Sum, Metric, Sparse>;
  const int i0 = blockIdx.x * Tiles::ROWS, first = blockIdx.y * span;
  const int count = (min(span, y.n - first) + Tiles::COLUMNS - 1) / Tiles::COLUMNS;
  Sum limits[Tiles::M];
#pragma unroll
  for (int m = 0; m < Tiles::M; ++m) limits[m] = infinity();

  // `jump` is prime to every slice's count of tiles. In their own order, sorted rows would improve in every tile.
  for (int turn = 0; turn < count; ++turn) {
    const int j0 = first + (int)((long long)turn * jump % count) * Tiles::COLUMNS;
    Sum tile[Tiles::M][Tiles::N];
    Tiles::compute(tile, x, i0, y, j0, p, turn > 0);
#pragma unroll
    for (int m = 0; m < Tiles::M; ++m) {
      const int i = i0 + Tiles::row(m);
      const Sum closest = min(min(tile[m][0], tile[m][1]), min(tile[m][2], tile[m][3]));
      if (i >= x.n || !__any_sync(FULL_WARP, Tiles::least(closest, x.d) <= limits[m])) continue;
      const long long base = ((long long)i * gridDim.y + blockIdx.y) * k;
#pragma unroll
      for (int n = 0; n < Tiles::N; ++n) {
        const int j = j0 + Tiles::column(n);
        const bool is_close = j < y.n && !(skip_self && i == j) && Tiles::least(tile[m][n], x.d) <= limits[m];
        if (!__any_sync(FULL_WARP, is_close)) continue;
        const double limit = offer<Metric, Tiles::is_reference>(x, i, y, j, p, is_close, tile[m][n],
                                                                List{distances + base, indices + base, k});
        limits[m] = sizeof(Sum) == 8 ? limit : __double2float_ru(limit);
      }
    }
  }
}
