// Each row's summed distance to its own group of columns, and its least mean distance to another.
//
// Group g is columns starts[g] to starts[g + 1], never empty. A block of 256 threads owns 64 rows and takes the tiles
// in order. Each lane keeps its part of the open group's sum, and the warp adds those up where the group ends.
#include "distances.cuh"

struct Groups {
  const int* starts;
  const int* own;
  const int* selves;
};

template <class T, class Sum, class Metric, bool Sparse>
__global__ void __launch_bounds__(256, sizeof(Sum) == 4 ? 2 : 1)
    group_distances(const __grid_constant__ Rows<T> x, const __grid_constant__ Rows<T> y, double p, Groups groups,
                    double* own_sums, double* nearest_means) {
  using Tiles = Distances<T, Sum, Metric, Sparse>;
  __shared__ double running[Tiles::M][256];
  const int i0 = x.first_row + blockIdx.x * Tiles::ROWS, i = i0 + Tiles::row(0) + Warp::lane();
  const bool has_row = Warp::lane() < Tiles::M && i < x.n;
  const int own_group = has_row ? groups.own[i] : -1, self = has_row ? groups.selves[i] : -1;
  double own = 0, nearest = infinity();
#pragma unroll
  for (int m = 0; m < Tiles::M; ++m) running[m][threadIdx.x] = 0;

  for (int j0 = 0, group = 0; j0 < y.n; j0 += Tiles::COLUMNS) {
    Sum tile[Tiles::M][Tiles::N];
    Tiles::compute(tile, x, i0, y, j0, p, j0 > 0);
    if (__any_sync(FULL_WARP, self >= j0 && self < j0 + Tiles::COLUMNS))
      Tiles::for_each([&](int m, int n) {
        if (__shfl_sync(FULL_WARP, self, m) == j0 + Tiles::column(n)) tile[m][n] = 0;
      });
    for (const int stop = min(j0 + Tiles::COLUMNS, y.n);; ++group) {
      const int begin = groups.starts[group], end = groups.starts[group + 1];
      const bool is_whole = begin <= j0 && end >= j0 + Tiles::COLUMNS;
#pragma unroll
      for (int m = 0; m < Tiles::M; ++m) {
        Sum part = (tile[m][0] + tile[m][1]) + (tile[m][2] + tile[m][3]);
        if (!is_whole) {
          part = 0;
#pragma unroll
          for (int n = 0; n < Tiles::N; ++n)
            if (j0 + Tiles::column(n) >= begin && j0 + Tiles::column(n) < end) part += tile[m][n];
        }
        running[m][threadIdx.x] += part;
      }
      if (end > stop) break;
      for (int m = 0; m < Tiles::M; ++m) {
        const double sum = Warp::sum(running[m][threadIdx.x]);
        running[m][threadIdx.x] = 0;
        if (Warp::lane() != m) continue;
        if (group == own_group) own = sum; else nearest = fmin(nearest, sum / (end - begin));
      }
      if (end == stop) {
        ++group;
        break;
      }
    }
  }
  if (has_row) own_sums[i] = own, nearest_means[i] = nearest;
}
