// Remembers the indices of graphs on the CPU, so that a graph is grouped only once.
//
// An index is known by its values: every call compares all of them with a copy. So no write can
// leave a stale grouping, whether or not torch saw it.
#pragma once

#include <c10/util/FunctionRef.h>

#include <memory>

#include "ops/segment/grouped_edges.h"
#include "ops/sort/grouping.h"

namespace bten::ops {

// Threads may share one. Each of its functions calls `make` only if it has no answer yet.
class KnownIndex {
 public:
  KnownIndex(Tensor values, int64_t bound);

  Grouping grouping(int64_t bound, c10::function_ref<Grouping()> make);
  // The values of `other`, in the order of this one's groups.
  Tensor partner(const KnownIndex& other, c10::function_ref<Tensor()> make);
  // The inverse of the grouping's order.
  Tensor entries_of_edges(c10::function_ref<Tensor()> make);
  // `weights`, which are contiguous, in that order. Undefined until they come twice running.
  Tensor ordered_weights(OpContext& context, const Tensor& weights,
                         c10::function_ref<Tensor()> make);
  // False the first time that it is asked.
  bool is_repeated() { return has_been_asked_.exchange(true); }

  const Tensor values;  // int32
  const int64_t bound;  // no value reaches it

 private:
  const uint64_t number_;
  Grouping grouping_;
  Tensor entries_of_edges_;
  std::vector<std::pair<uint64_t, Tensor>> partners_;
  struct {
    uint64_t sample = 0;
    Tensor given, ordered;
  } weights_;
  std::atomic<bool> has_been_asked_ = false;
};

// Raises for a value that is out of range. The rows and the edges have to fit int32.
std::shared_ptr<KnownIndex> know(OpContext& context, const EdgeEnds& ends);

int64_t known_index_count();

}  // namespace bten::ops
