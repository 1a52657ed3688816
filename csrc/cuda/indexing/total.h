// The running result of a scatter's terms. Only this file knows how they are combined.
#pragma once

#include "core/functors.h"
#include "cuda/pack.h"
#include "cuda/ranking.h"

namespace bten::cuda {

// A combiner makes one value of dtype `T` of an earlier and a later one.
template <class Functor, class T>
struct CombineBy {
  BTEN_DEVICE Number<T> operator()(Number<T> earlier, Number<T> later) const {
    return Functor::template apply<T, void, Number<T>>(earlier, later, {}, {});
  }
};

template <class T>
using Adding = CombineBy<functor::Add, T>;

template <class Bits>
struct KeepExtreme {
  Ranking<Bits> ranking;

  BTEN_DEVICE Bits operator()(Bits earlier, Bits later) const {
    const bool wins =
        ranking.template key<Zeros::Tie>(later) > ranking.template key<Zeros::Tie>(earlier);
    return wins ? later : earlier;
  }
};

// For `Lanes` elements of dtype `T`, which add unless a combiner is given.
// Narrow floats stay in float32 until rounded().
template <class T, int Lanes>
struct PackTotal {
  using V = Number<T>;
  using Stored = Pack<T, Lanes>;

  Pack<V, Lanes> values;

  // Adding -0 changes nothing, not even a -0.
  static BTEN_DEVICE PackTotal identity() { return {Pack<V, Lanes>::filled(static_cast<V>(-V{}))}; }

  template <class Combiner = Adding<T>>
  BTEN_DEVICE PackTotal with(PackTotal next, const Combiner& combine = {}) const {
    return {Pack<V, Lanes>::of(
        [&](int lane) { return combine(values.get(lane), next.values.get(lane)); })};
  }
  template <class Combiner = Adding<T>>
  BTEN_DEVICE PackTotal with(Stored next, const Combiner& combine = {}) const {
    return with(of(next), combine);
  }

  static BTEN_DEVICE PackTotal of(Stored stored) {
    return {Pack<V, Lanes>::of([&](int lane) { return value_of(stored.get(lane)); })};
  }
  static BTEN_DEVICE PackTotal at(const char* address) { return of(load<Stored>(address)); }

  BTEN_DEVICE Stored rounded() const {
    return Stored::of([&](int lane) { return stored_as<T>(values.get(lane)); });
  }

  BTEN_DEVICE bool is_identity() const {
    bool same = true;
    unrolled<Pack<V, Lanes>::kUnits>(
        [&](int i) { same = same && values.units[i] == identity().values.units[i]; });
    return same;
  }

  // With terms [begin, end) in order, of which `fetch` loads `Unroll` at once. Those past the end
  // repeat the first, and are dropped.
  template <int Unroll, class I, class Fetch, class Combiner = Adding<T>>
  BTEN_DEVICE PackTotal with_each(I begin, I end, const Fetch& fetch,
                                  const Combiner& combine = {}) const {
    PackTotal total = *this;
#pragma unroll 1
    for (; begin < end; begin += Unroll) {
      const auto terms =
          fetch(each<Unroll>([&](int i) -> I { return begin + (i < end - begin ? i : 0); }));
      unrolled<Unroll>([&](int i) {
        if (i < end - begin) total = total.with(terms[i], combine);
      });
    }
    return total;
  }

  // With totals [begin, end) of those that lie `stride` bytes apart in scratch.
  template <class I, class Combiner = Adding<T>>
  BTEN_DEVICE PackTotal with_totals(const char* first, int64_t stride, I begin, I end,
                                    const Combiner& combine = {}) const {
    constexpr int kUnroll = sizeof(PackTotal) < kWidestAccess ? 4 : 2;
    const auto fetch = [&](Several<I, kUnroll> items) {
      return each<kUnroll>([&](int i) { return load<PackTotal>(first + items[i] * stride); });
    };
    return with_each<kUnroll>(begin, end, fetch, combine);
  }
};

// A block makes this many long totals side by side, each in as many pieces as it has threads for.
inline constexpr int kTotalsAbreast = 8;

// Cuts [begin, end) into pieces, of which each thread gives one as `piece(from, to)`, for total
// number thread_index() % kTotalsAbreast. The first thread of each then calls `finish(total)`.
// Every thread must reach this.
template <class Piece, class Finish>
BTEN_DEVICE void total_in_pieces(int begin, int end, const Piece& piece, const Finish& finish) {
  constexpr int kPieces = kBlockSize / kTotalsAbreast;
  const int length = (end - begin + kPieces - 1) / kPieces;
  const int from = begin + thread_index() / kTotalsAbreast * length;
  auto total = piece(from, from + length < end ? from + length : end);

  BTEN_SHARED SharedArray<decltype(total), kBlockSize> pieces;
  pieces.set(thread_index(), total);
  block_barrier();
  if (thread_index() < kTotalsAbreast) {
#pragma unroll 1
    for (int i = 1; i < kPieces; ++i) {
      total = total.with(pieces.get(i * kTotalsAbreast + thread_index()));
    }
    finish(total);
  }
  block_barrier();  // the next call writes the pieces again
}

}  // namespace bten::cuda
