#include "ops/common/shapes.h"

#include <algorithm>
#include <numeric>

namespace bten::ops {

namespace {

// While tracing, a stride that depends on data is taken to be the larger.
bool is_less(const SymInt& a, const SymInt& b) {
  return TORCH_GUARD_OR_FALSE(a.sym_lt(b));
}

// Positive if dimension `a` belongs outside `b`, negative if inside, zero if nothing says.
int compare_dimensions(SymIntArrayRef sizes, c10::ArrayRef<Sizes> operands, int64_t a, int64_t b) {
  for (const Sizes& strides : operands) {
    if (surely_equal(strides[a], 0) || surely_equal(strides[b], 0)) continue;
    if (is_less(strides[a], strides[b])) return -1;
    if (is_less(strides[b], strides[a]) || is_less(sizes[b], sizes[a])) return 1;
  }
  return 0;
}

SymInt at_least_one(const SymInt& size) {
  return size.is_heap_allocated() ? size.max(1) : std::max<int64_t>(size.as_int_unchecked(), 1);
}

}  // namespace

bool surely_equal(SymIntArrayRef a, SymIntArrayRef b) {
  return std::ranges::equal(a, b,
                            [](const SymInt& x, const SymInt& y) { return surely_equal(x, y); });
}

bool expect_equal(SymIntArrayRef a, SymIntArrayRef b) {
  return std::ranges::equal(a, b,
                            [](const SymInt& x, const SymInt& y) { return expect_equal(x, y); });
}

SymInt checked_sum(const SymInt& a, const SymInt& b) {
  if (a.is_heap_allocated() || b.is_heap_allocated()) return a + b;
  int64_t sum = 0;
  TORCH_CHECK(!__builtin_add_overflow(a.as_int_unchecked(), b.as_int_unchecked(), &sum),
              "bten: the shape is too large: ", a, " + ", b, " overflows int64");
  return sum;
}

SymInt checked_product(const SymInt& a, const SymInt& b) {
  if (a.is_heap_allocated() || b.is_heap_allocated()) return a * b;
  int64_t product = 0;
  TORCH_CHECK(!__builtin_mul_overflow(a.as_int_unchecked(), b.as_int_unchecked(), &product),
              "bten: the shape is too large: ", a, " * ", b, " overflows int64");
  return product;
}

bool broadcast_into(Sizes& sizes, SymIntArrayRef other) {
  if (other.size() > sizes.size()) sizes.insert(sizes.begin(), other.size() - sizes.size(), 1);
  SymInt* size = sizes.end() - other.size();
  for (const SymInt& theirs : other) {
    if (surely_equal(*size, 1)) {
      *size = theirs;
    } else if (!surely_equal(theirs, 1) && !expect_equal(*size, theirs)) {
      return false;
    }
    ++size;
  }
  return true;
}

Sizes broadcast(const OpContext& context, SymIntArrayRef a, SymIntArrayRef b) {
  Sizes sizes(a.begin(), a.end());
  BTEN_CHECK(context, broadcast_into(sizes, b), "shapes ", a, " and ", b,
             " cannot be broadcast together");
  return sizes;
}

bool broadcasts_to(SymIntArrayRef sizes, SymIntArrayRef target) {
  return sizes.size() <= target.size() && std::equal(sizes.rbegin(), sizes.rend(), target.rbegin(),
                                                     [](const SymInt& size, const SymInt& wanted) {
                                                       return surely_equal(size, 1) ||
                                                              expect_equal(size, wanted);
                                                     });
}

Sizes contiguous_strides(SymIntArrayRef sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t d = sizes.size(); d > 1; --d) {
    strides[d - 2] = checked_product(strides[d - 1], at_least_one(sizes[d - 1]));
  }
  return strides;
}

Sizes format_strides(const OpContext& context, SymIntArrayRef sizes, c10::MemoryFormat format) {
  if (format == c10::MemoryFormat::Contiguous) return contiguous_strides(sizes);
  BTEN_CHECK(context, format != c10::MemoryFormat::Preserve, "unsupported memory format ", format);
  const size_t rank = format == c10::MemoryFormat::ChannelsLast ? 4 : 5;
  BTEN_CHECK(context, sizes.size() == rank, "required rank ", rank, " tensor to use the ", format,
             " format, but got rank ", sizes.size());
  Sizes channels_last(sizes);
  std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
  Sizes strides = contiguous_strides(channels_last);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

bool has_contiguous_strides(const Tensor& tensor) {
  return surely_equal(tensor.sym_strides(), contiguous_strides(tensor.sym_sizes()));
}

Sizes broadcast_strides(const Tensor& tensor, SymIntArrayRef sizes, bool converted) {
  Sizes strides(sizes.size(), 0);
  const SymIntArrayRef own_sizes = tensor.sym_sizes();
  const Sizes own_strides = converted ? preserved_strides(tensor) : Sizes(tensor.sym_strides());
  const size_t added = sizes.size() - own_sizes.size();
  for (size_t d = 0; d < own_sizes.size(); ++d) {
    const bool stretched = surely_equal(own_sizes[d], 1) && !surely_equal(sizes[added + d], 1);
    if (!stretched) strides[added + d] = own_strides[d];
  }
  return strides;
}

Sizes strides_following(SymIntArrayRef sizes, c10::ArrayRef<Sizes> operands) {
  const auto rank = static_cast<int64_t>(sizes.size());
  c10::DimVector inner_first(rank);
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  // The order is only partial, so aten's layout comes from this very insertion sort alone.
  for (int64_t next = 1; next < rank; ++next) {
    for (int64_t moving = next, other = next - 1; other >= 0; --other) {
      const int order =
          compare_dimensions(sizes, operands, inner_first[other], inner_first[moving]);
      if (order < 0) break;
      if (order > 0) std::swap(inner_first[other], inner_first[std::exchange(moving, other)]);
    }
  }
  Sizes strides(rank);
  SymInt stride = 1;
  for (const int64_t d : inner_first) {
    strides[d] = stride;
    if (d != inner_first.back()) stride = checked_product(stride, at_least_one(sizes[d]));
  }
  return strides;
}

Sizes elementwise_strides(SymIntArrayRef sizes, c10::ArrayRef<Converted> operands) {
  const Tensor& first = *operands[0].tensor;
  const auto all = [operands](const auto& holds) {
    return std::ranges::all_of(operands,
                               [&](const Converted& each) { return holds(*each.tensor); });
  };
  if (all([&](const Tensor& t) { return surely_equal(t.sym_sizes(), first.sym_sizes()); })) {
    if (all([](const Tensor& t) { return t.is_contiguous_or_false(); })) {
      return contiguous_strides(sizes);
    }
    if (all([&](const Tensor& t) { return surely_equal(t.sym_strides(), first.sym_strides()); })) {
      return preserved_strides(first);
    }
  }
  c10::SmallVector<Sizes, 3> strides;
  for (const auto& [tensor, is_converted] : operands) {
    strides.push_back(broadcast_strides(*tensor, sizes, is_converted));
  }
  return strides_following(sizes, strides);
}

Sizes preserved_strides(const Tensor& tensor) {
  Sizes strides(tensor.sym_strides());
  const bool is_dense = tensor.is_contiguous_or_false() ||
                        (!tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides() &&
                         tensor.is_non_overlapping_and_dense());
  return is_dense ? strides : strides_following(tensor.sym_sizes(), strides);
}

}  // namespace bten::ops
