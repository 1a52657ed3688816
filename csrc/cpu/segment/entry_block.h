// A stretch of an IndexArray as plain int64, so that a loop over it tests neither width nor end.
#pragma once

#include "cpu/target.h"

namespace bten::cpu::BTEN_ISA {

struct EntryBlock {
  static constexpr int64_t kEntries = 256, kMostAhead = 32;

  // Lists `count` entries from `first` on, and kMostAhead more. Those from `end` on read as the
  // first.
  void list(IndexArray array, int64_t first, int64_t count, int64_t end);

  alignas(64) int64_t at[kEntries + kMostAhead];
};

}  // namespace bten::cpu::BTEN_ISA
