// The stamps that one launch keeps beside a region of memory, made page by page as the kernel touches it.
// A page has one cell per 16 bytes until a narrower access splits it, so wide accesses stay cheap and
// neighbouring bytes never look like a race.
#pragma once

#include <cstdlib>

#include "ordering.h"

// The marks a cell can carry. "Sync" accesses are atomics, and volatile accesses to global memory.
enum Mark { kRead, kWrite, kSyncRead, kSyncWrite, kCopyInFlight, kMarkCount };

// Zeroed memory that lasts until the end of the launch.
class Arena {
 public:
  template <class T>
  T* make(size_t count) {
    const size_t bytes = (count * sizeof(T) + 7) / 8 * 8;
    if (bytes > kChunkBytes) return static_cast<T*>(oversized_.emplace_back(calloc(bytes, 1)));
    if (used_ + bytes > kChunkBytes) {
      if (open_ == chunks_.size()) chunks_.push_back(static_cast<char*>(malloc(kChunkBytes)));
      ++open_;
      used_ = 0;
    }
    char* start = chunks_[open_ - 1] + used_;
    used_ += bytes;
    return static_cast<T*>(memset(start, 0, bytes));
  }

  void reset() {
    for (; !oversized_.empty(); oversized_.pop_back()) free(oversized_.back());
    for (; chunks_.size() > kChunksKept; chunks_.pop_back()) free(chunks_.back());
    open_ = 0;
    used_ = kChunkBytes;
  }

 private:
  static constexpr size_t kChunkBytes = 1 << 20;
  static constexpr size_t kChunksKept = 64;  // Spares the next launch its page faults.

  std::vector<char*> chunks_;
  std::vector<void*> oversized_;
  size_t open_ = 0, used_ = kChunkBytes;
};

inline Arena arena;

constexpr size_t kPageBytes = 1024;

struct Page {
  Stamp* marks[kMarkCount];  // Null until some cell carries that mark.
  int splits;

  int cell_shift() const { return 4 - splits; }
  Time time_of(Mark mark, size_t cell) const { return marks[mark] ? marks[mark][cell].time : 0; }

  Stamp& stamp(Mark mark, size_t cell) {
    if (!marks[mark]) marks[mark] = arena.make<Stamp>(kPageBytes >> cell_shift());
    return marks[mark][cell];
  }

  __attribute__((noinline)) void split_to(int shift) {
    const int factor = cell_shift() - shift;
    for (Stamp*& coarse : marks) {
      if (!coarse) continue;
      Stamp* fine = arena.make<Stamp>(kPageBytes >> shift);
      for (size_t cell = 0; cell < kPageBytes >> shift; ++cell) fine[cell] = coarse[cell >> factor];
      coarse = fine;
    }
    splits += factor;
  }
};

// One allocation, one __shared__ variable, or the dynamic shared memory.
struct Region {
  uintptr_t start;
  size_t size;
  int device;
  bool is_shared;
  unsigned shared_address;
  size_t alignment;  // The most that a GPU promises, where the host happens to give more.
  Page* pages;       // Null until the launch touches the region.

  bool holds(uintptr_t address, size_t bytes) const {
    return address - start < size && bytes <= start + size - address;
  }

  // Calls visit(page, cell, offset of the cell in the region) over exactly the given bytes.
  template <class Visit>
  __attribute__((always_inline)) void for_each_cell(const void* address, size_t bytes, Visit visit) {
    size_t offset = uintptr_t(address) - start;
    const int widest = __builtin_ctzl(offset | bytes);
    for (const size_t end = offset + bytes; offset < end;) {
      Page& page = pages[offset / kPageBytes];
      if (widest < page.cell_shift()) page.split_to(widest);
      visit(page, offset % kPageBytes >> page.cell_shift(), offset);
      offset += size_t(1) << page.cell_shift();
    }
  }
};
