// Maxima and minima, with or without their positions, as the greatest of integer keys.
#include "cuda/ranking.h"
#include "cuda/reduce/reduce_launch.h"

namespace bten::cuda {
namespace {

// Where each split's results go.
struct Destination {
  char* values;
  char* positions;
  int64_t split_stride;  // in elements

  template <class T>
  BTEN_DEVICE void put(char* array, int64_t offset, T value) const {
    store(array + block_index().y * split_stride * sizeof(T) + offset, value);
  }
};

template <class Bits, int Lanes>
struct Candidates {
  static constexpr int kLanes = Lanes;
  static constexpr int kUnroll = 4;
  static constexpr bool kIgnoresZeros = false;
  Ranking<Bits> ranking;
  const char* data;
  int64_t stride;

  // The lanes past `valid` repeat the first, which changes no extreme.
  BTEN_DEVICE Pack<Bits, Lanes> elements(int64_t offset, int valid) const {
    const char* from = data + offset;
    if (is_one_access<Bits, Lanes>(from, stride, valid)) return load<Pack<Bits, Lanes>>(from);
    return Pack<Bits, Lanes>::of(
        [&](int lane) { return load<Bits>(from + (lane < valid ? lane * stride : 0)); });
  }
};

template <class Bits, int Lanes>
struct Extremes : Candidates<Bits, Lanes> {
  static constexpr bool kFindsPositions = false;
  using Result = typename Ranking<Bits>::Key;
  using Fetched = Pack<Bits, Lanes>;

  BTEN_DEVICE Fetched fetch(int64_t offset, int64_t, int valid) const {
    return this->elements(offset, valid);
  }
  BTEN_DEVICE Result term(const Fetched& fetched, int lane) const {
    return this->ranking.template key<Zeros::Differ>(fetched.get(lane));
  }
  BTEN_DEVICE Result of_lanes(const Fetched& fetched) const {
    Result best = identity();
    unrolled<Lanes>([&](int lane) { best = combined(best, term(fetched, lane)); });
    return best;
  }
  static BTEN_DEVICE Result identity() { return Ranking<Bits>::kLowest; }
  static BTEN_DEVICE Result combined(Result a, Result b) { return a < b ? b : a; }

  struct Output {
    Destination to;
    Ranking<Bits> ranking;

    BTEN_DEVICE void put(Offsets<3> at, Result key) const {
      to.put(to.values, at[2], ranking.element(key));
    }
  };

  Output output(const Destination& to, const ReducePlan&, const char*, Context&) const {
    return {to, this->ranking};
  }
};

template <class Bits, int Lanes>
struct FirstExtremes : Candidates<Bits, Lanes> {
  static constexpr bool kFindsPositions = true;
  using Key = typename Ranking<Bits>::Key;
  struct Result {
    int64_t position;
    Key key;
  };
  struct Fetched {
    Pack<Bits, Lanes> elements;
    int64_t position;
  };

  BTEN_DEVICE Fetched fetch(int64_t offset, int64_t position, int valid) const {
    return {this->elements(offset, valid), position};
  }
  BTEN_DEVICE Result term(const Fetched& fetched, int lane) const {
    return {fetched.position, this->ranking.template key<Zeros::Tie>(fetched.elements.get(lane))};
  }
  BTEN_DEVICE Result of_lanes(const Fetched& fetched) const {
    Key best = Ranking<Bits>::kLowest;
    int best_lane = 0;
    unrolled<Lanes>([&](int lane) {
      const Key key = term(fetched, lane).key;
      if (key <= best) return;
      best = key;
      best_lane = lane;
    });
    return {fetched.position + best_lane, best};
  }
  static BTEN_DEVICE Result identity() { return {INT64_MAX, Ranking<Bits>::kLowest}; }
  static BTEN_DEVICE Result combined(Result a, Result b) {
    const bool wins = a.key < b.key || (a.key == b.key && b.position < a.position);
    return {wins ? b.position : a.position, wins ? b.key : a.key};
  }

  // A key has lost the sign of a zero, so the element is read again.
  struct Output {
    Destination to;
    const char* data;
    OffsetCalculator<1> reduced;
    const char* found_at;  // if `data` is the dense results of splits, the position of each

    BTEN_DEVICE void put(Offsets<3> at, Result result) const {
      const int64_t offset = at[0] + reduced.at(result.position)[0];
      to.put(to.values, at[2], load<Bits>(data + offset));
      to.put(to.positions, at[1],
             found_at ? load<int64_t>(found_at + offset * (8 / sizeof(Bits))) : result.position);
    }
  };

  static Output output(const Destination& to, const ReducePlan& plan, const char* found_at,
                       Context& context) {
    return {to, plan.a, OffsetCalculator<1>(first_operands<1>(plan.reduced), context), found_at};
  }
};

void search(const ReducePlan& plan, const char* found_at, Context& context);

// The splits leave their results in scratch, and a second search finds the best of those.
template <class Terms, class Start>
void search_in_steps(const Terms& terms, const ReducePlan& plan, const char* found_at,
                     int64_t splits, Context& context, const Start& start) {
  if (splits == 1) {
    return start(terms.output({plan.out, plan.positions, 0}, plan, found_at, context), plan.kept);
  }
  const int64_t outputs = plan.kept.count(), width = width_of(plan.dtype);
  const int64_t position_width = plan.positions ? sizeof(int64_t) : 0;
  const int64_t value_bytes = divide_up(splits * outputs * width, kWidestAccess) * kWidestAccess;
  char* scratch = context.scratch(value_bytes + splits * outputs * position_width);
  const Destination partial{scratch, scratch + value_bytes, outputs};
  start(terms.output(partial, plan, found_at, context),
        with_dense_operand(with_dense_operand(plan.kept, 1, position_width), 2, width));

  ReducePlan rest = plan;
  rest.a = partial.values;
  rest.kept = with_dense_operand(plan.kept, 0, width);
  rest.reduced.clear();
  rest.reduced.add_outer(splits, {outputs * width, plan.positions ? 1 : 0});
  search(rest, partial.positions, context);
}

template <template <class, int> class Terms, class Bits, int MostAcross>
void search_as(const ReducePlan& plan, const char* found_at, Context& context) {
  const Ranking<Bits> ranking(plan.dtype, plan.combine);
  // The keys of sixteen bytes do not fit the registers.
  const Terms<Bits, std::min(kFullLanes<Bits>, 8)> along{
      {ranking, plan.a, plan.reduced.stride[0][0]}};
  const Terms<Bits, std::min(kFullLanes<Bits>, MostAcross)> across{
      {ranking, plan.a, plan.kept.stride[0][0]}};
  if (runs_along(plan)) {
    reduce_along(along, plan, context, [&](int64_t splits, const auto& start) {
      search_in_steps(along, plan, found_at, splits, context, start);
    });
  } else {
    reduce_across(across, plan, context, [&](int64_t splits, const auto& start) {
      search_in_steps(across, plan, found_at, splits, context, start);
    });
  }
}

void search(const ReducePlan& plan, const char* found_at, Context& context) {
  // More results to a thread than these would crowd out other threads.
  with_ranked_bits(plan.dtype, [&]<class Bits>(Bits) {
    plan.positions ? search_as<FirstExtremes, Bits, 4>(plan, found_at, context)
                   : search_as<Extremes, Bits, 8>(plan, found_at, context);
  });
}

}  // namespace

void find_extrema(const ReducePlan& plan, Context& context) {
  ReducePlan numbered = plan;
  if (plan.positions) numbered.reduced = with_dense_operand(plan.reduced, 1, 1);
  search(numbered, nullptr, context);
}

}  // namespace bten::cuda
