// Runs the threads of one block as fibers, one at a time, and stops the launch at the first fault.
// A thread keeps the processor until it waits, exits, or is preempted at an atomic or volatile access.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <utility>

#include "fiber.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

struct Index3 {
  unsigned x, y, z;
};

extern "C" {
__attribute__((visibility("default"))) Index3 threadIdx, blockIdx, blockDim, gridDim;
}

constexpr int kMaxThreads = 1024;
constexpr int kLanes = 32;
constexpr int kMaxWarps = kMaxThreads / kLanes;
constexpr size_t kStackBytes = 256 << 10;

enum class Order { Forward, Reverse, Random };

inline Order order;
inline uint64_t random_state;

// SplitMix64 (Steele, Lea and Flood, 2014), scaled into [0, bound).
inline uint32_t random_below(uint32_t bound) {
  uint64_t z = random_state += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return (z >> 32) * bound >> 32;
}

struct Fiber {
  Context context;
  Index3 index;
  char* stack;
};

inline Fiber fibers[kMaxThreads];
inline Context host;
inline int thread_count;
inline int current;  // The running thread's rank within its block.
inline char* current_stack;

inline int current_lane() { return current % kLanes; }
inline int current_warp() { return current / kLanes; }
inline bool is_local(const void* p) { return uintptr_t(p) - uintptr_t(current_stack) < kStackBytes; }

// Maps a thread's stack on first use, above a guard page.
inline char* stack_of(int thread) {
  char*& stack = fibers[thread].stack;
  if (!stack) {
    const size_t guard = sysconf(_SC_PAGESIZE);
    void* base = mmap(nullptr, guard + kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(base, guard, PROT_NONE);
    stack = static_cast<char*>(base) + guard;
  }
  return stack;
}

class ReadyQueue {
 public:
  bool empty() const { return size_ == 0; }
  void clear() { size_ = 0; }
  void push_back(int thread) { at(size_++) = thread; }

  // Woken lanes go first, so that in a fixed order one warp runs as far ahead of the others as it can.
  void push_front(int thread) {
    --head_;
    ++size_;
    at(0) = thread;
  }

  int pop() {
    if (order == Order::Random) std::swap(at(0), at(random_below(size_)));
    const int thread = at(0);
    ++head_;
    --size_;
    return thread;
  }

 private:
  int& at(unsigned position) { return threads_[(head_ + position) % kMaxThreads]; }

  int threads_[kMaxThreads];
  unsigned head_ = 0, size_ = 0;
};

inline ReadyQueue ready;

inline char fault[512];
inline const void* call_site;  // Where the kernel last called into the runtime.
inline volatile sig_atomic_t out_of_time;

#define NOTE_CALL_SITE() (call_site = __builtin_return_address(0))

// Abandons the launch. Nothing on a fiber's stack is unwound, so nothing there may own memory.
[[noreturn]] __attribute__((format(printf, 1, 2), cold)) inline void fail(const char* format, ...) {
  char what[400];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  snprintf(fault, sizeof fault, "%s, in thread %d of block (%u, %u, %u)", what, current, blockIdx.x, blockIdx.y,
           blockIdx.z);
  switch_context(&fibers[current].context, &host);
  __builtin_unreachable();
}

inline void stop_if_out_of_time() {
  if (out_of_time) fail("hang: the watchdog's time ran out");
}

inline void resume_next(Context* from) {
  current = ready.pop();
  Fiber& next = fibers[current];
  threadIdx = next.index;
  current_stack = next.stack;
  if (from != &next.context) switch_context(from, &next.context);
}

// Returns once something has put this thread back in the queue. With nobody to run, the host takes over.
inline void suspend() {
  stop_if_out_of_time();
  const void* site = call_site;
  Context* self = &fibers[current].context;
  if (ready.empty()) switch_context(self, &host);
  else resume_next(self);
  call_site = site;
}

// Interleaves lock-free code, and lets a thread that spins on another thread of its block make progress.
inline void maybe_preempt() {
  if (random_below(4) != 0) return;
  ready.push_back(current);
  suspend();
}
