// Repeatable accumulation: atomics where order cannot matter, and a fixed order elsewhere.
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>

#include "cuda/entries.h"
#include "cuda/indexing/scatter_keys.h"
#include "cuda/indexing/scatter_methods.h"
#include "cuda/indexing/scatter_path.h"
#include "cuda/upload.h"

namespace bten::cuda {
namespace {

struct Method {
  ScatterPath path;
  const char* name;
  void (*add)(const IndexPlan&, Context&);
};

constexpr Method kMethods[] = {{ScatterPath::Small, "small", add_small},
                               {ScatterPath::Shared, "shared", add_shared},
                               {ScatterPath::Lists, "lists", add_listed},
                               {ScatterPath::Sort, "sort", add_sorted}};

// Read at every call, so that one process can compare the paths.
std::optional<ScatterPath> forced_path() {
  const char* wanted = std::getenv("BTEN_CUDA_SCATTER_ADD");
  if (wanted == nullptr || *wanted == '\0') return std::nullopt;
  for (const Method& method : kMethods) {
    if (std::strcmp(wanted, method.name) == 0) return method.path;
  }
  std::string message = "bten: BTEN_CUDA_SCATTER_ADD is '" + std::string(wanted) +
                        "', but it must be unset or one of";
  for (const Method& method : kMethods) {
    message += (&method == kMethods ? ": " : ", ") + std::string(method.name);
  }
  throw std::invalid_argument(message);
}

ScatterShape shape_of(const IndexPlan& plan, const Context& context) {
  const KeyedScatter scatter(plan, context);
  const ScatterWindows windows(plan, context);
  return {.dtype = plan.dtype,
          .entries = scatter.entries.count(),
          .destinations = scatter.keys.count(),
          .row_elements = scatter.inner.count(),
          .window_elements = windows.keys.count(),
          .window_terms = windows.terms};
}

// A complex number is a slice of two real ones.
IndexPlan in_parts(IndexPlan plan) {
  const Loop<2> inner = plan.inner;
  plan.dtype = real_dtype(plan.dtype);
  plan.inner.clear();
  plan.inner.add_outer(2, {width_of(plan.dtype), width_of(plan.dtype)});
  add_dimensions(plan.inner, inner, std::identity{});
  return plan;
}

IndexPlan on_device(IndexPlan plan, Context& context) {
  if (plan.on_host) plan.data.data = upload(plan.data.data, width_of(plan.dtype), context);
  plan.on_host = false;
  return plan;
}

bool has_atomics(Dtype dtype) {
  return with_atomic_type(dtype, [](auto) {});
}

void scatter_add(const IndexPlan& given, Context& context) {
  const std::optional<ScatterPath> forced = forced_path();
  if (has_atomics(given.dtype)) return add_atomically(given, context);
  IndexPlan plan = on_device(given, context);
  if (real_dtype(plan.dtype) != plan.dtype) plan = in_parts(plan);
  const ScatterShape shape = shape_of(plan, context);
  const ScatterPath path =
      forced && can_take(*forced, shape) ? *forced : choose_path(shape, tuning());
  std::ranges::find(kMethods, path, &Method::path)->add(plan, context);
}

}  // namespace

void scatter_reduce(const IndexPlan& plan, Context& context) {
  if (plan.combine == Combine::Sum) return scatter_add(plan, context);
  if (plan.combine == Combine::Product) return multiply_sorted(on_device(plan, context), context);
  if (has_atomics(plan.dtype)) return keep_extremes_atomically(plan, context);
  keep_extremes_sorted(on_device(plan, context), context);
}

}  // namespace bten::cuda
