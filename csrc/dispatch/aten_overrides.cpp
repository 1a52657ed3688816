// An operator whose bits could differ from aten's is rerouted at every size, in all its forms. An
// exact one is rerouted for the inputs on which bten is no slower. Where aten's own bits vary from
// run to run, as with its atomics on a GPU, speed decides too.
#include "dispatch/aten_overrides.h"

#include <ATen/core/Tensor.h>

#include "cuda/indexing/scatter_path.h"
#include "dispatch/arguments.h"
#include "dispatch/call.h"
#include "dispatch/out_argument.h"
#include "ops/common/op_context.h"

namespace bten::ops {

namespace {

using at::Tensor;
using Arguments = std::span<const c10::IValue>;
using torch::jit::Stack;

// bten takes int32 here, but aten's refusal has to stay.
template <int Position>
bool has_int64_index(Arguments arguments) {
  return arguments[Position].toTensor().scalar_type() == at::kLong;
}

// aten ignores a 0-d mask beside other indices, refuses a lone uint8 one with one value, and warns
// in its own words.
bool has_plain_indices(Arguments arguments) {
  bool plain = true;
  for_each_tensor(arguments[1], [&](const Tensor& index) {
    const at::ScalarType type = index.scalar_type();
    plain &= type != at::kByte && (type != at::kBool || index.dim() > 0);
  });
  return plain;
}

// aten lets some indices into an empty tensor pass.
bool has_elements(Arguments arguments) {
  return arguments[0].toTensor().numel() != 0;
}

// aten refuses most inputs that lie in the `out` of a gather or a cat.
template <Route::Accepts Also = nullptr>
bool is_apart_from_out(Arguments arguments) {
  if constexpr (Also != nullptr) {
    if (!Also(arguments)) return false;
  }
  return !meets_any(arguments.back().toTensor(), arguments.first(arguments.size() - 1));
}

// The shape of adding single elements to `self`, if the CUDA kernels would do it and aten's would
// race. Further dimensions may add to it.
std::optional<cuda::ScatterShape> racing_shape(const Tensor& self, int64_t entries,
                                               int64_t destinations) {
  const OpContext context("enable", self.device());
  if (context.backend().device != DeviceKind::Cuda || context.deterministic) return std::nullopt;
  try {
    return {{context.dtype(self), entries, destinations, 1, destinations, entries}};
  } catch (const c10::NotImplementedError&) {
    return std::nullopt;
  }
}

// index_add or a scatter(self, dim, index, source). Bad arguments go on, to be refused.
template <bool IndexesEachElement>
bool is_worth_adding(Arguments arguments) {
  if (!has_elements(arguments)) return false;
  const Tensor& self = arguments[0].toTensor();
  const Tensor& terms = arguments[IndexesEachElement ? 2 : 3].toTensor();
  const int64_t rank = self.dim(), given = arguments[1].toInt();
  const int64_t dim = given < 0 ? given + rank : given;
  if (terms.dim() != rank || dim < 0 || dim >= rank) return true;

  auto shape = racing_shape(self, terms.size(dim), self.size(dim));
  if (!shape) return true;
  for (int64_t d = 0; d < rank; ++d) {
    if (d == dim) continue;
    const bool is_slice = !IndexesEachElement || terms.stride(d) == 0;
    shape->add_dimension(terms.size(d), is_slice,
                         is_slice ? self.stride(d) > self.stride(dim) : d < dim);
  }
  return !cuda::loses_to_atomics(*shape);
}

// put_(self, index, source, accumulate)
bool is_worth_putting(Arguments arguments) {
  if (!has_int64_index<1>(arguments)) return false;
  const Tensor &self = arguments[0].toTensor(), &index = arguments[1].toTensor();
  if (!arguments[3].toBool()) return true;
  const auto shape = racing_shape(self, index.numel(), self.numel());
  return !shape || !cuda::loses_to_atomics(*shape);
}

// embedding_dense_backward(grad_output, indices, num_weights, padding_idx, scale_grad_by_freq)
bool ignores_frequency(Arguments arguments) {
  return !arguments[4].toBool() && arguments[0].toTensor().dim() > 0;
}

// `sum.IntList_out` and `mean.out` add in the dtype of `out`, and refuse to be given another.
bool agrees_with_out(Arguments arguments) {
  const at::ScalarType type = arguments.back().toTensor().scalar_type();
  return arguments[3].toOptional<at::ScalarType>().value_or(type) == type;
}

void take_dtype_from_out(Stack& arguments) {
  arguments[3] = arguments.back().toTensor().scalar_type();
}

// floor_divide(self, other)
void round_down(Stack& arguments) {
  arguments.insert(arguments.begin() + 2, "floor");
}

// rsub(self, other, alpha)
void swap_operands(Stack& arguments) {
  std::swap(arguments[0], arguments[1]);
}

// scatter(self, dim, index, src or value, reduce)
bool scatters_by_adding(Arguments arguments) {
  return arguments[4].toStringView() == "add" && is_worth_adding<true>(arguments);
}

void expand_value(Stack& arguments) {
  if (arguments[3].isTensor()) return;
  arguments[3] = arguments[0].toTensor().new_full({2}, arguments[3].toScalar())[0].expand(
      arguments[2].toTensor().sizes());
}

// scatter_reduce(self, dim, index, src, reduce, include_self)
bool reduces_by_adding(Arguments arguments) {
  return arguments[4].toStringView() == "sum" && arguments[5].toBool() &&
         is_worth_adding<true>(arguments);
}

// aten's dot and vdot take conjugate views as they are.
template <bool ConjugatesFirst>
void resolve_conjugates(Stack& arguments) {
  for (const int i : {0, 1}) {
    const Tensor& vector = arguments[i].toTensor();
    if (!vector.is_complex()) continue;
    const bool conjugates = vector.is_conj() != (ConjugatesFirst && i == 0);
    const Tensor stored = vector.is_conj() ? vector.conj() : vector;
    arguments[i] = conjugates ? call("conj_physical", stored) : stored;
  }
}

// _to_copy(self, dtype, layout, device, pin_memory, non_blocking, memory_format)
bool only_changes_dtype(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  const auto format = arguments[6].toOptional<c10::MemoryFormat>();
  return !arguments[1].isNone() &&
         arguments[2].toOptional<c10::Layout>().value_or(c10::kStrided) == c10::kStrided &&
         arguments[3].toOptional<c10::Device>().value_or(self.device()) == self.device() &&
         !arguments[4].toOptional<bool>().value_or(false) &&
         format.value_or(c10::MemoryFormat::Preserve) == c10::MemoryFormat::Preserve;
}

// The clone under contiguous() and reshape(). aten copies a contiguous tensor as fast.
bool rearranges(Arguments arguments) {
  return arguments[1].toOptional<c10::MemoryFormat>() == c10::MemoryFormat::Contiguous &&
         !arguments[0].toTensor().is_contiguous();
}

// mv, mm or bmm, of a dtype that bten never hands back to torch's BLAS.
template <int Rank, int OtherRank = Rank>
bool is_own_product(Arguments arguments) {
  const Tensor &a = arguments[0].toTensor(), &b = arguments[1].toTensor();
  const at::ScalarType type = a.scalar_type();
  const bool is_own =
      at::isIntegralType(type, true) || at::isFloat8Type(type) || (type == at::kHalf && a.is_cpu());
  return is_own && a.dim() == Rank && b.dim() == OtherRank && (Rank == 2 || a.size(0) == b.size(0));
}

class Table {
 public:
  // The functional overload, and for each flag the form of the same name.
  enum Forms { Functional = 0, InPlace = 1, Out = 2, CopiedOut = 4 };

