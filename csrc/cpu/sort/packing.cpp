#include "cpu/sort/packing.h"

namespace bten::cpu::BTEN_ISA {

void Packing::pack(const int64_t* keys, int64_t count, int64_t first, Word* words) const {
  using V = Vec<Word>;
  const Packing own = *this;  // which no store can alias
  V positions = lane_numbers<V>() + first;
  int64_t i = 0;
  for (; i + kLanes<V> <= count; i += kLanes<V>, positions += kLanes<V>) {
    store(words + i, own.word(load<V>(keys + i), positions));
  }
  for (; i < count; ++i) words[i] = own.word(keys[i], first + i);
}

void Packing::repack(Word* words, int64_t count, const KeyCodec& codec, const char* row,
                     int64_t step) const {
  const Packing own = *this;
  KeyBuffer<int64_t> elements, keys;
  for_each_key_block(0, count, [&](int64_t first, int64_t size) {
    Word* some = words + first;
    collect_elements(elements.bytes(), codec.width, size,
                     [=](int64_t i) BTEN_LAMBDA { return row + own.position(some[i]) * step; });
    codec.encode(elements.bytes(), size, keys.at);
    for (int64_t i = 0; i < size; ++i) some[i] = own.word(keys.at[i], own.position(some[i]));
  });
}

void Packing::break_ties(Word* words, Word* spare, int64_t count, const KeyCodec& codec,
                         const char* row, int64_t step) const {
  if (dropped_bits == 0) return;
  const Packing next = below();
  for (int64_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && (words[first] ^ words[end]) >> position_bits == 0) ++end;
    const int64_t tied = end - first;
    const auto bits_of = [&](Word word) { return load<int64_t>(row + position(word) * step); };
    const auto repeats_first = [&](Word word) { return bits_of(word) == bits_of(words[first]); };
    if (tied == 1 ||
        (codec.width == 8 && std::all_of(words + first + 1, words + end, repeats_first)))
      continue;
    next.repack(words + first, tied, codec, row, step);
    if (sort_words(words + first, spare, tied, position_bits) == spare) {
      std::memcpy(words + first, spare, tied * sizeof(Word));
    }
    next.break_ties(words + first, spare, tied, codec, row, step);
  }
}

}  // namespace bten::cpu::BTEN_ISA
