#include "runtime/mersenne_twister.h"

#include <algorithm>
#include <cmath>

namespace bten::cpu {

namespace {

constexpr int kStateWords = MersenneTwister::kWords, kMiddleWord = 397;

inline uint32_t twisted(uint32_t word, uint32_t following, uint32_t middle) {
  const uint32_t joined = (word & 0x80000000) | (following & 0x7fffffff);
  return middle ^ (joined >> 1) ^ (-(following & 1) & 0x9908b0df);
}

// Each word reads only later ones, or ones that were renewed 227 places earlier.
void renew_words(uint32_t* state) {
  constexpr int kBack = kStateWords - kMiddleWord, kLast = kStateWords - 1;
#pragma omp simd safelen(64)
  for (int i = 0; i < kBack; ++i)
    state[i] = twisted(state[i], state[i + 1], state[i + kMiddleWord]);
#pragma omp simd safelen(64)
  for (int i = kBack; i < kLast; ++i) state[i] = twisted(state[i], state[i + 1], state[i - kBack]);
  state[kLast] = twisted(state[kLast], state[0], state[kLast - kBack]);
}

inline uint32_t tempered(uint32_t word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9d2c5680;
  word ^= (word << 15) & 0xefc60000;
  return word ^ (word >> 18);
}

// The words as they stand in the state, not yet tempered.
void take_words(MersenneTwister& twister, uint32_t* words, int count) {
  while (count > 0) {
    if (twister.next == kStateWords) renew_words(twister.state.data()), twister.next = 0;
    const int some = std::min(count, kStateWords - twister.next);
    words = std::copy_n(twister.state.data() + twister.next, some, words);
    twister.next += some, count -= some;
  }
}

}  // namespace

void MersenneTwister::draw_flags(double probability, std::span<char> flags) {
  // The double is the low 53 bits of the two words, over 2^53.
  const auto limit = static_cast<uint64_t>(std::ceil(std::ldexp(probability, 53)));
  const auto high_limit = static_cast<int32_t>(limit >> 32);
  const auto high_of = [](uint32_t word) {
    return static_cast<int32_t>(tempered(word) & 0x1fffff);
  };
  constexpr int kBlock = 1024;
  uint32_t words[2 * kBlock];
  for (size_t done = 0; done < flags.size(); done += kBlock) {
    const int count = static_cast<int>(std::min<size_t>(kBlock, flags.size() - done));
    char* out = flags.data() + done;
    take_words(*this, words, 2 * count);
    int ties = 0;
#pragma omp simd reduction(| : ties)
    for (int64_t i = 0; i < count; ++i) {
      const int32_t high = high_of(words[2 * i]);
      out[i] = static_cast<char>(high < high_limit);
      ties |= high == high_limit;
    }
    // The second word decides one flag in two million.
    for (int64_t i = 0; ties != 0 && i < count; ++i) {
      if (high_of(words[2 * i]) == high_limit)
        out[i] = static_cast<char>(tempered(words[2 * i + 1]) < static_cast<uint32_t>(limit));
    }
  }
}

}  // namespace bten::cpu
