// What a kernel may touch, and the checks on each access.
#pragma once

#include <cstddef>
#include <cstdint>

namespace bten::executor {

enum class Access { Read, Write, Atomic };

// Global memory is the ranges allowed since the last forget_ranges().
void allow_range(const void* begin, int64_t bytes, bool writable);
void forget_ranges();
bool is_allowed(const void* begin, size_t bytes, Access access);

// For the running thread: a violation unless the access is allowed and aligned.
void check_global(const void* address, size_t bytes, Access access);

// The accesses to one element of shared memory. Reading it before this block has written it is a
// violation, and so is a race: two threads between the same barriers, unless both only read or
// both are atomic.
class SharedHistory {
 public:
  void record(Access access);

 private:
  static constexpr int kSeveral = -1;
  struct Last {
    uint64_t phase = 0;
    int thread = 0;
  };
  Last last_[3];  // by Access
};

}  // namespace bten::executor
