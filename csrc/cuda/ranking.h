// The keys of core/ordering.h with the coding as a kernel parameter, so that one kernel finds the
// maxima and the minima of every dtype of a width.
#pragma once

#include "core/ordering.h"
#include "cuda/simt.h"

namespace bten::cuda {

template <Coding How>
using CodingTag = std::integral_constant<Coding, How>;

// Returns `visit(CodingTag<coding>{})`. Here and below, `Bits` is a signed integer as wide as the
// dtype.
template <class Bits, class Visit>
BTEN_DEVICE Bits with_coding(Coding coding, const Visit& visit) {
  if (coding == Coding::Float) return visit(CodingTag<Coding::Float>{});
  if constexpr (sizeof(Bits) == 1) {
    if (coding == Coding::Flag) return visit(CodingTag<Coding::Flag>{});
    if (coding != Coding::Integer) return visit(CodingTag<Coding::FloatWithoutMinusZero>{});
  }
  return visit(CodingTag<Coding::Integer>{});
}

template <class Bits>
class Ranking {
 public:
  using Key = std::conditional_t<sizeof(Bits) == 8, int64_t, int32_t>;  // whole registers
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign is meant to extend
  static constexpr Key kLowest = Keys<Bits>::kLowest;

  Ranking(Dtype dtype, Combine which) : Ranking(ordering_of(dtype, which == Combine::Min)) {}

  template <Zeros Rule>
  BTEN_DEVICE Key key(Bits bits) const {
    return with_coding<Bits>(
        coding_, [&](auto how) { return keys_.template of<decltype(how)::value, Rule>(bits); });
  }

  // Undoes key<Zeros::Differ>.
  BTEN_DEVICE Bits element(Key key) const {
    return with_coding<Bits>(coding_, [&](auto how) {
      return keys_.template element<decltype(how)::value>(static_cast<Bits>(key));
    });
  }

 private:
  explicit Ranking(const Ordering& ordering) : keys_(ordering), coding_(ordering.coding) {}

  Keys<Bits> keys_;
  Coding coding_;
};

// Calls `visit(Bits{})` for a real dtype.
template <class Visit>
void with_ranked_bits(Dtype dtype, const Visit& visit) {
  with_keys(dtype, [&](auto bits, auto) { visit(bits); });
}

}  // namespace bten::cuda
