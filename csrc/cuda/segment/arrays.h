// The index arrays and rows of core/segment_plans.h, on the device.
#pragma once

#include "core/arithmetic.h"
#include "cuda/bisection.h"
#include "cuda/grid.h"
#include "cuda/pack.h"

namespace bten::cuda {

BTEN_DEVICE int64_t index_at(IndexArray array, int64_t i) {
  if (array.data == nullptr) return i;
  return array.width == 4 ? load<int32_t>(array.data + i * 4) : load<int64_t>(array.data + i * 8);
}

BTEN_DEVICE void set_index(IndexArray array, int64_t i, int64_t value) {
  array.width == 4 ? store(array.data + i * 4, static_cast<int32_t>(value))
                   : store(array.data + i * 8, value);
}

// The first of the segments that ends after `entry`, or else their number.
BTEN_DEVICE int64_t segment_reaching(IndexArray offsets, int64_t segments, int64_t entry) {
  return first_where(int64_t{0}, segments,
                     [&](int64_t s) { return index_at(offsets, s + 1) > entry; });
}

// Neighbouring elements of a row, as numbers.
template <class T, int Lanes>
BTEN_DEVICE Several<Number<T>, Lanes> read_columns(const char* row, int64_t first) {
  const auto stored = load<Pack<T, Lanes>>(row + first * sizeof(T));
  return each<Lanes>([&](int lane) { return value_of(stored.get(lane)); });
}

template <class T>
BTEN_DEVICE Number<T> read_column(const char* row, int64_t column) {
  return value_of(load<T>(row + column * sizeof(T)));
}

}  // namespace bten::cuda
