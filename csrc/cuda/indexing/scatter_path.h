// Which method a floating scatter-add takes, and when aten's atomics should beat it. Shapes alone
// decide, so a result repeats. The drop-in reads this too, so it needs no CUDA.
#pragma once

#include <algorithm>

#include "core/dtype.h"
#include "cuda/tuning.h"

namespace bten::cuda {

enum class ScatterPath { Small, Shared, Lists, Sort };

// Each entry adds a row to one destination. A window is a part of the table that a stretch of
// consecutive terms has to itself: a row, in a scatter along the last dimension, or else all of it.
struct ScatterShape {
  Dtype dtype;
  int64_t entries;
  int64_t destinations;
  int64_t row_elements;  // those that lie inside the indexed dimensions in memory
  int64_t window_elements;
  int64_t window_terms;

  // Along a slice the index stands still. Each step of an outer dimension has its own window.
  void add_dimension(int64_t size, bool is_slice, bool is_outer) {
    if (!is_slice) {
      entries *= size;
      destinations *= size;
    }
    if (is_outer) return;
    if (is_slice) row_elements *= size;
    window_elements *= size;
    window_terms *= size;
  }

  bool has_wide_rows(const Tuning& tuning) const {
    return row_elements * width_of(dtype) >= tuning.wide_row_bytes;
  }
};

// What a block keeps in shared memory: entries of 8 bytes, or the sums of a window.
inline constexpr int kSharedScatterBytes = 32768;
inline constexpr int kMostGathered = kSharedScatterBytes / sizeof(uint64_t);
// The number of a listed entry shares 32 bits with the number of a thread.
inline constexpr int kListedEntryBits = 24;

// Calls `visit(T{})` and returns true if every path has kernels for `dtype`. Sort has others too.
template <class Visit>
bool with_path_type(Dtype dtype, const Visit& visit) {
  return with_type_among<Float16, BFloat16, float, double>(dtype, visit);
}

inline bool can_take(ScatterPath path, const ScatterShape& shape) {
  const bool has_kernels = with_path_type(real_dtype(shape.dtype), [](auto) {});
  const bool has_short_keys = shape.destinations <= INT32_MAX;
  switch (path) {
    case ScatterPath::Small: return has_kernels && has_short_keys && shape.entries <= kMostGathered;
    case ScatterPath::Shared:
      return has_kernels &&
             shape.window_elements <= kSharedScatterBytes / width_of(compute_dtype(shape.dtype));
    case ScatterPath::Lists:
      return has_kernels && has_short_keys && shape.entries <= 1 << kListedEntryBits;
    case ScatterPath::Sort: break;
  }
  return true;
}

inline ScatterPath choose_path(const ScatterShape& shape, const Tuning& tuning) {
  using enum ScatterPath;
  if (can_take(Small, shape) && shape.entries <= tuning.small_entries) return Small;
  // A block clears its copy of the window and reads it back, which a few terms would not repay.
  if (can_take(Shared, shape) && !shape.has_wide_rows(tuning) &&
      shape.window_terms >= std::max(tuning.fewest_window_terms, shape.window_elements / 4)) {
    return Shared;
  }
  if (can_take(Lists, shape) && shape.entries <= tuning.list_entries &&
      shape.entries <= tuning.list_load * shape.destinations) {
    return Lists;
  }
  return Sort;
}

// Ordering an entry costs several times aten's one atomic, and only a wide row makes up for that.
// Narrow floats never count as a loss, because aten's atomics round them after every term.
inline bool loses_to_atomics(const ScatterShape& shape) {
  constexpr Tuning kTuning;
  const Dtype part = real_dtype(shape.dtype);
  const ScatterPath path = choose_path(shape, kTuning);
  return (part == Dtype::Float32 || part == Dtype::Float64) && !shape.has_wide_rows(kTuning) &&
         (path == ScatterPath::Lists || path == ScatterPath::Sort);
}

}  // namespace bten::cuda