  void add(const std::string& name, const std::string& overload, int forms,
           Route::Accepts accepts = nullptr) {
    const std::string dotted = overload.empty() ? "" : "." + overload;
    const std::string out = name + (overload == "Tensor_mode" ? ".out_mode" : ".out");
    rows.push_back({name, name + dotted, name + dotted, accepts});
    if (forms & InPlace) {
      rows.push_back({name, name + "_" + dotted, "_write_" + name + "_" + dotted, accepts});
    }
    if (forms & Out) rows.push_back({name, out, "_write_" + out, accepts});
    if (forms & CopiedOut) rows.push_back({name, out, name + dotted, accepts});
  }

  std::vector<Route> rows;
};

std::vector<Route> list_routes() {
  using enum Table::Forms;
  // aten's other forms of these operators are composites that reach the ones here.
  Table table{{
      {"index_put", "_index_put_impl_", "_write_index_put_", has_plain_indices},
      {"index_copy", "index_copy", "_strict_index_copy", has_int64_index<2>},
      {"index_copy", "index_copy.out", "_strict_index_copy", has_int64_index<2>},
      {"index_copy", "index_copy_", "_write_strict_index_copy_", has_int64_index<2>},
      {"index_add", "embedding_dense_backward", "_embedding_gradient", ignores_frequency},
      {"sum", "sum.dim_IntList", "sum.dim_IntList"},
      {"sum", "sum.IntList_out", "sum.dim_IntList", agrees_with_out, take_dtype_from_out},
      {"mean", "mean.dim", "mean.dim"},
      {"mean", "mean.out", "mean.dim", agrees_with_out, take_dtype_from_out},
      {"cast", "_to_copy", "cast", only_changes_dtype},
      {"reshape", "clone", "_contiguous_copy", rearranges},
      {"index", "index.Tensor_out", "index.Tensor", is_apart_from_out<has_plain_indices>},
      {"take", "take.out", "take", is_apart_from_out<has_int64_index<1>>},
      {"sub", "rsub.Tensor", "sub.Tensor", nullptr, swap_operands},
      {"div", "floor_divide", "div.Tensor_mode", nullptr, round_down},
      {"div", "floor_divide_.Tensor", "_write_div_.Tensor_mode", nullptr, round_down},
      {"div", "floor_divide.out", "_write_div.out_mode", nullptr, round_down},
      {"scatter_add", "scatter.reduce", "scatter_add", scatters_by_adding},
      {"scatter_add", "scatter.reduce_out", "scatter_add", scatters_by_adding},
      {"scatter_add", "scatter_.reduce", "_write_scatter_add_", scatters_by_adding},
      {"scatter_add", "scatter.value_reduce", "scatter_add", scatters_by_adding, expand_value},
      {"scatter_add", "scatter.value_reduce_out", "scatter_add", scatters_by_adding, expand_value},
      {"scatter_add", "scatter_.value_reduce", "_write_scatter_add_", scatters_by_adding,
       expand_value},
      {"scatter_add", "scatter_reduce.two", "scatter_add", reduces_by_adding},
      {"scatter_add", "scatter_reduce.two_out", "scatter_add", reduces_by_adding},
      {"scatter_add", "scatter_reduce_.two", "_write_scatter_add_", reduces_by_adding},
      {"dot", "dot", "dot", nullptr, resolve_conjugates<false>},
      {"dot", "vdot", "dot", nullptr, resolve_conjugates<true>},
      {"matmul", "mv", "matmul", is_own_product<2, 1>},
      {"matmul", "mv.out", "matmul", is_own_product<2, 1>},
      {"matmul", "mm", "_gemm", is_own_product<2>},
      {"matmul", "mm.out", "_gemm", is_own_product<2>},
      {"matmul", "bmm", "_gemm", is_own_product<3>},
      {"matmul", "bmm.out", "_gemm", is_own_product<3>},
  }};
  table.add("index", "Tensor", Functional, has_plain_indices);
  table.add("index_fill", "int_Scalar", InPlace, has_int64_index<2>);
  table.add("index_fill", "int_Tensor", InPlace, has_int64_index<2>);
  table.add("put", "", InPlace, is_worth_putting);
  table.add("take", "", Functional, has_int64_index<1>);
  table.add("masked_fill", "Scalar", InPlace);
  table.add("masked_fill", "Tensor", InPlace);
  table.add("masked_scatter", "", InPlace);
  for (const char* name : {"flip", "isnan", "isinf"}) table.add(name, "", Functional);
  for (const char* name : {"masked_select", "index_select", "gather", "nonzero", "cat"}) {
    table.add(name, "", Functional);
    table.rows.push_back({name, std::string(name) + ".out", name, is_apart_from_out<>});
  }
  table.add("index_add", "", InPlace | CopiedOut, is_worth_adding<false>);
  table.add("scatter_add", "", InPlace | CopiedOut, is_worth_adding<true>);
  for (const char* name : {"exp", "log", "log1p", "tan"}) table.add(name, "", InPlace | Out);
  for (const char* name : {"add", "sub", "mul", "div"}) table.add(name, "Tensor", InPlace | Out);
  table.add("div", "Tensor_mode", InPlace | Out);
  return table.rows;
}

}  // namespace

const std::vector<Route>& routes() {
  static const std::vector<Route> all = list_routes();
  return all;
}

}  // namespace bten::ops
