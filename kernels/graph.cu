// Kernels on lists of edges and neighbours. A thread owns one item.
#include "forest.cuh"

__global__ void __launch_bounds__(256) add_edges(int* parents, const int* firsts, const int* seconds, long long count,
                                                 bool* joined) {
  if (const long long edge = Team<1>::first(); edge < count) joined[edge] = unite(parents, firsts[edge], seconds[edge]);
}

// Only a row's own thread writes its parent, so no halving can undo the result.
__global__ void __launch_bounds__(256) flatten(int* parents, int n) {
  const long long row = Team<1>::first();
  if (row >= n) return;
  volatile int* shared = parents;
  int root = shared[row];
  for (int above; (above = shared[root]) != root;) shared[row] = root = above;
}

// Scores a listed neighbour by merging two sorted lists: 1 + those in common if it lists the row too, else 0.
__global__ void __launch_bounds__(256) shared_counts(const int* neighbors, int n, int k, int* out) {
  const long long slot = Team<1>::first();
  if (slot >= (long long)n * k) return;
  const int i = slot / k, *own = neighbors + (long long)i * k, *other = neighbors + (long long)neighbors[slot] * k;
  int shared = 1, a = 0;
  bool is_mutual = false;
  for (int b = 0; b < k; ++b) {
    const int j = other[b];
    while (a < k - 1 && own[a] < j) ++a;
    shared += own[a] == j, is_mutual |= j == i;
  }
  out[slot] = is_mutual ? shared : 0;
}
