// A group of neighbouring threads takes one head of one edge, so its loads are coalesced.
#include <bit>

#include "cuda/block.h"
#include "cuda/entries.h"
#include "cuda/segment/arrays.h"

namespace bten::cuda {
namespace {

template <class T>
struct DotPairs {
  static constexpr int kMinBlocks = 2;
  using Result = DotResult<T>;

  PairDotPlan plan;
  int group;

  BTEN_DEVICE void operator()() const {
    const int64_t count = plan.edges * plan.heads, per_block = kBlockSize / group;
    const int member = thread_index() % group;
    for_each_tile(divide_up(count, per_block), [&](int64_t tile) {
      const int64_t dot = tile * per_block + thread_index() / group;
      const auto total =
          sum_in_groups(dot < count ? part_of(dot, member) : Number<Result>{}, group);
      if (dot < count && member == 0)
        store(plan.out + dot * sizeof(Result), stored_as<Result>(total));
    });
  }

  BTEN_DEVICE Number<Result> part_of(int64_t dot, int member) const {
    const int64_t edge = dot / plan.heads, head = dot - edge * plan.heads;
    const int64_t i = index_at(plan.a_rows, edge), j = index_at(plan.b_rows, edge);
    Number<Result> total{};
    for (int64_t c = head * plan.span + member; c < (head + 1) * plan.span; c += group) {
      Number<T> product = times(read_column<T>(plan.a[i], c), read_column<T>(plan.b[j], c));
      if constexpr (std::is_floating_point_v<T>) {
        const Ties& ties = plan.ties;
        if (ties.at_source.data != nullptr) {
          const T source = read_column<T>(ties.at_source[i], c),
                  target = read_column<T>(ties.at_target[j], c);
          const T scale = ties.scale.data == nullptr ? 1 : read_column<T>(ties.scale[edge], head);
          product = ties.scales_source ? if_tied(scale * source, target, product)
                                       : if_tied(scale * target, source, product);
        }
      }
      total = plus(total, cast_value<Result>(product));
    }
    return total;
  }
};

}  // namespace

void pair_dot(const PairDotPlan& plan, Context&) {
  constexpr int64_t kColumnsPerThread = 4;
  const auto threads = static_cast<uint64_t>(divide_up(plan.span, kColumnsPerThread));
  const int group = static_cast<int>(std::min<uint64_t>(std::bit_ceil(threads), kWarpSize));
  with_type(plan.dtype, [&]<class T>(T) {
    launch(grid_for(plan.edges * plan.heads, kBlockSize / group), DotPairs<T>{plan, group});
  });
}

}  // namespace bten::cuda
