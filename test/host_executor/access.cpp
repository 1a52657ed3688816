#include "access.h"

#include <algorithm>
#include <vector>

#include "scheduler.h"

namespace bten::executor {
namespace {

struct Range {
  uintptr_t begin;
  uintptr_t end;
  bool writable;
};

std::vector<Range> ranges;

}  // namespace

void allow_range(const void* begin, int64_t bytes, bool writable) {
  const auto address = reinterpret_cast<uintptr_t>(begin);
  ranges.push_back({address, address + bytes, writable});
}

void forget_ranges() {
  ranges.clear();
}

bool is_allowed(const void* begin, size_t bytes, Access access) {
  const auto address = reinterpret_cast<uintptr_t>(begin);
  return std::ranges::any_of(ranges, [&](const Range& range) {
    return range.begin <= address && address + bytes <= range.end &&
           (range.writable || access == Access::Read);
  });
}

void check_global(const void* address, size_t bytes, Access access) {
  if (reinterpret_cast<uintptr_t>(address) % cuda::access_bytes(bytes) != 0) {
    violate("a misaligned access");
  }
  if (!is_allowed(address, bytes, access)) {
    violate(access == Access::Read ? "a read out of bounds" : "a write out of bounds");
  }
}

void SharedHistory::record(Access access) {
  if (access != Access::Write &&
      last_[static_cast<int>(Access::Write)].phase < running.block_start) {
    violate("a read of uninitialised shared memory");
  }
  for (const Access earlier : {Access::Read, Access::Write, Access::Atomic}) {
    const Last& last = last_[static_cast<int>(earlier)];
    const bool conflicts = earlier != access || access == Access::Write;
    if (conflicts && last.phase == running.phase && last.thread != running.thread) {
      violate("a race in shared memory");
    }
  }
  Last& last = last_[static_cast<int>(access)];
  const bool alone = last.phase != running.phase || last.thread == running.thread;
  last = {running.phase, alone ? running.thread : kSeveral};
}

}  // namespace bten::executor
