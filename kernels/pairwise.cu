// Writes the x.n by y.n matrix of distances. A block of 256 threads owns one tile; tiles are numbered along rows.
#include "distances.cuh"

template <class T, class Sum, class Metric, bool Sparse, class Out>
__global__ void __launch_bounds__(256) pairwise(const __grid_constant__ Rows<T> x, const __grid_constant__ Rows<T> y,
                                                double p, Out* out) {
  using Tiles = Distances<T, Sum, Metric, Sparse>;
  const int across = (y.n + Tiles::COLUMNS - 1) / Tiles::COLUMNS;
  const int i0 = blockIdx.x / across * Tiles::ROWS, j0 = blockIdx.x % across * Tiles::COLUMNS;
  Sum distances[Tiles::M][Tiles::N];
  Tiles::compute(distances, x, i0, y, j0, p, false);

  const int j = j0 + Tiles::column(0);
#pragma unroll
  for (int m = 0; m < Tiles::M; ++m) {
    const int i = i0 + Tiles::row(m);
    if (i >= x.n || j >= y.n) return;
    struct __align__(16) Four { Out at[4]; } four;
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      if constexpr (sizeof(Out) < sizeof(Sum)) four.at[n] = narrow(distances[m][n]); else four.at[n] = distances[m][n];
    }
    Out* to = out + (long long)i * y.n + j;
    if (y.n % 4 == 0) {
      *(Four*)to = four;
    } else {
#pragma unroll
      for (int n = 0; n < 4; ++n)
        if (j + n < y.n) to[n] = four.at[n];
    }
  }
}
