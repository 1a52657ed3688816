// The ways in which a SegmentPlan makes an element of its terms.
//
// A fold has a `Partial`, which stands for some consecutive entries of a segment in `kLanes`
// columns. It makes one of an entry, joins two that both have terms, and writes the result.
#pragma once

#include "cuda/segment/arrays.h"

namespace bten::cuda {

struct Cell {
  int64_t segment;
  int64_t column;  // the first of them
  int64_t head;
};

template <class T, int Lanes>
struct Columns {
  static constexpr int kLanes = Lanes;
  using V = Number<T>;
  using Values = Several<V, Lanes>;

  static BTEN_DEVICE Values read(const char* row, Cell at) {
    return read_columns<T, Lanes>(row, at.column);
  }

  static BTEN_DEVICE void write(const SegmentPlan& plan, Cell at, Values values) {
    store(plan.out[at.segment] + at.column * sizeof(T),
          Pack<T, Lanes>::of([&](int lane) { return stored_as<T>(values[lane]); }));
  }

  static BTEN_DEVICE void write_empty(const SegmentPlan& plan, Cell at) {
    const int64_t offset = at.column * sizeof(T);
    store(plan.out[at.segment] + offset, load<Pack<T, Lanes>>(plan.if_empty[at.segment] + offset));
  }

  // `values`, times the entry's `factors` if there are any.
  static BTEN_DEVICE Values scaled(const SegmentPlan& plan, RowArray factors, int64_t entry,
                                   Cell at, Values values) {
    if (factors.data == nullptr) return values;
    const char* row = factors[index_at(plan.edges, entry)];
    if (Lanes > 1 && plan.span == 1) {
      const Values own = read(row, at);
      return each<Lanes>([&](int lane) { return times(own[lane], values[lane]); });
    }
    const V factor = read_column<T>(row, at.head);
    return each<Lanes>([&](int lane) { return times(factor, values[lane]); });
  }
};

template <class T, int Lanes>
struct PlainFold : Columns<T, Lanes> {
  using Base = Columns<T, Lanes>;
  using V = Number<T>;
  struct Partial {
    typename Base::Values values;
    int64_t terms;
  };

  static BTEN_DEVICE Partial of_entry(const SegmentPlan& plan, int64_t entry, int64_t row,
                                      Cell at) {
    return {Base::scaled(plan, plan.weights, entry, at, Base::read(plan.table[row], at)), 1};
  }

  static BTEN_DEVICE Partial joined(const SegmentPlan& plan, Partial earlier, Partial later) {
    return {each<Lanes>([&](int lane) {
              return combined(plan.combine, earlier.values[lane], later.values[lane]);
            }),
            earlier.terms + later.terms};
  }

  static BTEN_DEVICE void finish(const SegmentPlan& plan, Cell at, Partial all) {
    if (all.terms == 0) return Base::write_empty(plan, at);
    if (plan.start.data != nullptr) {
      all = joined(plan, {Base::read(plan.start[at.segment], at), 0}, all);
    } else if (plan.combine == Combine::Sum) {
      all = joined(plan, {}, all);  // which turns -0 into +0
    }
    if (plan.mean) {
      unrolled<Lanes>([&](int lane) {
        all.values[lane] = mean_of(all.values[lane], all.terms + plan.counts_start);
      });
    }
    Base::write(plan, at, all.values);
  }

 private:
  static BTEN_DEVICE V combined(Combine combine, V earlier, V later) {
    if constexpr (!kIsComplex<T>) {
      if (combine == Combine::Max) return later > earlier || later != later ? later : earlier;
      if (combine == Combine::Min) return later < earlier || later != later ? later : earlier;
    }
    return combine == Combine::Sum ? plus(earlier, later) : times(earlier, later);
  }
};

// A maximum that gives its row too. A NaN loses here, and wins at the end if it came first.
template <class T>
struct WinnerFold : Columns<T, 1> {
  using Base = Columns<T, 1>;
  struct Partial {
    Number<T> value;
    int64_t row, first_row, terms;
  };

  static BTEN_DEVICE Partial of_entry(const SegmentPlan& plan, int64_t, int64_t row, Cell at) {
    return {read_column<T>(plan.table[row], at.column), row, row, 1};
  }

  static BTEN_DEVICE Partial joined(const SegmentPlan&, Partial earlier, Partial later) {
    const bool wins = later.value > earlier.value || earlier.value != earlier.value;
    return {wins ? later.value : earlier.value, wins ? later.row : earlier.row, earlier.first_row,
            earlier.terms + later.terms};
  }

  static BTEN_DEVICE void finish(const SegmentPlan& plan, Cell at, Partial all) {
    if (all.terms == 0) {
      Base::write_empty(plan, at);
    } else {
      const Partial first = of_entry(plan, 0, all.first_row, at);
      if (first.value != first.value) all = first;
      Base::write(plan, at, {all.value});
    }
    set_index(plan.winners, at.segment * plan.columns + at.column, all.row);
  }
};

template <class T, int Lanes>
struct TiedFold : PlainFold<T, Lanes> {
  using Base = Columns<T, Lanes>;
  using Sum = PlainFold<T, Lanes>;
  using Partial = typename Sum::Partial;

  static BTEN_DEVICE Partial of_entry(const SegmentPlan& plan, int64_t entry, int64_t row,
                                      Cell at) {
    const Ties& ties = plan.ties;
    const char *source = ties.at_source[row], *target = ties.at_target[at.segment];
    const auto candidates = Base::scaled(plan, ties.scale, entry, at,
                                         Base::read(ties.scales_source ? source : target, at));
    const auto extremes = Base::read(ties.scales_source ? target : source, at);
    const auto terms = plan.table.data == nullptr ? each<Lanes>([](int) { return T{1}; })
                                                  : Sum::of_entry(plan, entry, row, at).values;
    return {each<Lanes>(
                [&](int lane) { return if_tied(candidates[lane], extremes[lane], terms[lane]); }),
            1};
  }

  static BTEN_DEVICE void finish(const SegmentPlan& plan, Cell at, Partial all) {
    if (plan.shared.data == nullptr) return Sum::finish(plan, at, all);
    if (plan.start.data != nullptr)
      all = Sum::joined(plan, {Base::read(plan.start[at.segment], at), 0}, all);
    const auto shared = Base::read(plan.shared[at.segment], at);
    Base::write(plan, at, each<Lanes>([&](int lane) {
                  return shared[lane] / (all.values[lane] > 1 ? all.values[lane] : 1);
                }));
  }
};

}  // namespace bten::cuda
