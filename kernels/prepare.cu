// The steps before a screen: round the rows once; then, for each set of centres, round those and wake rows.
#include "assign.cuh"
#include "halves.cuh"

// An octet rounds one row.
template <class T, bool AsCentres>
__global__ void __launch_bounds__(256) pack_rows(Rows<T> x, Frame frame, Halves out) {
  if (Octet::first() < x.n) pack_point<Octet, AsCentres>(x, Octet::first(), frame, out, Octet::first());
}

// A warp prepares one centre. `previous` holds the last call's points, and `transposed` the values as [d][k].
// `squares` gets the point's squared length; `radii` and `drifts`, in the frame, its length and how far it moved.
// Also empties the queues, whose counts are the first 32 of `counts`.
template <class T>
__global__ void __launch_bounds__(128) prepare_centres(Rows<T> centres, Frame frame, Halves halves, double* previous,
                                                       T* transposed, double* squares, float* radii, float* drifts,
                                                       int* counts) {
  const int j = Warp::first();
  if (j >= centres.n) return;
  if (j == 0) counts[Warp::lane()] = 0;
  double square = 0, radius = 0, drift = 0;
#pragma unroll 4
  for (int c = Warp::lane(); c < centres.d; c += 32) {
    const long long at = (long long)j * centres.d + c;
    const double point = __dmul_rn(widen(centres.values[at]), centres.scale(j));
    const double offset = point - frame.origin[c], step = point - previous[at];
    square += point * point, radius += offset * offset, drift += step * step;
    previous[at] = point;
    transposed[(long long)c * centres.n + j] = centres.values[at];
  }
  square = Warp::sum(square), radius = Warp::sum(radius), drift = Warp::sum(drift);
  if (Warp::lane() == 0) {
    squares[j] = centres.scales ? 1.0 : square;  // Then a zero centre gets the cosine formula's distance too.
    radii[j] = (float)(sqrt(radius) * frame.scale);
    drifts[j] = (float)(sqrt(drift) * frame.scale * (1 + SAFETY));
  }
  if (halves.values) pack_point<Warp, true>(centres, j, frame, halves, j);
}

// A thread wears down one row's margin: its own centre may have left, and the fastest of the others may have come.
__global__ void __launch_bounds__(1024) wake_rows(int n, int k, const float* drifts, Verdicts verdicts, Queue awake) {
  float fastest = 0;
  for (int j = threadIdx.x; j < k; j += blockDim.x) fastest = fmaxf(fastest, drifts[j]);
  const long long i = Team<1>::first();
  const float own = i < n ? drifts[verdicts.labels[i]] : 0.0f, before = i < n ? verdicts.margins[i] : 0.0f;
  fastest = block_reduce(fastest, [](float a, float b) { return fmaxf(a, b); });
  // The factor keeps this subtraction's own rounding from adding up over many steps.
  const float margin = before * (1 - 2.4e-7f) - (own + fastest);
  if (i < n) verdicts.margins[i] = margin;
  block_append(awake, i < n && !(margin > 0), i);
}
