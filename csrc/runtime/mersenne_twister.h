// torch's CPU generator, MT19937, a block of words at a time.
#pragma once

#include <cstdint>
#include <span>

namespace bten::cpu {

struct MersenneTwister {
  static constexpr int kWords = 624;

  // Takes two words for each flag, as torch does for a double, and sets the flag if that double is
  // below `probability`.
  void draw_flags(double probability, std::span<char> flags);

  std::span<uint32_t, kWords> state;
  int next;  // the first word of `state` that is not yet used; kWords if all are
};

}  // namespace bten::cpu
