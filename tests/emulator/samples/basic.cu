// Small correct kernels, in which the tests plant bugs. Each takes whole blocks of 64 threads.

struct Span {
  const float* values;
  int count;
  double scale;
  const float* offsets;  // May be null.
};

// out[i] = values[i] * scale + offsets[i].
__global__ void scale(Span span, double* out) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= span.count) return;
  out[i] = span.values[i] * span.scale + (span.offsets ? span.offsets[i] : 0.0f);
}

// Adds the sum of x to *total, by a tree in shared memory whose last warp uses only __syncwarp.
template <class T, int Threads>
__global__ void __launch_bounds__(Threads) tree_sum(const T* __restrict__ x, int n, T* total) {
  __shared__ T partial[Threads];
  const int t = threadIdx.x, i = blockIdx.x * Threads + t;
  partial[t] = i < n ? x[i] : T(0);
  __syncthreads();  // filled
  if (t >= 32) return;
  for (int step = 32; step > 0; step /= 2) {
    if (t < step) partial[t] += partial[t + step];
    __syncwarp();
  }
  if (t == 0) atomicAdd(total, partial[0]);
}

// Reverses each run of 256 floats, `rounds` times over, through dynamic shared memory.
__global__ void reverse_runs(float* x, int rounds) {
  extern __shared__ __align__(1024) unsigned char memory[];
  float* tile = (float*)memory;
  float* run = x + 256 * blockIdx.x;
  for (int round = 0; round < rounds; ++round) {
    *(float4*)(tile + 4 * threadIdx.x) = *(const float4*)(run + 4 * threadIdx.x);
    __syncthreads();  // staged
    for (int i = threadIdx.x; i < 256; i += 64) run[i] = tile[255 - i];
    __syncthreads();  // drained
  }
}

// Counts the values 0 to 15.
__global__ void histogram(const int* x, int* counts) {
  __shared__ __align__(16) int local[16];
  if (threadIdx.x < 4) ((int4*)local)[threadIdx.x] = make_int4(0, 0, 0, 0);
  __syncthreads();
  atomicAdd(&local[x[blockIdx.x * 64 + threadIdx.x]], 1);
  __syncthreads();  // counted
  if (threadIdx.x < 16) atomicAdd(counts + threadIdx.x, local[threadIdx.x]);
}

// Each block leaves a number, and the block that finishes last adds them up.
__global__ void last_block_sum(int* parts, unsigned* finished, int* total) {
  if (threadIdx.x != 0) return;
  parts[blockIdx.x] = blockIdx.x + 1;
  __threadfence();
  if (atomicAdd(finished, 1u) != gridDim.x - 1) return;
  int sum = 0;
  for (int block = 0; block < gridDim.x; ++block) sum += parts[block];
  *total = sum;
}

__device__ __noinline__ int find_root(volatile int* parent, int node) {
  while (parent[node] != node) node = parent[node];
  return node;
}

// Joins the ends of one edge per thread, hooking the larger root under the smaller.
__global__ void unite(const int2* edges, int* parent) {
  const int2 edge = edges[blockIdx.x * 64 + threadIdx.x];
  for (;;) {
    const int a = find_root(parent, edge.x), b = find_root(parent, edge.y);
    if (a == b || atomicCAS(parent + max(a, b), max(a, b), min(a, b)) == max(a, b)) return;
  }
}
