// Applies one thread's entries of a scatter, in index order at every destination.
#pragma once

#include "cpu/indexing/dealt_entries.h"
#include "cpu/indexing/plain_entries.h"
#include "cpu/kernels.h"

namespace bten::cpu::BTEN_ISA {

struct ScatterPartition : ThreadPartition {
  // The row is the plan's inner loop, or one that the caller has derived from it.
  using ThreadPartition::ThreadPartition;

  // Narrows the partition to the entries whose destinations belong to `owner`. It finds them by
  // reading all the indices, or is dealt them.
  void keep_to(const Owners& owners, int owner) { owners_ = &owners, owner_ = owner; }
  void take_dealt(const DealtEntries& dealt, int owner) {
    dealt_ = &dealt, owner_ = owner;
    entry_end = dealt.count_for(owner);
  }

  // Calls apply(in table, in data) for each row; `apply.span()` is as in cpu/shape/moves.h. The
  // table is at `table`, with every offset multiplied by 2^Widen. False if it stopped at a bad
  // index.
  template <int Widen = 0, class Apply>
  bool for_each_row(char* table, Apply apply) {
    if constexpr (kIsSingleElement<Apply>) {
      if (owns_all()) take_plain_entries<Apply::kBytes>(*this, table, Widen, apply);
    }
    const int64_t ahead = entries_ahead(plan, apply.span());
    Block block;
    if (is_tall()) {
      if (entry_begin == entry_end) return true;
      if (!list(entry_begin, entry_end - entry_begin, block)) return false;
      for_each_across<Widen>(table, block.to.at, block.from.at, block.count, apply);
      return true;
    }
    bool good = true;
    for_each_block([&](int64_t begin, int64_t count) { return good = list(begin, count, block); },
                   [&](int64_t table_offset, int64_t data_offset) BTEN_LAMBDA {
                     apply_block<Widen>(block, table + (table_offset << Widen),
                                        plan.data.data + data_offset, ahead, apply);
                   });
    return good;
  }

 private:
  struct Block {
    EntryOffsets to, from;
    int64_t count;
  };

  bool owns_all() const { return owners_ == nullptr && dealt_ == nullptr; }
  // False if an index is out of range.
  bool list(int64_t begin, int64_t count, Block& block) const;
  void keep_wanted(Block& block) const;

  template <int Widen, class Apply>
  static BTEN_INLINE void apply_block(const Block& block, char* table, const char* data,
                                      int64_t ahead, Apply apply) {
    const auto to = [&](int64_t i) BTEN_LAMBDA { return table + (block.to.at[i] << Widen); };
    const auto from = [&](int64_t i) BTEN_LAMBDA { return data + block.from.at[i]; };
    run_behind<kIsSingleElement<Apply>>(
        block.count, ahead, to,
        [&](int64_t i) BTEN_LAMBDA {
          prefetch_row<true>(to(i), apply.span());
          // Rows with gaps between them are too irregular for the hardware to follow.
          if (apply.span() > 1) prefetch_row<false>(from(i), apply.span());
        },
        [&](int64_t i, char* row) BTEN_LAMBDA { apply(row, from(i)); });
  }

  const Owners* owners_ = nullptr;
  const DealtEntries* dealt_ = nullptr;
  int owner_ = 0;
};

}  // namespace bten::cpu::BTEN_ISA
