// The runtime library's only translation unit: runs a grid, one block after another, on the calling thread.
// All state is global. Python holds its interpreter lock across every call, so calls never overlap.
#include <numeric>

#include "async_copy.h"
#include "watchdog.h"
#include "wgmma.h"

// runtime.py mirrors these three structs.
struct SharedVariable {
  size_t offset, size, alignment;
};

struct Program {
  void (*entry)(const char* arguments);
  char* (*locate_anchor)();
  size_t anchor_offset, image_start, image_size;
  const SharedVariable* variables;
  size_t variable_count;
};

struct Launch {
  Index3 grid, block;
  unsigned dynamic_shared;
  int device;
  Order order;
  int checks;
  uint64_t seed;
  double watchdog_seconds;
};

namespace {

constexpr size_t kMostArgumentBytes = 16 << 10;

void (*entry)(const char*);
alignas(16) char packed_arguments[kMostArgumentBytes];

Index3 unravel(uint64_t rank, Index3 extent) {
  return {unsigned(rank % extent.x), unsigned(rank / extent.x % extent.y), unsigned(rank / extent.x / extent.y)};
}

void run_thread() {
  entry(packed_arguments);
  require_finished_runs();
  leave_warp();
  leave_barriers();
  suspend();
}

void map_shared_memory(const Program& program, size_t dynamic_bytes) {
  const uintptr_t segment = uintptr_t(program.locate_anchor()) - program.anchor_offset;
  size_t end = 0;
  shared_regions.clear();
  for (size_t i = 0; i < program.variable_count; ++i) {
    const auto [offset, size, alignment] = program.variables[i];
    shared_regions.push_back({segment + offset, size, 0, true, unsigned(offset), alignment, nullptr});
    end = std::max(end, offset + size);
  }
  const unsigned dynamic_address = (end + 1023) / 1024 * 1024;
  shared_regions.push_back({uintptr_t(emulator_dynamic_shared), dynamic_bytes, 0, true, dynamic_address, 16, nullptr});
}

void run_block() {
  for (const Region& region : shared_regions) memset(reinterpret_cast<void*>(region.start), 0xff, region.size);
  start_block_clock();
  reset_barrier();
  reset_warps();
  ready.clear();
  for (int thread = 0; thread < thread_count; ++thread) {
    reset_copies(thread);
    open_runs[thread].clear();
    // Staggered tops keep the stacks from competing for the same cache sets.
    start_at(fibers[thread].context, stack_of(thread), kStackBytes - thread % 64 * 64, run_thread);
    ready.push_back(order == Order::Reverse ? thread_count - 1 - thread : thread);
  }
  fibers_running = 1;
  resume_next(&host);
  fibers_running = 0;
  if (!fault[0] && barrier.living)
    snprintf(fault, sizeof fault,
             "divergent barrier or warp operation: %d threads of block (%u, %u, %u) wait at __syncthreads, and %d "
             "for lanes that never come",
             barrier.waiting, blockIdx.x, blockIdx.y, blockIdx.z, barrier.living - barrier.waiting);
}

void run_grid() {
  std::vector<uint64_t> blocks(uint64_t(gridDim.x) * gridDim.y * gridDim.z);
  std::iota(blocks.begin(), blocks.end(), 0);
  if (order == Order::Reverse) std::reverse(blocks.begin(), blocks.end());
  for (size_t i = 0; i < blocks.size() && !fault[0]; ++i) {
    if (order == Order::Random) std::swap(blocks[i], blocks[i + random_below(blocks.size() - i)]);
    blockIdx = unravel(blocks[i], gridDim);
    run_block();
  }
}

}  // namespace

EXPORT void emulator::emulator_limit_threads(int most) {
  NOTE_CALL_SITE();
  if (thread_count > most) fail("a block of %d threads exceeds __launch_bounds__(%d)", thread_count, most);
}

// Returns the first fault, or null.
EXPORT const char* emulator_launch(const Program* program, const Launch* launch, const char* arguments, size_t bytes) {
  if (bytes > kMostArgumentBytes || launch->dynamic_shared > kMostDynamicShared) return "too large for the emulator";
  memcpy(packed_arguments, arguments, bytes);
  entry = program->entry;
  image_start = program->image_start;
  image_size = program->image_size;
  gridDim = launch->grid;
  blockDim = launch->block;
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  current_device = launch->device;
  order = launch->order;
  checks_enabled = launch->checks;
  random_state = launch->seed;
  fault[0] = 0;
  call_site = nullptr;
  for (int thread = 0; thread < thread_count; ++thread) fibers[thread].index = unravel(thread, blockDim);
  map_shared_memory(*program, launch->dynamic_shared);
  reset_clocks();

  const Watchdog watchdog(launch->watchdog_seconds);
  run_grid();
  forget_shadows();
  return fault[0] ? fault : nullptr;
}

EXPORT const void* emulator_fault_site() { return call_site; }
