// searchsorted, bucketize, and the drop-in's isin.
#include "dispatch/declaration.h"
#include "ops/common/fill_value.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/sort/sorting.h"

namespace bten::ops {

namespace {

using Side = std::optional<std::string_view>;

// Both have one dtype and are contiguous, as is `out`. Only the first `length` of a lone sequence
// count.
void search_into(OpContext& context, const Tensor& out, const Tensor& sorted, int64_t length,
                 const Tensor& queries, bool right) {
  if (length == 0) return fill(context, out, FillValue(Element{}));
  const int64_t sequences = sorted.numel() / sorted.size(-1);
  context.run(&Backend::search, SearchPlan{.dtype = context.dtype(sorted),
                                           .sorted = bytes_to_read(sorted),
                                           .sequences = sequences,
                                           .length = length,
                                           .queries = bytes_to_read(queries),
                                           .queries_each = queries.numel() / sequences,
                                           .right = right,
                                           .out = bytes_to_write(out),
                                           .out_width = width_of(out)});
}

void check_sequences(const OpContext& context, const Tensor& sorted, Operand queries) {
  BTEN_CHECK(context, sorted.dim() > 0,
             "boundaries tensor should have positive dimension, but got 0");
  if (queries.tensor != nullptr) {
    context.check_supported(*queries.tensor);
    context.check_device(*queries.tensor, "the input");
  }
  if (sorted.dim() == 1) return;
  const SymIntArrayRef own = sorted.sym_sizes();
  const SymIntArrayRef theirs =
      queries.tensor != nullptr ? queries.tensor->sym_sizes() : SymIntArrayRef();
  BTEN_CHECK(context,
             own.size() == theirs.size() &&
                 expect_equal(own.slice(0, own.size() - 1), theirs.slice(0, own.size() - 1)),
             "boundaries tensor should be 1 dimension or the first N-1 dimensions of boundaries "
             "tensor and input value tensor must match, but they have shapes ",
             own, " and ", theirs);
}

Tensor in_order_of(const OpContext& context, const Tensor& sequence, const Tensor& sorter) {
  BTEN_CHECK(context, expect_equal(sequence.sym_sizes(), sorter.sym_sizes()),
             "boundary and sorter must have the same size, but got ", sequence.sym_sizes(), " and ",
             sorter.sym_sizes());
  BTEN_CHECK(context, sorter.scalar_type() == at::kLong,
             "sorter must be a tensor of long dtype but got dtype ", sorter.scalar_type());
  context.check_device(sorter, "sorter");
  if (context.is_meta()) return sequence;
  try {
    return call("gather", sequence, -1, sorter);
  } catch (const c10::Error& error) {
    BTEN_CHECK(context, false, "sorter index out of range. ", error.msg());
  }
}

Tensor find_places(const char* name, const Tensor& sequence, Operand queries, bool out_int32,
                   bool right, const std::optional<Tensor>& sorter = {}) {
  OpContext context(name, sequence);
  check_sequences(context, sequence, queries);
  const Tensor sorted =
      sorter && sorter->defined() ? in_order_of(context, sequence, *sorter) : sequence;
  // As in aten, dtypes that do not mix pass if there is nothing to look for.
  const bool is_idle = queries.tensor != nullptr && surely_equal(queries.tensor->sym_numel(), 0);
  const ScalarType type = is_idle ? sorted.scalar_type() : promoted(context, sorted, queries);
  context.check_has_order(type);
  BTEN_CHECK(context, !out_int32 || !TORCH_GUARD_OR_FALSE(sorted.sym_size(-1).sym_ge(INT32_MAX)),
             "the size of boundaries' last dimension should be less than ", INT32_MAX,
             " with out_int32, but it is ", sorted.sym_size(-1));
  const SymIntArrayRef sizes =
      queries.tensor != nullptr ? queries.tensor->sym_sizes() : SymIntArrayRef();
  Tensor out = context.allocate(sizes, out_int32 ? at::kInt : at::kLong);
  if (!context.must_fill(out)) return out;

  const int64_t length = sorted.size(-1);
  // As in a comparison, float8 is searched in float32 for what it may not hold.
  const bool widens = at::isFloat8Type(type) && sorted.scalar_type() != queries.type();
  const ScalarType searched = widens ? at::kFloat : type;
  Tensor keys = queries.tensor != nullptr ? *queries.tensor : context.allocate({}, searched);
  if (queries.number != nullptr) {
    if (const int beyond = side_of_range(context, *queries.number, type)) {
      fill_with(context, out, beyond > 0 ? length : 0);
      return out;
    }
    fill(context, keys, FillValue(cast_to_element(context, *queries.number, searched)));
  }
  search_into(context, out, contiguous_as(context, sorted, searched), length,
              contiguous_as(context, keys, searched), right);
  return out;
}

// vmap can have no rule for an operator that takes a tensor as a keyword alone.
template <class Queries>
Tensor search_in_sequence(const Tensor& sequence, const Queries& self, bool out_int32, bool right,
                          const std::optional<Tensor>& sorter) {
  return find_places("searchsorted", sequence, self, out_int32, right, sorter);
}

template <class Queries>
Tensor searchsorted(const Tensor& sequence, const Queries& self, bool out_int32, bool right,
                    Side side, const std::optional<Tensor>& sorter) {
  const OpContext context("searchsorted", c10::kMeta);
  BTEN_CHECK(context, !side || side == "left" || side == "right",
             "side can only be 'left' or 'right' but got ", side.value_or(""));
  BTEN_CHECK(context, !right || side != "left",
             "side and right can't be set to opposites, got side of left while right was True");
  return call(std::is_same_v<Queries, Tensor> ? "_searchsorted.Tensor" : "_searchsorted.Scalar",
              sequence, self, out_int32, right || side == "right", sorter);
}

// searchsorted(sorted_sequence, self, out_int32, right, side, sorter)
bool has_valid_side(Arguments arguments) {
  const Side side = arguments[4].toOptional<std::string_view>();
  return !side || side == "right" || (side == "left" && !arguments[3].toBool());
}

void fold_side(torch::jit::Stack& arguments) {
  if (!arguments[4].isNone()) arguments[3] = arguments[4].toStringView() == "right";
  arguments.erase(arguments.begin() + 4);
}

template <class Queries>
Tensor bucketize(const Queries& self, const Tensor& boundaries, bool out_int32, bool right) {
  const OpContext context("bucketize", c10::kMeta);
  BTEN_CHECK(context, boundaries.dim() == 1, "boundaries tensor must be 1 dimension, but got dim(",
             boundaries.dim(), ")");
  return find_places(context.name(), boundaries, self, out_int32, right);
}

// Each element is compared with the one candidate that a search leaves.
Tensor isin(const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/,
            bool invert) {
  OpContext context("isin", elements);
  context.check_supported(test_elements);
  context.check_device(test_elements, "test_elements");
  const ScalarType type = promoted(context, elements, test_elements);
  context.check_has_order(type);
  Tensor out = context.allocate(elements.sym_sizes(), at::kBool);
  if (!context.must_fill(out) || test_elements.numel() == 0) {
    fill_with(context, out, invert);
    return out;
  }
  const int64_t count = test_elements.numel();
  const Tensor sorted = context.allocate({count}, type),
               queries = contiguous_as(context, elements, type);
  sort_into(context, contiguous_as(context, test_elements, type).view(-1), 0, false, sorted,
            context.allocate({count}, at::kLong));
  const Tensor places =
      context.allocate(elements.sym_sizes(), count < INT32_MAX ? at::kInt : at::kLong);
  search_into(context, places, sorted, count - 1, queries, false);
  const Tensor candidates = call("take", sorted, places);
  PointwiseOp{invert ? MapOp::Unequal : MapOp::Equal, type, {queries, candidates}}.run(context,
                                                                                       out);
  return out;
}

// aten compares each element with a few test elements sooner, and refuses the rarer dtypes.
bool is_worth_searching(Arguments arguments) {
  constexpr int64_t kFewestTests = 8, kFewestPairs = 4096;
  const Tensor &elements = arguments[0].toTensor(), &tests = arguments[1].toTensor();
  const auto is_common = [](ScalarType type) {
    return type != at::kBool && !at::isFloat8Type(type) && !at::isBarebonesUnsignedType(type);
  };
  return tests.numel() >= kFewestTests && elements.numel() >= kFewestPairs / tests.numel() &&
         elements.numel() >= 4 * kFewestTests && is_common(elements.scalar_type()) &&
         is_common(tests.scalar_type());
}

Declaration searching(Form form, const char* batching, AtenOverrides overrides) {
  return {.form = std::move(form),
          .variants = kNoVariants,
          .autograd = kNotDifferentiable,
          .autocast = kNoAutocast,
          .batching = batching,
          .overrides = std::move(overrides)};
}

template <class Queries>
void declare_searches(torch::Library& library, const std::string& self) {
  const std::string options = ", *, bool out_int32=False, bool right=False";
  const std::string in_sequence = "searchsorted." + self, in_buckets = "bucketize." + self;
  const std::string operands = "(Tensor sorted_sequence, " + self + " self";
  declare(library, only_calls_others(composite<searchsorted<Queries>>(
                       in_sequence + operands + options +
                       ", str? side=None, Tensor? sorter=None) -> Tensor")));
  declare(library, searching(kernel<search_in_sequence<Queries>>(
                                 "_" + in_sequence + operands +
                                 ", bool out_int32, bool right, Tensor? sorter) -> Tensor"),
                             "searchsorted",
                             {"searchsorted",
                              {{{in_sequence, in_sequence + "_out"}, has_valid_side, fold_side}}}));
  declare(library, searching(kernel<bucketize<Queries>>(in_buckets + "(" + self +
                                                        " self, Tensor boundaries" + options +
                                                        ") -> Tensor"),
                             "bucketize", {"bucketize", {{{in_buckets, in_buckets + "_out"}}}}));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare_searches<Tensor>(library, "Tensor");
  declare_searches<at::Scalar>(library, "Scalar");
  declare(library,
          searching(
              kernel<isin>("_isin(Tensor elements, Tensor test_elements, *, bool "
                           "assume_unique=False, bool invert=False) -> Tensor"),
              "loop",
              {"isin", {{{"isin.Tensor_Tensor", "isin.Tensor_Tensor_out"}, is_worth_searching}}}));
}

}  // namespace bten::ops
